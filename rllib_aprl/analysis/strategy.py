"""A player's probabilities at any point of a game's tree, where they can be known."""

from collections.abc import Sequence

import numpy as np
from scipy.special import bdtr

from rllib_aprl.analysis.trees import UnsolvableError
from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.dice import Dice
from rllib_aprl.errors import AprlError
from rllib_aprl.policies import Decision
from rllib_aprl.policies.base import of_games, one_hot
from rllib_aprl.rollout.match import Entrant, Planner

BLANK = 0  # the memory with which an episode starts
MAX_REPLAYED_MOVES = 20_000

_ROWS_AT_ONCE = 2048
_FEWEST_REPEATS, _MOST_REPEATS = 2, 64
_DRAWS, _REPLAYED_DRAWS = 2048, 64  # in a batch, to check the answers of someone's code
_UNLIKELY = 1e-10  # a count of draws that is rarer than this was not made with those probabilities

# What a player sees, what is legal there, and the number of its memory.
Query = tuple[Floats, Bools, int]


class Strategy:
    """Memories go by number, and equal ones share it, so nothing is asked twice.

    A player that cannot branch is taken through each history from the start, which is its memory.
    """

    def __init__(self, entrant: Entrant, name: str) -> None:
        if entrant.mask is not None:
            raise UnsolvableError(f"{name} sees its opponent through a mask.")
        if isinstance(entrant.player, Planner):
            raise UnsolvableError(f"{name} searches the game, and does not tell its probabilities.")
        self._player, self._name, self._samples = entrant.player, name, not entrant.deterministic
        self._memories = [self._player.blank_memory(1)[0]]
        self._numbers = {self._memories[BLANK].tobytes(): BLANK}
        self._histories: list[tuple[Query, ...]] = [()]
        self._answers: dict[tuple[bytes, bytes, int], tuple[Floats, int]] = {}
        self._calls = self._replayed = 0

    def ask(self, queries: Sequence[Query]) -> list[tuple[Floats, int]]:
        """For each, the probability of every option, and the next memory."""
        keys = [(row.tobytes(), legal.tobytes(), memory) for row, legal, memory in queries]
        new = list(
            {k: q for k, q in zip(keys, queries, strict=True) if k not in self._answers}.items()
        )
        for start in range(0, len(new), _ROWS_AT_ONCE):
            asked, batch = zip(*new[start : start + _ROWS_AT_ONCE], strict=True)
            try:
                odds, memories = (
                    self._branch(batch) if self._player.can_branch else self._replay(batch)
                )
            except AprlError as error:
                raise UnsolvableError(f"In a position that play can reach, {error}") from error
            if odds[~np.stack([legal for _, legal, _ in batch])].any():
                raise UnsolvableError(f"{self._name} makes illegal moves in some positions.")
            self._answers |= zip(asked, zip(odds, memories, strict=True), strict=True)
        return [self._answers[key] for key in keys]

    def _branch(self, queries: Sequence[Query]) -> tuple[Floats, list[int]]:
        player = self._player
        seen, legal, numbers = map(np.stack, zip(*queries, strict=True))
        memory = np.stack([self._memories[number] for number in numbers])
        repeats = _repeats(_DRAWS, len(seen)) if player.opaque else 1
        decisions: list[Decision] = []
        while len(decisions) < repeats and (
            decision := player.act_surely(seen, memory, self._dice(len(seen)), legal)
        ):
            decisions.append(decision)
        if len(decisions) == repeats and _agree([each.actions for each in decisions]):
            odds = one_hot(decisions[0].actions, legal.shape[1:])
        elif (told := player.probabilities(seen, memory, legal)) is None:
            raise self._unknown
        else:
            odds = told
            decisions = [
                player.act(seen, memory, self._dice(len(seen)), legal) for _ in range(repeats)
            ]
            self._check_draws(odds, decisions)
        if not _agree([each.memory for each in decisions]):
            raise UnsolvableError(f"What {self._name} remembers depends on its own random draws.")
        return odds, [self._number(row) for row in decisions[0].memory]

    def _replay(self, queries: Sequence[Query]) -> tuple[Floats, list[int]]:
        histories = [(*self._histories[query[2]], query) for query in queries]
        repeats = _repeats(_REPLAYED_DRAWS, len(queries))
        self._replayed += repeats * sum(map(len, histories))
        if self._replayed > MAX_REPLAYED_MOVES:
            raise UnsolvableError(
                f"{self._name} keeps its own state, so each position must be played to from the "
                f"start, and that takes over {MAX_REPLAYED_MOVES:,} moves. Write it as a batched "
                "player."
            )
        answers = [self._last_actions(histories) for _ in range(repeats)]
        if not _agree(answers):
            raise self._unknown
        first = len(self._histories)
        self._histories += histories
        return one_hot(answers[0], queries[0][1].shape), list(range(first, len(self._histories)))

    def _last_actions(self, histories: Sequence[tuple[Query, ...]]) -> Floats:
        player, lengths = self._player, np.array([len(each) for each in histories])
        memory, actions = player.blank_memory(len(lengths)), np.zeros((len(lengths), 1))
        try:
            for step in range(lengths.max()):
                now = (each[min(step, len(each) - 1)] for each in histories)
                seen, legal, _ = map(np.stack, zip(*now, strict=True))
                going = lengths > step
                question = of_games(going, seen, memory, self._dice(len(seen)), legal)
                if (decision := player.act_surely(*question)) is None:
                    raise self._unknown
                memory[going], actions[going] = decision.memory, decision.actions
        finally:
            player.forget(memory)
        return actions

    def _check_draws(self, odds: Floats, decisions: Sequence[Decision]) -> None:
        if not self._player.opaque:
            return
        draws = len(decisions)
        counts = np.sum([one_hot(each.actions, odds.shape[1:]) for each in decisions], 0, int)
        tails = np.minimum(bdtr(counts, draws, odds), bdtr(draws - counts, draws, 1 - odds))
        if tails.min() < _UNLIKELY:
            raise UnsolvableError(
                f"{self._name} does not play by the `probabilities` that it gives."
            )

    def _dice(self, games: int) -> Dice | None:
        self._calls += 1
        return Dice.from_seed(self._calls).fork(np.arange(games)) if self._samples else None

    def _number(self, memory: Floats) -> int:
        number = self._numbers.setdefault(memory.tobytes(), len(self._memories))
        if number == len(self._memories):
            self._memories.append(memory)
        return number

    @property
    def _unknown(self) -> UnsolvableError:
        return UnsolvableError(
            f"{self._name} may move at random, and does not tell its probabilities. A batched "
            "Python player can, by a method `probabilities`"
            + "; and with --deterministic none are needed" * self._samples
            + "."
        )


def _repeats(draws: int, rows: int) -> int:
    return min(max(draws // rows, _FEWEST_REPEATS), _MOST_REPEATS)


def _agree(answers: Sequence[Floats]) -> bool:
    return all(np.array_equal(answers[0], other) for other in answers[1:])
