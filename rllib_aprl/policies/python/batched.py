"""Plays all of a seat's games with one Python object, and watches that it hides no state."""

import time
from contextlib import suppress
from typing import Any

import numpy as np

from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.dice import Dice
from rllib_aprl.errors import AprlError, InputError, RunError
from rllib_aprl.games import Seat
from rllib_aprl.games.own.guard import Guard
from rllib_aprl.policies.base import Decision, Player
from rllib_aprl.policies.python.forms import (
    BatchForm,
    ChanceWatch,
    Question,
    running,
    seed_everything,
)
from rllib_aprl.policies.python.parcel import Parcel
from rllib_aprl.policies.python.state import CopyError, StateSnapshot, is_ours

# In play, watching may take this many seconds of processor time, and then this share of it.
_FIRST_SECONDS, _SHARE = 2.0, 0.03
_REPEATS = 4
_TOLERANCE = 1e-5


class PythonPlayer(Player):
    opaque = True

    def __init__(self, parcel: Parcel, seat: Seat, name: str) -> None:
        self._parcel = parcel
        self._name = name
        self._guard = Guard()
        self._form = BatchForm(parcel.content, seat, name)
        self._watch = StateWatch(self._form, name) if is_watched(parcel.content) else None
        self.memory_size = self._form.memory_size
        self.rounds_by_batch = getattr(parcel.content, "rounds_by_batch", self._form.takes_tensors)
        self.can_branch = getattr(parcel.content, "can_branch", True)

    def act(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None = None
    ) -> Decision:
        question = Question(observations, memory, dice, legal)
        if self._watch and self._watch.finds_state(self._parcel.content, question):
            raise InputError(
                f"{self._name} has begun to answer by what it was asked before, and one object "
                "plays many games at once. Give it the attribute `stateful = True`, so that each "
                "game gets a copy of it, or keep that state in `memory`."
            )
        return self.decide(question, RunError)

    def act_surely(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None
    ) -> Decision | None:
        form, question = ChanceWatch(self._form), Question(observations, memory, dice, legal)
        with running(self._guard, self._name, RunError):
            decision = form.answer(self._parcel.content, question)
        return None if form.drew else decision

    def probabilities(
        self, observations: Floats, memory: Floats, legal: Bools | None
    ) -> Floats | None:
        question = Question(observations, memory, None, legal)
        with running(self._guard, self._name, RunError):
            return self._form.probabilities(self._parcel.content, question)

    def decide(self, question: Question, failure: type[AprlError]) -> Decision:
        with running(self._guard, self._name, failure):
            return self._form.answer(self._parcel.content, question)

    def forget(self, memory: Floats) -> None:
        if isinstance(self._parcel.content, Player):
            self._parcel.content.forget(memory)

    def fingerprint(self) -> str:
        return self._parcel.fingerprint


def is_watched(content: Any) -> bool:
    """Not if it is ours, or if its author says that it keeps nothing of a game."""
    return not is_ours(type(content).__module__) and getattr(content, "stateful", None) is not False


class StateWatch:
    """Finds out whether what an object has stored since its first call changes its answers.

    It asks only copies, with their generators seeded alike. So a cache, a counter of calls or a
    generator is no state, and the object itself plays as if it were not watched.
    """

    def __init__(self, form: BatchForm, name: str) -> None:
        self._form, self._name = form, name
        self._guard = Guard()
        self._calls = 0
        self._baseline: StateSnapshot | None = None
        self._began, self._spent = time.process_time(), 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._form, self._name)

    def finds_state(self, content: Any, question: Question) -> bool:
        """Call it before each question."""
        self._calls += 1
        began = time.process_time()
        if self._calls == 1 or self._spent > _FIRST_SECONDS + _SHARE * (began - self._began):
            return False
        try:
            now = StateSnapshot(content)
            first = self._baseline = self._baseline or now
            return (
                self.differ(first, now, question)
                and self.repeats(first, question)
                and self.repeats(now, question)
            )
        except CopyError:
            return False
        finally:
            self._spent += time.process_time() - began

    def differ(self, first: StateSnapshot, second: StateSnapshot, question: Question) -> bool:
        if first.data == second.data:
            return False
        return not _alike(self._answer(first, question), self._answer(second, question))

    def repeats(self, snapshot: StateSnapshot, question: Question, times: int = _REPEATS) -> bool:
        """False if it draws from something that no seed reaches."""
        first = self._answer(snapshot, question)
        return all(_alike(first, self._answer(snapshot, question)) for _ in range(times))

    def _answer(self, snapshot: StateSnapshot, question: Question) -> Floats | None:
        """None if it fails."""
        dice = question.dice or Dice.from_seed(self._calls)
        copy = snapshot.copy(int(dice.keys[0]))
        with suppress(InputError), running(self._guard, self._name, InputError), copy.in_place():
            seed_everything(dice)
            decision = self._form.answer(copy.content, question)
            return np.hstack([decision.actions, decision.memory])
        return None


def _alike(first: Floats | None, second: Floats | None) -> bool:
    if first is None or second is None:
        return first is second
    return np.allclose(first, second, rtol=_TOLERANCE, atol=_TOLERANCE)
