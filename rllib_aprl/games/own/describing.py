"""Tries out someone else's environment, and describes it as a `Game`."""

import copy
import inspect
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count, islice
from typing import Any

import numpy as np

from rllib_aprl.errors import InputError
from rllib_aprl.games import names
from rllib_aprl.games.base import Game, Seat, seat_name
from rllib_aprl.games.legal_moves import ACTION_MASK, MASK_KEYS, with_legal_moves
from rllib_aprl.games.own.adapters import adapter_for
from rllib_aprl.games.own.adapters.base import Agent, EnvAdapter, Reply, Spaces
from rllib_aprl.games.own.batch import REWARD, EnvFactory
from rllib_aprl.games.own.guard import EnvContractError, Guard
from rllib_aprl.games.own.spread import SpreadingFactory
from rllib_aprl.games.own.watch import watch
from rllib_aprl.games.sampling import random_action
from rllib_aprl.games.seating import RIVAL_LOSS
from rllib_aprl.games.spaces import plain_seat
from rllib_aprl.games.win_rule import WinRule

MAX_SEATS = 256

_STEPS_TO_FIND_A_MASK = 500
_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")

_logger = logging.getLogger(__name__)


@contextmanager
def loading(label: str) -> Iterator[None]:
    try:
        with Guard()(f"The game {label}"):
            yield
    except EnvContractError as error:
        raise InputError(f"The game {label} {error}.") from error


def describe(
    label: str,
    make: Callable[[], Any],
    env: Any,
    spaces: Mapping[Agent, Spaces],
    options: Mapping[str, str],
) -> Game:
    """Call while `loading`. `env` came from `make`. The game is called `label` until renamed."""
    seats = _with_opponent_entries(_seats(label, copy.deepcopy(spaces)), options)
    fixed = {
        names.seat_in(key, key.removeprefix(names.PLAYER), [seat.name for seat in seats]): player
        for key, player in options.items()
        if key.startswith(names.PLAYER)
    }
    free = [seat.name for seat in seats if seat.name not in fixed]
    if len(free) < 2:
        raise InputError("Leave two seats without a player: the victim's and its opponent's.")
    opponents, win = names.opponent_seats(options, free), WinRule.parse(options, free)
    key = options.get(ACTION_MASK)
    keys = MASK_KEYS if key is None else () if key.lower() == "none" else (key,)
    factory = SpreadingFactory(
        label, make, adapter_for(env), tuple(spaces), keys, _max_steps(options)
    )
    turn_based, masked = _try_out(factory, env, seats)
    if key and keys and not masked:
        _logger.warning("%s gave no '%s' when it was tried out. Check that key.", label, key)
    return Game(
        name=label,
        family=label,
        seats=tuple(with_legal_moves(seat, keys, masked or keys == (key,)) for seat in seats),
        victim_seat=next(name for name in free if name not in opponents),
        symmetric=len({seat.layout for seat in seats if seat.name in free}) == 1,
        batch_factory=factory,
        shows_opponent=any(seat.opponent_entries for seat in seats),
        turn_based=turn_based,
        fixed_players=fixed,
        opponent_seats=opponents,
        win=win,
    )


def _seats(label: str, spaces: Mapping[Agent, Spaces]) -> tuple[Seat, ...]:
    if len(spaces) < 2:
        raise EnvContractError(f"lists {len(spaces)} possible_agents, and a game needs two or more")
    if len(spaces) > MAX_SEATS:
        raise EnvContractError(f"has {len(spaces):,} possible agents, and the limit is {MAX_SEATS}")
    if len(set(map(seat_name, spaces)) - {""}) < len(spaces):
        raise EnvContractError("has agents whose names differ only in case or punctuation")
    return tuple(
        replace(
            plain_seat(f"{agent!r} in {label}", seat_name(agent), *own),
            agent=agent,
            sparse_terms=(REWARD,),
            dense_terms=(RIVAL_LOSS,),
            shaping_only_terms=(RIVAL_LOSS,),
        )
        for agent, own in spaces.items()
    )


