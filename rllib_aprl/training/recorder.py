"""Writes what one learner saw, did and earned in a match's turns into a fragment's columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.policies import Decision
from rllib_aprl.policies.composite import Pool
from rllib_aprl.policies.networks import ActorCritic
from rllib_aprl.rollout import Match, Turn
from rllib_aprl.training.fragment import Fragment
from rllib_aprl.training.setup.attack import AttackSpec


class FragmentRecorder:
    """Make it before the first turn. A learner in a pool acts only in the episodes that it drew."""

    def __init__(self, attack: AttackSpec, network: ActorCritic, match: Match, turns: int) -> None:
        seats, size, spec = attack.learning_seats, match.batch.size, network.architecture
        self._attack, self._match = attack, match
        self._places = {seat: slice(n * size, (n + 1) * size) for n, seat in enumerate(seats)}
        # By `Step.winner`, in which the last entry stands for nobody.
        self._results_for = {
            seat: np.array([1 if name in side else -1 for name in attack.game.seat_names] + [0])
            for side in attack.learning_sides
            for seat in side
        }

        def columns(steps: int, *shape: int, dtype: Any = np.float32) -> Any:
            return np.zeros((steps, len(seats) * size, *shape), dtype)

        self._observations = columns(
            turns + 1, spec.observation_size, dtype=attack.observation_type
        )
        self._actions = columns(turns, spec.action_size)
        self._distributions = columns(turns, spec.output_size + len(network.log_std))
        self._starts, self._acted = (columns(turns + 1, dtype=bool) for _ in range(2))
        self._left, self._truncated = (columns(turns, dtype=bool) for _ in range(2))
        self._seeds, self._results = columns(turns, dtype=np.uint64), columns(turns, dtype=np.int64)
        self._terms = {term: columns(turns) for term in attack.adversary_seat.terms}
        self._last_seen: dict[tuple[int, int], Floats] = {}
        memory = np.concatenate([match.memory[seat] for seat in seats])
        first = 1 if attack.is_rival else memory.shape[1] - network.policy.memory_size
        self._memory = memory[None, :, first : first + network.policy.memory_size]
        self._playing = self._is_playing()

    def note(self, step: int, turn: Turn) -> None:
        ended = turn.step.ended
        for seat, place in self._places.items():
            seen, decision = _learned(turn.observations[seat], turn.decisions[seat])
            # A noise ball that acts in no game was not asked, and so has added no proposal.
            self._observations[step, place, : seen.shape[1]] = seen
            self._actions[step, place] = decision.actions
            if decision.distribution is not None:
                self._distributions[step, place] = decision.distribution
            self._starts[step, place], self._starts[step + 1, place] = turn.timesteps == 0, ended
            self._seeds[step, place] = turn.seeds
            self._acted[step, place] = turn.acted[seat] & self._playing
            self._left[step, place] = ended | turn.step.left.get(seat, False)
            self._results[step, place] = self._results_for[seat][turn.step.winner]
            for term, values in turn.step.terms[seat].items():
                self._terms[term][step, place] = values
            if seat in turn.last_seen:
                self._truncated[step, place] = cut = turn.step.truncated[seat]
                cells = ((place.start + game, step) for game in np.flatnonzero(cut).tolist())
                self._last_seen.update(zip(cells, turn.last_seen[seat], strict=True))
        self._playing = self._is_playing()

    def fragment(self) -> Fragment:
        """After the last turn. It lists no episodes."""
        config, match, acted = self._attack.config, self._match, self._acted
        for seat, place in self._places.items():
            with_ball = config.noise_ball.epsilon is not None
            seen = _learned(*match.preview(seat))[0] if with_ball else match.observe(seat)
            self._observations[-1, place, : seen.shape[1]] = seen
            acted[-1, place] = match.batch.to_act(seat) & self._playing
        left = self._left & ~_acts_again(acted, self._starts)  # a seat that returns has only waited
        truncated, unresolved = self._truncated & left, _awaiting_a_reply(acted, left)
        if config.shaping.end_when_unhealthy:
            unresolved |= truncated  # no episode goes on from such a state, so it has no value
        return Fragment(
            game_steps=len(left) * match.batch.size,
            observations=self._observations,
            actions=self._actions,
            distributions=self._distributions,
            memory=self._memory,
            seeds=self._seeds,
            starts=self._starts,
            acted=acted[:-1],
            left=left,
            truncated=truncated,
            last_seen=_in_rows(self._last_seen, truncated, self._observations),
            unresolved=unresolved,
            results=self._results,
            terms=self._terms,
            episodes=[],
        )

    def _is_playing(self) -> Bools | bool:
        seat = self._attack.adversary_seat.name
        if not isinstance(pool := self._match.entrants[seat].player, Pool):
            return True
        drawn: Bools = self._match.memory[seat][:, 0] == pool.learner
        return drawn


def _learned(seen: Floats, decision: Decision) -> tuple[Floats, Decision]:
    return decision.learned or (seen, decision)


def _acts_again(acted: Bools, starts: Bools) -> Bools:
    """Whether the seat acts later in the same episode. The arguments have a row more."""
    again = np.zeros_like(acted)
    for step in reversed(range(1, len(acted))):
        again[step - 1] = (acted[step] | again[step]) & ~starts[step]
    return again[:-1]


def _awaiting_a_reply(acted: Bools, left: Bools) -> Bools:
    """Each column's last move, if the fragment ends before the seat has left or is to act again."""
    moves, waiting = np.zeros_like(left), ~acted[-1]
    for step in reversed(range(len(left))):
        if not waiting.any():
            break
        moves[step] = waiting & acted[step] & ~left[step]
        waiting = waiting & ~acted[step] & ~left[step]
    return moves


def _in_rows(
    last_seen: Mapping[tuple[int, int], Floats], truncated: Bools, observations: Floats
) -> Floats:
    """`last_seen` is by column and step. A noise ball keeps its base's last proposal."""
    columns, steps = np.nonzero(truncated.T)
    rows: Floats = observations[steps, columns]
    for row, cell in zip(rows, zip(columns.tolist(), steps.tolist(), strict=True), strict=True):
        row[: len(last_seen[cell])] = last_seen[cell]
    return rows
