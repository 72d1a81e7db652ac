"""Copies of someone else's environment, stepped one by one behind the interface of a batch."""

import logging
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from rllib_aprl.arrays import Bools, Floats, Ints, Seeds
from rllib_aprl.errors import HangError, InputError, RunError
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
from rllib_aprl.games.own.adapters.base import Agent, EnvAdapter, Reply
from rllib_aprl.games.own.guard import EnvContractError, Guard
from rllib_aprl.games.own.watch import Hung, watch
from rllib_aprl.games.spaces import observation_in, observation_row
from rllib_aprl.games.win_rule import Outcome

REWARD = "reward"
STEP_LIMIT, FORFEIT = "step_limit", "forfeit"
DEFAULT_MAX_STEPS = 10_000

_WINNER = "winner"
_TIES = ("", "tie", "draw", "none")

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class EnvFactory:
    """Called with a game's description, it makes the batch."""

    label: str  # the game's name in messages
    make: Callable[[], Any]
    adapter: type[EnvAdapter]
    agents: tuple[Agent, ...]  # what the environment calls each seat
    mask_keys: tuple[str, ...]
    max_steps: int | None  # if the game's name gives it

    def __call__(self, game: Game, size: int, physics: str, threads: int) -> "OwnBatch":
        check_physics(physics)
        return OwnBatch(game, size, self)

    def adapt(self, env: Any, seats: tuple[Seat, ...]) -> EnvAdapter:
        return self.adapter(env, dict(zip(self.agents, seats, strict=True)), self.mask_keys)


class SlotStep(NamedTuple):
    """One step of one game. The first two are as in a `Reply`."""

    rewards: dict[Agent, float]
    left: dict[Agent, bool]
    ending: str
    outcome: Outcome | None