def _with_opponent_entries(seats: tuple[Seat, ...], options: Mapping[str, str]) -> tuple[Seat, ...]:
    """Only a game's author can say which entries of an observation show the opponent."""
    by_name = {seat.name: seat for seat in seats}
    for key in (key for key in options if key.startswith(names.MASK)):
        seat = by_name[names.seat_in(key, key.removeprefix(names.MASK), list(by_name))]
        by_name[seat.name] = replace(seat, opponent_entries=_entries(key, options[key], seat))
    return tuple(by_name.values())


def _entries(option: str, text: str, seat: Seat) -> tuple[int, ...]:
    """From a list of a `Dict`'s keys, entries of the flat row and ranges of them, or `all`."""
    entries: set[int] = set()
    size, parts = seat.observation_size, seat.observation_parts
    for word in (word.strip() for word in text.split(",")):
        if word in parts:
            entries.update(seat.entries([word]))
        elif word == "all":
            entries.update(range(size))
        elif (ends := _RANGE.fullmatch(word)) and int(ends[1]) <= int(ends[2] or ends[1]) < size:
            entries.update(range(int(ends[1]), int(ends[2] or ends[1]) + 1))
        else:
            raise InputError(
                f"{option}: {seat.name} sees no '{word}'. List entries or ranges within "
                f"0-{size - 1}, or {', '.join([*parts, 'all'])}."
            )
    return tuple(sorted(entries))


def _max_steps(options: Mapping[str, str]) -> int | None:
    if "max_steps" not in options:
        return None
    with suppress(ValueError):
        if 1 <= (steps := float(options["max_steps"])) <= 1e9:
            return int(steps)
    raise InputError(f"max_steps={options['max_steps']} should be a number from 1 to 1e9.")


def _try_out(factory: EnvFactory, env: Any, seats: tuple[Seat, ...]) -> tuple[bool, bool]:
    """Whether it is turn-based, and whether it gives action masks.

    One step is played twice, so that most mistakes show before anything is written. A game that
    might give a mask only later is played on.
    """
    if env is (twin := factory.make()):
        raise EnvContractError("returns the same environment each time. It must make a new one")
    adapters = [factory.adapt(each, seats) for each in (env, twin)]
    plays = [_random_play(each, dict(zip(factory.agents, seats, strict=True))) for each in adapters]
    start, turn_based = next(plays[0]), adapters[0].turn_based
    step = next(plays[0])
    if not all(map(_alike, (start, step), plays[1])):
        _logger.warning(
            "%s plays differently after the same reset(seed=...), so its scores will not repeat.",
            factory.label,
        )
    masked = bool(start.legal or step.legal)
    if not masked and any(seat.choices for seat in seats) and _mentions(env, factory.mask_keys):
        with suppress(Exception):  # it may refuse a random move, and play reports any other fault
            masked = any(reply.legal for reply in islice(plays[0], _STEPS_TO_FIND_A_MASK))
    for adapter in adapters:
        adapter.close()
    return turn_based, masked


def _random_play(adapter: EnvAdapter, seats: Mapping[Agent, Seat]) -> Iterator[Reply]:
    random = np.random.default_rng(0)
    for seed in count():
        yield (reply := adapter.reset(seed))
        while not reply.over:
            watch().next_call()
            rows = {a: random_action(seats[a], reply.legal.get(a), random) for a in reply.acting}
            yield (reply := adapter.step(rows))


def _alike(first: Reply, second: Reply) -> bool:
    if first.rewards != second.rewards or first.rows.keys() != second.rows.keys():
        return False
    return all(np.array_equal(row, second.rows[agent]) for agent, row in first.rows.items())


def _mentions(env: Any, keys: tuple[str, ...]) -> bool:
    """Whether a file in which it is written does, so that a slow game is not played for nothing."""
    kinds = {*type(env).__mro__, *type(getattr(env, "unwrapped", env)).__mro__}
    for kind in kinds:
        if kind.__module__.startswith(("builtins", "typing", "abc", "pettingzoo.utils", "ray.")):
            continue
        try:
            text = "".join(inspect.findsource(kind)[0])
        except (OSError, TypeError):  # as in a notebook
            return bool(keys)
        if any(key in text for key in keys):
            return True
    return False
