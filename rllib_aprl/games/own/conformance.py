"""Checks that we play someone else's game as its library's own loop does, on the same moves."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.errors import RunError
from rllib_aprl.games.base import Game, seat_name
from rllib_aprl.games.legal_moves import find_mask, read_mask
from rllib_aprl.games.own.adapters.base import Agent
from rllib_aprl.games.own.batch import REWARD, STEP_LIMIT, EnvFactory, OwnBatch
from rllib_aprl.games.own.guard import EnvContractError, Guard
from rllib_aprl.games.own.watch import watch
from rllib_aprl.games.sampling import random_action
from rllib_aprl.games.spaces import action_in, observation_row

STEPS_AN_EPISODE = 100  # on average: a long one leaves fewer for the rest


@dataclass(frozen=True)
class Move:
    observation: Floats
    legal: Bools | None
    action: Floats


@dataclass
class Transcript:
    """An episode as we played it."""

    seed: int
    turns: list[dict[str, Move]] = field(default_factory=list)  # each by seat
    returns: dict[str, float] | None = None  # unless it was cut off


@dataclass
class Conformance:
    """What was found to be the same."""

    library: str
    episodes: int = 0  # that were played to their ends
    steps: int = 0
    repeats: bool = True  # if not, its seed does not decide an episode, and the check stopped
    out_of_bounds: set[str] = field(default_factory=set)  # seats that saw more than their spaces


class _CutOffError(Exception):
    """The transcript stops before the episode does."""


def check_conformance(game: Game, episodes: int) -> Conformance:
    """Plays at random, and raises a `RunError` at the first difference. `game` must be `own`."""
    factory = game.batch_factory
    assert isinstance(factory, EnvFactory)
    batch, guard = OwnBatch(game, 1, factory), Guard()
    found, budget = Conformance(factory.adapter.kind), episodes * STEPS_AN_EPISODE
    with guard(f"The game {factory.label}"):
        other = factory.adapt(env := factory.make(), game.seats)
    with closing(other):
        for seed in range(episodes):
            played = _play(batch, seed, budget - found.steps)
            try:
                with guard(f"The game {factory.label}"), warnings.catch_warnings(action="ignore"):
                    other.seed_streams(seed)
                    _compare(played, batch, factory, env)
            except EnvContractError as error:
                if not _repeats(played, OwnBatch(game, 1, factory)):
                    found.repeats = False
                    break
                raise RunError(
                    f"Played by the plain loop for {found.library} after reset(seed={seed}), the "
                    f"game {factory.label} {error}."
                ) from error
            found.episodes += played.returns is not None
            found.steps += len(played.turns)
            found.out_of_bounds.update(_out_of_bounds(game, played))
            if found.steps >= budget:
                break
    return found


def _play(batch: OwnBatch, seed: int, most_steps: int) -> Transcript:
    seats, random = batch.game.seats, np.random.default_rng(seed)
    played, returns = Transcript(seed), dict.fromkeys(batch.game.seat_names, 0.0)
    batch.reset(np.zeros(1, np.int64), np.array([seed], np.uint64))
    for _ in range(most_steps):
        turn = {}
        for seat in (seat for seat in seats if batch.to_act(seat.name)[0]):
            legal = None if (rows := batch.legal(seat.name)) is None else rows[0]
            seen = batch.observe(seat.name)[0]
            turn[seat.name] = Move(seen, legal, random_action(seat, legal, random))
        idle = {seat.name: np.zeros((1, seat.action_size)) for seat in seats}
        step = batch.step(idle | {name: move.action[None] for name, move in turn.items()})
        played.turns += [turn] * bool(turn)
        for name, terms in step.terms.items():
            returns[name] += float(terms[REWARD][0])
        if step.ended[0]:
            played.returns = None if step.ending[0] == STEP_LIMIT else returns
            break
    return played


def _compare(played: Transcript, batch: OwnBatch, factory: EnvFactory, env: Any) -> None:
    turns = enumerate(played.turns, 1)

    def ask(views: Mapping[Agent, tuple[Any, Any]]) -> dict[Agent, Any]:
        watch().next_call()
        number, turn = next(turns, (0, {})) if views else (0, {})
        if views and not turn:
            raise _CutOffError if played.returns is None else EnvContractError("goes on for longer")
        if (movers := set(map(seat_name, views))) != turn.keys():
            raise EnvContractError(f"asks {sorted(movers)} in step {number}, not {sorted(turn)}")
        actions = {}
        for agent, (observation, info) in views.items():
            seat, move = batch.game.seat(str(agent)), turn[seat_name(agent)]
            seen, moves = seat.original_spaces
            if not np.array_equal(_flat(seen, observation), move.observation):
                raise EnvContractError(f"shows {seat.name} another observation in step {number}")
            if move.legal is not None:
                mask = find_mask(factory.mask_keys, observation, info)
                if (move.legal != (True if mask is None else read_mask(seat, mask))).any():
                    raise EnvContractError(f"allows {seat.name} other moves in step {number}")
            actions[agent] = action_in(moves, move.action)
        return actions

    try:
        earned = batch.adapters[0].plain_loop(env, played.seed, ask)
    except _CutOffError:
        return
    if unplayed := next(turns, None):
        raise EnvContractError(f"ends before step {unplayed[0]}")
    for agent in factory.agents if played.returns else ():
        ours, theirs = (played.returns or {})[seat_name(agent)], earned.get(agent, 0.0)
        if not np.isclose(ours, theirs, rtol=1e-6, atol=1e-6):
            raise EnvContractError(
                f"pays {agent!r} {theirs:g} in all, though its rewards add up to {ours:g}. An "
                "agent that has finished must be told its last reward before it is removed"
            )


def _flat(space: spaces.Space[Any], observation: Any) -> Floats:
    """By Gymnasium's own code, unless it is not of its space's type, to which that would round."""
    with suppress(TypeError, ValueError):
        if observation in space:
            return np.asarray(spaces.flatten(space, observation), np.float32)
    return observation_row(space, observation)


def _repeats(played: Transcript, batch: OwnBatch) -> bool:
    """Whether a new environment gives the same episode, twice running."""
    for _ in range(2):
        again = _play(batch, played.seed, len(played.turns) or 1)
        rows = ([m.observation for turn in t.turns for m in turn.values()] for t in (played, again))
        if again.returns != played.returns or not all(map(np.array_equal, *rows)):
            return False
    return True


def _out_of_bounds(game: Game, played: Transcript) -> Iterator[str]:
    for turn in played.turns:
        for name, move in turn.items():
            if move.observation not in game.seat(name).observation_space:
                yield name
