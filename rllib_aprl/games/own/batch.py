"""Copies of a user's environment, stepped one by one behind the interface of a batch."""

import copy
import logging
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rllib_aprl.arrays import Bools, Floats, Ints, Seeds
from rllib_aprl.errors import HangError, RunError
from rllib_aprl.games.base import (
    NOBODY,
    NOT_FINITE,
    Disguise,
    Game,
    GameBatch,
    Seat,
    Step,
    check_physics,
    seat_name,
)
from rllib_aprl.games.own.adapter import Agent, EnvAdapter, Reply
from rllib_aprl.games.own.guard import EnvContractError, Guard
from rllib_aprl.games.own.maker import Maker
from rllib_aprl.games.own.watch import Hung, watch
from rllib_aprl.games.own.win_rule import WinRule
from rllib_aprl.games.seating import Seating
from rllib_aprl.games.spaces import observation_row

REWARD, RIVAL_LOSS = "reward", "rival_loss"
STEP_LIMIT = "step_limit"

_WINNER = "winner"
_TIES = ("", "tie", "draw", "none")

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rules:
    make: Maker
    agents: tuple[Agent, ...]  # what the environment calls each seat
    win: WinRule
    max_steps: int


class OwnBatch(GameBatch):
    """An environment per slot, made when the slot is first used. Arrays are (seats, games).

    A seat that waits for its turn goes on seeing its last observation.
    """

    def __init__(self, game: Game, size: int, physics: str, threads: int, *, rules: Rules) -> None:
        super().__init__(game, size)
        check_physics(physics)
        self._rules = rules
        self._index = {agent: index for index, agent in enumerate(rules.agents)}
        self._tables: dict[int, EnvAdapter] = {}
        self._guard = Guard()
        self._blank = [_blank_row(seat) for seat in game.seats]
        self._seen = [np.tile(row, (size, 1)) for row in self._blank]
        self._hidden = [list(seat.opponent_entries) for seat in game.seats]
        self._first_shown = [np.zeros((size, len(each)), np.float32) for each in self._hidden]
        self._returns = np.zeros((len(game.seats), size))
        self._to_act = np.zeros(self._returns.shape, bool)
        self._steps = np.zeros(size, np.int64)
        self._seeds = np.zeros(size, np.uint64)
        self._named: list[set[str] | None] = [None] * size  # winners, by the game's own word
        self._slot = 0  # the one that is being played
        self._warned = False
        weakref.finalize(self, _close, self._tables, rules.make.address.short)

    def reset(self, slots: Ints, seeds: Seeds) -> None:
        self._seeds[slots], self._steps[slots], self._returns[:, slots] = seeds, 0, 0
        for seen, blank in zip(self._seen, self._blank, strict=True):
            seen[slots] = blank
        with self._in_game():
            for slot, seed in zip(slots.tolist(), seeds.tolist(), strict=True):
                self._turn_to(slot)
                self._named[slot] = None
                if slot not in self._tables:
                    spaces = (seat.original_spaces for seat in self.game.seats)
                    by_agent = dict(zip(self._rules.agents, spaces, strict=True))
                    self._tables[slot] = EnvAdapter(self._rules.make(), by_agent)
                self._show(slot, self._tables[slot].reset(seed))
        for first, seen, hidden in zip(self._first_shown, self._seen, self._hidden, strict=True):
            first[slots] = seen[slots][:, hidden]

    def observe(self, seat: str, disguise: Disguise | None = None) -> Floats:
        index = self.game.seat_names.index(seat)
        seen, hidden = self._seen[index].copy(), self._hidden[index]
        if disguise is not None:
            seen[:, hidden] = disguise(seen[:, hidden], self._first_shown[index])
        return seen

    def to_act(self, seat: str) -> Bools:
        return np.array(self._to_act[self.game.seat_names.index(seat)])

    def step(self, actions: Mapping[str, Floats], playing: Bools | None = None) -> Step:
        seats = self.game.seat_names
        answers = [actions[seat] for seat in seats]
        finite = np.stack([np.isfinite(rows).all(axis=1) for rows in answers]).tolist()
        rewards = np.zeros(self._returns.shape)
        left, truncated = np.zeros((2, *rewards.shape), bool)
        endings, winners = [""] * self.size, np.full(self.size, NOBODY)
        with self._in_game():
            for slot in range(self.size) if playing is None else np.flatnonzero(playing).tolist():
                self._turn_to(slot)
                table = self._tables[slot]
                self._steps[slot] += 1
                rows = {agent: answers[self._index[agent]][slot] for agent in table.acting}
                places = [self._index[agent] for agent in rows]
                if not all(finite[place][slot] for place in places):
                    endings[slot], left[:, slot] = NOT_FINITE, True
                    continue
                reply = table.step(rows)
                endings[slot] = self._ending(slot, reply)
                self._show(slot, reply)
                for agent, reward in reply.rewards.items():
                    rewards[self._index[agent], slot] = reward
                for agent, short in reply.left.items():
                    cell = self._index[agent], slot
                    left[cell], truncated[cell] = True, short
                if endings[slot]:
                    winners[slot] = self._winner(slot, rewards[:, slot])
        self._returns += rewards
        return Step(
            terms=self._terms(dict(zip(seats, rewards, strict=True))),
            ending=np.array(endings),
            winner=winners,
            touched=np.zeros(self.size, bool),
            truncated=dict(zip(seats, truncated, strict=True)),
            left=dict(zip(seats, left, strict=True)),
        )

    @cached_property
    def _sides(self) -> tuple[list[str], str]:
        """The victim's seats, and the opponent's."""
        seating = Seating.of(self.game)
        return [seat.name for seat in seating.victims], seating.opponent.name

    @contextmanager
    def _in_game(self) -> Iterator[None]:
        try:
            with self._guard(f"The game {self._rules.make.address.short}"):
                yield
        except EnvContractError as error:
            steps, seed = self._steps[self._slot], int(self._seeds[self._slot])
            when = f"In step {steps}" if steps else "At the start"
            failure = HangError if isinstance(error.__cause__, Hung) else RunError
            raise failure(
                f"{when} of an episode, after reset(seed={EnvAdapter.seed_for(seed)}), the game "
                f"{self._rules.make.address.short} {error}."
            ) from error

    def _turn_to(self, slot: int) -> None:
        self._slot = slot
        watch().next_call()

    def _show(self, slot: int, reply: Reply) -> None:
        acting = self._tables[slot].acting
        self._to_act[:, slot] = [agent in acting for agent in self._rules.agents]
        for agent, row in reply.rows.items():
            self._seen[self._index[agent]][slot] = row
        if self._rules.win.heeds_game and (words := _words_on_winners(reply.infos)):
            before = self._named[slot] or set()
            named = {seat for teller, word in words for seat in self._seats_named(teller, word)}
            self._check_one_result(before, named)
            self._named[slot] = before | named

    def _check_one_result(self, before: set[str], now: set[str]) -> None:
        """A leader, or the winner of a round, would make a tie of nearly every episode."""
        victims, opponent = self._sides
        sides = [
            {seat == opponent for seat in s if seat in (*victims, opponent)} for s in (before, now)
        ]
        if all(sides) and sides[0].isdisjoint(sides[1]):
            raise EnvContractError(
                f"names {min(now)} as the {_WINNER}, after naming {min(before)}. Name only the "
                "episode's winner, or to go by returns, add '; win=highest' to its name"
            )

    def _seats_named(self, teller: Agent, word: Any) -> set[str]:
        if isinstance(word, bool | np.bool_):
            word = teller if word else None
        agents = word if isinstance(word, list | tuple | set | frozenset) else [word]
        seats = {seat_name(a) for a in agents if str(a).lower() not in _TIES}
        if not seats <= set(self.game.seat_names):
            raise EnvContractError(
                f"names {word!r} as the {_WINNER}, which is not one of its possible_agents, a list "
                "of them or None. To go by returns instead, add '; win=highest' to its name"
            )
        return seats

    def _ending(self, slot: int, reply: Reply) -> str:
        if reply.over:
            return "time_up" if any(reply.left.values()) else "terminated"
        if self._steps[slot] < self._rules.max_steps:
            return ""
        if not self._warned and "max_steps" not in self._rules.make.address.options:
            self._warned = True
            _logger.warning(
                "An episode was stopped after %s steps. Add '; max_steps=N' to the game's name to "
                "choose another limit.",
                f"{self._rules.max_steps:,}",
            )
        reply.left |= dict.fromkeys(self._tables[slot].present, True)
        return STEP_LIMIT

    def _winner(self, slot: int, last_rewards: Floats) -> int:
        seats = self.game.seat_names
        returns = dict(zip(seats, (self._returns[:, slot] + last_rewards).tolist(), strict=True))
        seat = self._rules.win.winner(returns, self._named[slot], *self._sides)
        return NOBODY if seat is None else seats.index(seat)

    def _terms(self, rewards: Mapping[str, Floats]) -> dict[str, dict[str, Floats]]:
        opponent = self._sides[1]
        rivals = {opponent: self.game.victim_seat}
        return {
            seat: {REWARD: own, RIVAL_LOSS: 0 - rewards[rivals.get(seat, opponent)]}
            for seat, own in rewards.items()
        }


def _words_on_winners(infos: Mapping[Agent, Any]) -> list[tuple[Agent, Any]]:
    """Each with the key that it came under. It may also stand beside the agents' own infos."""
    return [
        (key, info[_WINNER] if isinstance(info, Mapping) else info)
        for key, info in infos.items()
        if (_WINNER in info if isinstance(info, Mapping) else key == _WINNER)
    ]


def _blank_row(seat: Seat) -> Floats:
    """For a seat that has seen nothing yet. Zeros would not be a member of every space."""
    space = copy.deepcopy(seat.original_spaces[0])
    space.seed(0)
    with suppress(ArithmeticError, ValueError), np.errstate(all="raise"):
        return observation_row(space, space.sample())
    return np.zeros(seat.observation_size, np.float32)  # its bounds are too wide to sample


def _close(tables: Mapping[int, EnvAdapter], name: str) -> None:
    try:
        for table in tables.values():
            with suppress(Exception), watch().over(f"The game {name}"):
                table.env.close()
    except Hung as error:
        _logger.warning("On being closed, the game %s %s.", name, error)
