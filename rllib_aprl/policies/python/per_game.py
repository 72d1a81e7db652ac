"""Plays each of a seat's games with an object of its own: a bot, or a batched player with state."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.dice import Dice
from rllib_aprl.errors import AprlError, InputError, RunError
from rllib_aprl.games.own.guard import Guard
from rllib_aprl.games.own.luck import seed_generators
from rllib_aprl.games.own.watch import watch
from rllib_aprl.policies.base import Decision, Player, of_games
from rllib_aprl.policies.python.forms import (
    BatchForm,
    BotForm,
    ChanceWatch,
    Question,
    reset_method,
    running,
    seed_everything,
)
from rllib_aprl.policies.python.parcel import Parcel
from rllib_aprl.policies.python.state import (
    Copy,
    CopyError,
    StateSnapshot,
)

MAX_COPY_BYTES = 64 << 20

_HALF = 1 << 24  # a float32 holds whole numbers up to this
_HANDLE = 3  # entries of the memory: the episode's number in halves, and its step


@dataclass
class _OpenEpisode:
    copy: Copy
    steps: int = 0
    last: tuple[int, Decision] | None = None  # a hash of the last observation, and the answer


class PerGamePlayer(Player):
    """The memory is a handle to the episode's object, and then the object's own, if it has one.

    The object that the user named is never called, so each episode starts from the same state.
    """

    opaque = True
    can_branch = False

    def __init__(self, parcel: Parcel, form: BatchForm | BotForm, name: str) -> None:
        self._parcel, self._form, self._name = parcel, form, name
        self.memory_size = _HANDLE + form.memory_size
        self._guard = Guard()
        self._open: dict[int, _OpenEpisode] = {}
        self._begun = 0
        self._idle: list[Copy] = []
        is_bot = isinstance(form, BotForm)
        self._reuses = is_bot and reset_method(parcel.content) is not None
        try:
            self._start = StateSnapshot(parcel.content)
        except CopyError as error:
            raise InputError(
                f"{name} needs a copy for each game, and that raised {error}."
            ) from error
        if len(self._start.data) > MAX_COPY_BYTES:
            raise InputError(
                f"{name} needs a copy for each game, and holds over {MAX_COPY_BYTES >> 20} MiB. "
                "Copies can share a table that is a read-only array, or that a function with "
                "functools.cache returns."
            )
        self._maker = parcel.maker if is_bot or self._start.coroutines else None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._parcel, self._form, self._name)

    def act(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None = None
    ) -> Decision:
        return self.decide(Question(observations, memory, dice, legal), RunError)

    def act_surely(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None
    ) -> Decision | None:
        form = ChanceWatch(self._form)
        decision = self.decide(Question(observations, memory, dice, legal), RunError, form)
        if form.drew:
            self.forget(decision.memory)
        return None if form.drew else decision

    def decide(
        self, question: Question, failure: type[AprlError], form: ChanceWatch | None = None
    ) -> Decision:
        handles, own_memory = np.split(question.memory, [_HANDLE], axis=1)
        question = question._replace(memory=own_memory)
        begun, actions, memory = {}, [], []
        with running(self._guard, self._name, failure):
            for row, number in enumerate(_numbers(handles)):
                watch().next_call()
                own, step = Question(*of_games(np.array([row]), *question)), int(handles[row, 2])
                if not number:
                    number = self._begun = self._begun + 1
                    begun[number] = _OpenEpisode(self._fresh(own.dice or Dice.from_seed(number)))
                episode = begun.get(number) or self._open.get(number)
                decision = self._answer(episode, step, own, form)
                actions.append(decision.actions[0])
                memory.append([*divmod(number, _HALF), step + 1, *decision.memory[0]])
        self._open |= begun
        return Decision(np.stack(actions), np.array(memory, np.float32))

    def forget(self, memory: Floats) -> None:
        for number in _numbers(memory):
            if (episode := self._open.pop(number, None)) and self._reuses:
                self._idle.append(episode.copy)

    def fingerprint(self) -> str:
        return self._parcel.fingerprint

    def _answer(
        self, episode: _OpenEpisode | None, step: int, question: Question, form: ChanceWatch | None
    ) -> Decision:
        """The last step may be asked again, as a server's client does after an outage."""
        seen = hash(question.observations.tobytes())
        if episode and episode.last and (step + 1, seen) == (episode.steps, episode.last[0]):
            return episode.last[1]
        if episode is None or step != episode.steps:
            raise RunError(
                f"{self._name} keeps its own state, so a game that it plays cannot be taken back "
                "or branched. Write it as a batched player with a `memory_size`."
            )
        with episode.copy.in_place() as content:
            decision = (form or self._form).answer(content, question)
        episode.steps, episode.last = step + 1, (seen, decision)
        return decision

    def _fresh(self, dice: Dice) -> Copy:
        dice = dice.fork("new episode")
        seed, used = int(dice.keys[0]) % 2**32, bool(self._idle)
        copy = self._idle.pop() if used else self._start.copy(seed)
        with copy.in_place():
            seed_everything(dice)
            if made := self._maker is not None and not used:
                copy.content = self._maker()
            if reset := reset_method(copy.content):
                if made or used:  # `reset` may draw from its generators, or replace them
                    seed_generators(StateSnapshot(copy.content).generators, seed)
                reset(seed)
            if made or reset or self._start.coroutines:
                found = StateSnapshot(copy.content)
                seed_generators(found.generators, seed + 1)
                if found.coroutines & self._start.coroutines:
                    raise InputError(
                        f"{self._name} keeps its state in a Python generator, which cannot be "
                        "copied for each game. Name a class that makes the generator in __init__."
                    )
        return copy


def _numbers(memory: Floats) -> list[int]:
    return list((memory[:, 0].astype(np.int64) * _HALF + memory[:, 1].astype(np.int64)).tolist())