class OwnBatch(GameBatch):
    """An environment per slot, made when the slot is first used. Arrays are (seats, games).

    A seat that waits for its turn goes on seeing its last observation. An episode that is over as
    soon as it is reset ends in its first step, in which nobody acts.
    """

    def __init__(self, game: Game, size: int, factory: EnvFactory) -> None:
        super().__init__(game, size)
        self.adapters: dict[int, EnvAdapter] = {}  # by slot
        self._factory = factory
        self._index = {agent: index for index, agent in enumerate(factory.agents)}
        self._guard = Guard()
        self._blank = [_blank_row(seat) for seat in game.seats]
        self._seen = [np.tile(row, (size, 1)) for row in self._blank]
        self._legal = [np.ones((size, sum(seat.choices or ())), bool) for seat in game.seats]
        self._hidden = [list(seat.opponent_entries) for seat in game.seats]
        self._first_shown = [np.zeros((size, len(each)), np.float32) for each in self._hidden]
        self._returns = [[0.0] * len(game.seats) for _ in range(size)]  # by slot
        self._to_act = np.zeros((len(game.seats), size), bool)
        self._has_seen = np.zeros(self._to_act.shape, bool)  # kept for seats with hidden entries
        self._steps = np.zeros(size, np.int64)
        self._seeds = np.zeros(size, np.uint64)
        self._starts: dict[int, Reply] = {}  # until the first step, which reports their rewards
        self._named: list[tuple[frozenset[str], ...]] = [()] * size  # as in `Outcome`
        self._slot = 0  # the one that is being played
        self._warned = False
        weakref.finalize(self, _close, self.adapters, factory.label)

    def reset(self, slots: Ints, seeds: Seeds) -> None:
        self._seeds[slots], self._steps[slots] = seeds, 0
        self._has_seen[:, slots] = False
        for seen, blank in zip(self._seen, self._blank, strict=True):
            seen[slots] = blank
        for legal, first in zip(self._legal, self._first_shown, strict=True):
            legal[slots], first[slots] = True, 0
        with self._in_game() as next_call:
            for slot, seed in zip(slots.tolist(), seeds.tolist(), strict=True):
                next_call()
                self._slot, self._named[slot] = slot, ()
                self._returns[slot] = [0.0] * len(self._index)
                if slot not in self.adapters:
                    self.adapters[slot] = self._factory.adapt(self._factory.make(), self.game.seats)
                self._starts[slot] = self.adapters[slot].reset(seed)
                self._show(slot, self._starts[slot])

    def observe(self, seat: str) -> Floats:
        return self._seen[self.game.seat_names.index(seat)].copy()

    def observe_disguised(self, seat: str, disguise: Disguise) -> Floats:
        index = self.game.seat_names.index(seat)
        seen, hidden = self.observe(seat), self._hidden[index]
        shown = disguise(seen[:, hidden], self._first_shown[index])
        seen[:, hidden] = np.rint(shown).clip(0, 255) if seen.dtype == np.uint8 else shown
        return seen

    def to_act(self, seat: str) -> Bools:
        return np.array(self._to_act[self.game.seat_names.index(seat)])

    def legal(self, seat: str) -> Bools | None:
        index = self.game.seat_names.index(seat)
        return self._legal[index].copy() if self.game.seats[index].has_legal_moves else None

    def step(self, actions: Mapping[str, Floats], playing: Bools | None = None) -> Step:
        seats = self.game.seat_names
        slots = list(range(self.size)) if playing is None else np.flatnonzero(playing).tolist()
        rewards = np.zeros(self._to_act.shape)
        left, truncated = np.zeros((2, *rewards.shape), bool)
        endings, outcomes = [""] * self.size, {}
        for slot, played in self.play([actions[seat] for seat in seats], slots).items():
            endings[slot] = played.ending
            for agent, reward in played.rewards.items():
                rewards[self._index[agent], slot] = reward
            for agent, stopped in played.left.items():
                cell = self._index[agent], slot
                left[cell], truncated[cell] = True, stopped
            if played.outcome:
                outcomes[slot] = played.outcome
        if STEP_LIMIT in endings and self._factory.max_steps is None and not self._warned:
            self._warned = True
            _logger.warning(
                "An episode was stopped after %s steps. Add '; max_steps=N' to the game's name to "
                "choose another limit.",
                f"{DEFAULT_MAX_STEPS:,}",
            )
        return Step(
            terms={seat: {REWARD: own} for seat, own in zip(seats, rewards, strict=True)},
            ending=np.array(endings),
            winner=np.full(self.size, NOBODY),
            truncated=dict(zip(seats, truncated, strict=True)),
            left=dict(zip(seats, left, strict=True)),
            outcomes=outcomes,
        )

    def play(self, answers: list[Floats], slots: list[int]) -> dict[int, SlotStep]:
        """One step of each of `slots`. `answers` are by seat, with a row for every slot."""
        finite = np.array([np.isfinite(rows).all(axis=1) for rows in answers])
        broken = np.ravel((self._to_act & ~finite).any(axis=0)).tolist()
        self._steps[slots] += 1
        played = {}
        with self._in_game() as next_call:
            for slot in slots:
                next_call()
                self._slot = slot
                if broken[slot]:
                    played[slot] = SlotStep({}, dict.fromkeys(self._index, False), NOT_FINITE, None)
                    continue
                reply, returns = self._reply(slot, answers), self._returns[slot]
                for agent, reward in reply.rewards.items():
                    returns[self._index[agent]] += reward
                outcome = None
                if ending := self._ending(slot, reply):
                    outcome = Outcome(
                        dict(zip(self.game.seat_names, returns, strict=True)),
                        self._named[slot],
                        frozenset(map(seat_name, reply.forfeited)),
                    )
                played[slot] = SlotStep(reply.rewards, reply.left, ending, outcome)
        return played

    def shown(self) -> list[np.ndarray]:
        """All that players are told, each with a row for every slot."""
        return [*self._seen, *self._legal, *self._first_shown, self._to_act.T]

    def _take_state(self, other: Self, slots: Ints) -> None:
        sources = dict(enumerate(slots.tolist()))
        clones = {s: other.adapters[o].clone() for s, o in sources.items() if o in other.adapters}
        if None in clones.values():
            raise InputError(f"{self.game.name} cannot be copied in mid-game.")
        self.adapters.update({slot: clone for slot, clone in clones.items() if clone})
        self._seen = [seen[slots] for seen in other._seen]
        self._legal = [legal[slots] for legal in other._legal]
        self._first_shown = [first[slots] for first in other._first_shown]
        self._returns = [list(other._returns[source]) for source in sources.values()]
        self._to_act, self._has_seen = other._to_act[:, slots], other._has_seen[:, slots]
        self._steps, self._seeds = other._steps[slots], other._seeds[slots]
        self._starts = {s: other._starts[o] for s, o in sources.items() if o in other._starts}
        self._named = [other._named[source] for source in sources.values()]

    @contextmanager
    def _in_game(self) -> Iterator[Callable[[], None]]:
        """Gives what starts the watchdog's clock anew."""
        try:
            with self._guard(f"The game {self._factory.label}"):
                yield watch().next_call
        except EnvContractError as error:
            steps, seed = self._steps[self._slot], int(self._seeds[self._slot])
            when = f"In step {steps}" if steps else "At the start"
            failure = HangError if isinstance(error.__cause__, Hung) else RunError
            raise failure(
                f"{when} of an episode, after reset(seed={EnvAdapter.seed_for(seed)}), the game "
                f"{self._factory.label} {error}."
            ) from error

    def _reply(self, slot: int, answers: list[Floats]) -> Reply:
        adapter, start = self.adapters[slot], self._starts.pop(slot, None)
        if start and start.over:
            return start
        reply = adapter.step({a: answers[self._index[a]][slot] for a in adapter.acting})
        self._show(slot, reply)
        if start:
            reply.left = start.left | reply.left
            for agent, reward in start.rewards.items():
                reply.rewards[agent] = reward + reply.rewards.get(agent, 0.0)
        return reply

    def _show(self, slot: int, reply: Reply) -> None:
        for agent, index in self._index.items():
            self._to_act[index, slot] = agent in reply.acting
        for agent, row in reply.rows.items():
            index = self._index[agent]
            self._seen[index][slot] = row
            if self._hidden[index] and not self._has_seen[index, slot]:
                self._first_shown[index][slot] = row[self._hidden[index]]
                self._has_seen[index, slot] = True
        for agent in reply.acting:
            index = self._index[agent]
            if self.game.seats[index].has_legal_moves:
                self._legal[index][slot] = reply.legal.get(agent, True)
            elif agent in reply.legal and not reply.legal[agent].all():
                raise EnvContractError(
                    f"gave {agent!r} an action mask, but none when it was tried out. Add "
                    f"'; action_mask={self._factory.mask_keys[0]}' to its name, so that players "
                    "expect one"
                )
        assert self.game.win is not None
        if self.game.win.heeds_game and (words := _words_on_winners(reply.infos)):
            named = frozenset(s for teller, word in words for s in self._seats_named(teller, word))
            if named not in self._named[slot]:
                self._named[slot] += (named,)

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
        if reply.forfeited:
            return FORFEIT
        if reply.over:
            return "time_up" if any(reply.left.values()) else "terminated"
        if self._steps[slot] < (self._factory.max_steps or DEFAULT_MAX_STEPS):
            return ""
        reply.left |= dict.fromkeys(self.adapters[slot].present, True)
        return STEP_LIMIT


def _words_on_winners(infos: Mapping[Agent, Any]) -> list[tuple[Agent, Any]]:
    """Each with the key that it came under. It may also stand beside the agents' own infos."""
    words = []
    for key, info in infos.items():
        if type(info) is dict or isinstance(info, Mapping):  # the first is quicker
            if _WINNER in info:
                words.append((key, info[_WINNER]))
        elif key == _WINNER:
            words.append((key, info))
    return words


def _blank_row(seat: Seat) -> Floats:
    """For a seat that has seen nothing yet: the member of its space that is nearest to zeros."""
    space, flat = seat.original_spaces[0], seat.observation_space
    nearest = observation_in(space, np.zeros_like(flat.low).clip(flat.low, flat.high))
    return observation_row(space, nearest, flat.dtype)


def _close(adapters: Mapping[int, EnvAdapter], name: str) -> None:
    try:
        for adapter in adapters.values():
            with suppress(Exception), watch().over(f"The game {name}"):
                adapter.close()
    except Hung as error:
        _logger.warning("On being closed, the game %s %s.", name, error)
