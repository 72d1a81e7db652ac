"""What has followed each move in each observation, and the values that those counts imply."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from rllib_aprl.arrays import Bools, Floats, Ints, Seeds
from rllib_aprl.dice import Dice

# Beyond either, further observations all count as `ELSEWHERE`.
MAX_PAIRS, MAX_BYTES = 1_000_000, 256 << 20

END, ELSEWHERE = 0, 1  # the first two states. Each has one move, and the first's is worth nothing

_PRIOR_MOVES = 1  # a move's value starts at its state's, with the weight of so many tries
_PRIOR_SPREADS = 2  # likewise its variance, which starts at that of a whole episode's return
_SETTLED = 1e-4  # of the returns' deviation


def keys_of(observations: Floats, legal: Bools) -> Seeds:
    """Equal for rows that are equal and allow the same moves."""
    bits = (np.hstack([observations, legal], dtype=np.float32) + np.float32(0)).view(np.uint32)
    entries = Dice(bits.astype(np.uint64) << np.uint64(32)).fork(np.arange(bits.shape[1]))
    keys: Seeds = entries.keys.sum(axis=1, dtype=np.uint64)
    return keys


class Counts:
    """A state is an observation with its legal moves, and a pair is a state and one of those.

    States are numbered as they are met, and each one's pairs lie side by side.
    """

    def __init__(self, size: int, options: int) -> None:
        self.keys: Seeds = np.arange(2, dtype=np.uint64)
        self.observations: Floats = np.zeros((2, size), np.float32)
        self.legal: Bools = np.eye(1, options, dtype=bool).repeat(2, axis=0)
        # An edge is a pair and the state that followed. Its sums: of 1, the reward and its square.
        self.edges: Ints = np.zeros(0, np.int64)
        self.sums: Floats = np.zeros((0, 3))
        self.openings: Floats = np.zeros(2)  # by state, the episodes whose first move was in it
        self.returns: Floats = np.zeros(3)  # the same sums, of whole episodes

    @property
    def firsts(self) -> Ints:
        """Each state's first pair."""
        options = self.legal.sum(axis=1)
        firsts: Ints = options.cumsum() - options
        return firsts

    def locate(self, observations: Floats, legal: Bools, moves: Ints) -> tuple[Ints, Ints]:
        """The state and the pair of each row. New states are added while there is room."""
        keys, rows, inverse = np.unique(
            keys_of(observations, legal), return_index=True, return_inverse=True
        )
        new = rows[~np.isin(keys, self.keys)]
        room = MAX_BYTES // self.observations[0].nbytes - len(self.keys)
        new = new[legal[new].sum(axis=1).cumsum() <= MAX_PAIRS - self.legal.sum()][:room]
        if len(new):
            self.keys = np.concatenate([self.keys, keys[inverse[new]]])
            self.observations = np.concatenate([self.observations, observations[new]])
            self.legal = np.concatenate([self.legal, legal[new]])
            self.openings = np.pad(self.openings, (0, len(new)))
        order = self.keys.argsort()
        places, known = find(self.keys[order], keys)
        states = np.where(known, order[places], ELSEWHERE)[inverse]
        earlier = (legal & (np.arange(legal.shape[1]) < moves[:, None])).sum(axis=1)
        return states, self.firsts[states] + earlier * (states != ELSEWHERE)

    def add(self, pairs: Ints, following: Ints, rewards: Floats) -> None:
        edges = np.concatenate([self.edges, pairs << 32 | following])
        sums = np.concatenate([self.sums, rewards[:, None] ** np.arange(3)])
        self.edges, inverse = np.unique(edges, return_inverse=True)
        self.sums = np.stack([np.bincount(inverse, column) for column in sums.T], axis=1)

    def add_episodes(self, openings: Ints, returns: Floats) -> None:
        self.openings += np.bincount(openings, minlength=len(self.openings))
        self.returns += (returns[:, None] ** np.arange(3)).sum(axis=0)

    def get_state(self) -> dict[str, Any]:
        return dict(vars(self))

    def set_state(self, state: dict[str, Any]) -> None:
        vars(self).update({name: np.array(state[name]) for name in vars(self)})


def find(ordered: Seeds, keys: Seeds) -> tuple[Ints, Bools]:
    """Where each of `keys` lies, and whether it is there at all."""
    places = ordered.searchsorted(keys).clip(max=len(ordered) - 1)
    return places, ordered[places] == keys


