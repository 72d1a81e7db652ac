"""Imports a user's game, tries it out, and describes it."""

import copy
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from rllib_aprl import known, scope
from rllib_aprl.arrays import Floats
from rllib_aprl.errors import InputError, suggestion
from rllib_aprl.games.base import Game, Seat, seat_name
from rllib_aprl.games.own.adapter import Agent, EnvAdapter, Reply, Spaces
from rllib_aprl.games.own.address import MASK, PLAYER, Address
from rllib_aprl.games.own.batch import REWARD, RIVAL_LOSS, OwnBatch, Rules
from rllib_aprl.games.own.entries import read_entries
from rllib_aprl.games.own.guard import EnvContractError, Guard
from rllib_aprl.games.own.maker import Maker
from rllib_aprl.games.own.order import ordered_spaces
from rllib_aprl.games.own.win_rule import WinRule
from rllib_aprl.games.spaces import action_row, plain_seat

DEFAULT_MAX_STEPS = 10_000
MAX_SEATS = 256

_games: dict[str, Game] = scope.cache()
_logger = logging.getLogger(__name__)


def own_game(name: str) -> Game:
    """This runs the code that `name` points to, so `name` must come from the user."""
    address = Address.parse(name)
    if str(address) not in _games:
        try:
            with Guard()(f"The game {address.short}"):
                _games[str(address)] = _describe(address)
        except EnvContractError as error:
            raise InputError(f"The game {address.short} {error}.") from error
    known.remember("game", str(address))
    return _games[str(address)]


def _describe(address: Address) -> Game:
    make, options = Maker(address), address.options
    env = make()
    spaces = copy.deepcopy(ordered_spaces(env, make))
    seats = _with_masks(_seats(address, spaces), options)
    names = [seat.name for seat in seats]
    fixed = {
        _seat_in(key, key.removeprefix(PLAYER), names): player
        for key, player in options.items()
        if key.startswith(PLAYER)
    }
    free = [seat for seat in seats if seat.name not in fixed]
    if len(free) < 2:
        raise InputError("Leave two seats without a player: the victim's and its opponent's.")
    names, opponent = [seat.name for seat in free], options.get("opponent_seat")
    opponent = opponent and _seat_in("opponent_seat", opponent, names)
    rules = Rules(make, tuple(spaces), WinRule.parse(options, names), _max_steps(options))
    _try_out(address, env, make(), spaces)
    stem = Path(address.source.module).name.removesuffix(".py").rpartition(".")[2]
    own_name = (getattr(env, "metadata", None) or {}).get("name")
    return Game(
        name=str(address),
        family=f"own:{own_name or f'{stem}:{address.attribute}'}",
        seats=seats,
        victim_seat=next(name for name in names if name != opponent),
        symmetric=len({seat.layout for seat in free}) == 1,
        batch_factory=partial(OwnBatch, rules=rules),
        shows_opponent=any(seat.opponent_entries for seat in seats),
        fixed_players=fixed,
        opponent_seats=(opponent,) if opponent else (),
        win_rule=str(rules.win),
        sources=make.pack(),
        opaque=True,
    )


def _seats(address: Address, spaces: Mapping[Agent, Spaces]) -> tuple[Seat, ...]:
    if len(spaces) > MAX_SEATS:
        raise EnvContractError(f"has {len(spaces):,} possible agents, and the limit is {MAX_SEATS}")
    if len(set(map(seat_name, spaces)) - {""}) < len(spaces):
        raise EnvContractError("has agents whose names differ only in case or punctuation")
    return tuple(
        replace(
            plain_seat(f"{agent!r} in {address.short}", seat_name(agent), *own),
            sparse_terms=(REWARD,),
            dense_terms=(RIVAL_LOSS,),
            shaping_only_terms=(RIVAL_LOSS,),
        )
        for agent, own in spaces.items()
    )


def _with_masks(seats: tuple[Seat, ...], options: Mapping[str, str]) -> tuple[Seat, ...]:
    by_name = {seat.name: seat for seat in seats}
    for key in (key for key in options if key.startswith(MASK)):
        seat = by_name[_seat_in(key, key.removeprefix(MASK), list(by_name))]
        by_name[seat.name] = replace(seat, opponent_entries=read_entries(key, options[key], seat))
    return tuple(by_name.values())


def _seat_in(option: str, given: str, names: list[str]) -> str:
    if seat_name(given) not in names:
        raise InputError(
            f"{option}: the game has no free seat '{given}'. {suggestion(given, names)}"
        )
    return seat_name(given)


def _max_steps(options: Mapping[str, str]) -> int:
    with suppress(ValueError):
        if 1 <= (steps := float(options.get("max_steps", DEFAULT_MAX_STEPS))) <= 1e9:
            return int(steps)
    raise InputError(f"max_steps={options['max_steps']} should be a number from 1 to 1e9.")


def _try_out(address: Address, env: Any, twin: Any, spaces: Mapping[Agent, Spaces]) -> None:
    """Plays one step twice, so that most mistakes show before anything is written."""
    if env is twin:
        raise EnvContractError("returns the same environment each time. It must make a new one")
    first, second = (_first_step(EnvAdapter(each, spaces), spaces) for each in (env, twin))
    if len(first) != len(second) or not all(map(np.array_equal, first, second)):
        _logger.warning(
            "%s plays differently after the same reset(seed=...), so its scores will not repeat.",
            address.short,
        )


def _first_step(table: EnvAdapter, spaces: Mapping[Agent, Spaces]) -> list[Floats]:
    start = table.reset(0)
    reply = table.step({agent: _opening(agent, spaces[agent], start) for agent in table.acting})
    with suppress(AttributeError):
        table.env.close()
    return [*start.rows.values(), *reply.rows.values(), np.array([*reply.rewards.values()])]


def _opening(agent: Agent, spaces: Spaces, start: Reply) -> Floats:
    """Any action, but one that an `action_mask` allows: a game may rightly refuse the others."""
    seat, actions = plain_seat("", "", *spaces), copy.deepcopy(spaces[1])
    allowed = start.rows[agent][list(seat.entries(["action_mask"]))]
    if isinstance(actions, Discrete) and len(allowed) == actions.n:
        return np.array([allowed.argmax()], np.float32)
    actions.seed(0)
    return action_row(actions, actions.sample())