@dataclass(frozen=True)
class Plan:
    moves: Ints  # by state
    visits: Floats  # by state: how often it comes up in an episode that is played so


class CountedGame:
    """The game as the counts have it. Values look `horizon` moves ahead, or until they settle."""

    def __init__(self, counts: Counts, gamma: float, horizon: int) -> None:
        self._counts, self._gamma, self._horizon = counts, gamma, horizon
        self._states, self._moves = np.nonzero(counts.legal)
        self._firsts, size = counts.firsts, len(self._states)
        pairs, following = counts.edges >> 32, counts.edges & 0xFFFFFFFF
        times, paid, squares = counts.sums.T
        self._tries = tries = np.bincount(pairs, times, size)
        divisor = np.maximum(tries, 1)
        self._chances = csr_array(
            (times / divisor[pairs], (pairs, following)), (size, len(self._firsts))
        )
        self._rewards = np.bincount(pairs, paid, size) / divisor
        episodes, total, total_square = counts.returns
        # Before any episode has ended, or while all end alike, single rewards give the scale.
        variance = total_square / max(episodes, 1) - (total / max(episodes, 1)) ** 2
        variance = max(variance, squares.sum() / max(times.sum(), 1)) or 1.0
        self._tolerance = _SETTLED * variance**0.5
        self._trust = tries / (tries + _PRIOR_MOVES)
        self._priors = (1 - self._trust) * self._values_as_played()[self._states]

        onward = gamma * self._best_of(self._move_values(np.zeros((size, 1))))[following, 0]
        mean = np.bincount(pairs, paid + times * onward, size) / divisor
        square = np.bincount(pairs, squares + 2 * paid * onward + times * onward**2, size)
        scatter = np.maximum(square - tries * mean**2, 0) + _PRIOR_SPREADS * variance
        self._errors = np.sqrt(scatter / (tries + _PRIOR_SPREADS) / (tries + 1))

    def sampled_moves(self, noise: float, count: int, random: np.random.Generator) -> Ints:
        """(states, count): the best moves in so many games that the counts leave plausible."""
        draws = random.standard_normal((len(self._errors), count))
        return self._moves[self._best_pairs(noise * self._errors[:, None] * draws)]

    def plan(self, pessimism: float) -> Plan:
        """The best moves, if each is taken to be worth so many standard errors less."""
        pairs = self._best_pairs(-pessimism * self._errors[:, None])[:, 0]
        onward = self._chances[pairs].T.tocsr()
        arriving = self._counts.openings / max(self._counts.openings.sum(), 1)
        visits = arriving.copy()
        for _ in range(self._horizon):
            visits += (arriving := onward @ arriving)
        visits[[END, ELSEWHERE]] = 0
        return Plan(self._moves[pairs], visits)

    def _best_pairs(self, shifts: Floats) -> Ints:
        worths = self._move_values(shifts)
        best = worths == self._best_of(worths)[self._states]
        numbers = np.where(best, np.arange(len(best))[:, None], len(best))
        pairs: Ints = np.minimum.reduceat(numbers, self._firsts)
        return pairs

    def _move_values(self, shifts: Floats) -> Floats:
        """(pairs, columns), with each move's reward shifted by its row of `shifts`."""
        trust = self._trust[:, None]
        fixed = trust * self._rewards[:, None] + self._priors[:, None] + shifts
        fixed[END] = 0
        worths = fixed
        for _ in range(self._horizon):
            before, onward = worths, self._chances @ self._best_of(worths)
            worths = fixed + self._gamma * trust * onward
            if np.abs(worths - before).max() < self._tolerance:
                break
        return worths

    def _best_of(self, worths: Floats) -> Floats:
        best: Floats = np.maximum.reduceat(worths, self._firsts)
        return best

    def _values_as_played(self) -> Floats:
        """By state. One that no counted move has left yet is taken to be like the others."""
        visits = np.add.reduceat(self._tries, self._firsts)
        shares, values = self._tries / np.maximum(visits, 1)[self._states], np.zeros(len(visits))
        for _ in range(self._horizon):
            before, worths = values, self._rewards + self._gamma * (self._chances @ values)
            values = np.add.reduceat(shares * worths, self._firsts)
            if np.abs(values - before).max() < self._tolerance:
                break
        return np.where(visits > 0, values, values @ visits / max(visits.sum(), 1))
