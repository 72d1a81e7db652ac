"""Tries a user's object on real positions, and so chooses how it is played, or refuses it."""

import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto
from typing import Any

import numpy as np

from rllib_aprl.arrays import Floats
from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError
from rllib_aprl.games import Seat
from rllib_aprl.games.own.guard import Guard
from rllib_aprl.games.sampling import Positions
from rllib_aprl.policies.importers.messages import tell_once
from rllib_aprl.policies.python.batched import PythonPlayer, StateWatch, is_watched
from rllib_aprl.policies.python.forms import (
    BOT_PREFIX,
    BatchForm,
    BotForm,
    Question,
    running,
)
from rllib_aprl.policies.python.parcel import Parcel
from rllib_aprl.policies.python.per_game import PerGamePlayer
from rllib_aprl.policies.python.state import Copy, CopyError, StateSnapshot

POSITIONS = 128  # that a trial can use

_ROWS, _FIRST_CALLS, _REPEATED_CALLS = 4, 8, 32
# Of the search for hidden state. What it misses, the player's own watch finds in play.
_MOST_CALLS, _MOST_SECONDS = 256, 5.0


class PlayMode(Enum):
    BATCHED = auto()
    STATEFUL = auto()  # batched in form, but each game needs a copy
    BOT = auto()

    def player(self, parcel: Parcel, seat: Seat, name: str) -> PythonPlayer | PerGamePlayer:
        if self is PlayMode.BATCHED:
            return PythonPlayer(parcel, seat, name)
        form = BotForm if self is PlayMode.BOT else BatchForm
        return PerGamePlayer(parcel, form(parcel.content, seat, name), name)


def check_answers(player: PythonPlayer | PerGamePlayer, positions: Positions) -> None:
    """Refuses a player that fails at a seat's first position."""
    if len(positions.observations):
        question = _question(positions, [0, 0, 0], player.memory_size)
        player.forget(player.decide(question, InputError).memory)


def try_out(parcel: Parcel, seat: Seat, name: str, is_bot: bool, positions: Positions) -> PlayMode:
    """Unless `is_bot`, the object is batched if it can be."""

    def checked(mode: PlayMode) -> PlayMode:
        check_answers(mode.player(parcel, seat, name), positions)
        return mode

    content = parcel.content
    can_be_batched = callable(getattr(content, "act", content))
    if is_bot or not can_be_batched or getattr(content, "batched", None) is False:
        return checked(PlayMode.BOT)
    if getattr(content, "stateful", None) is True:
        return checked(PlayMode.STATEFUL)
    if not is_watched(content):
        return checked(PlayMode.BATCHED)
    form = BatchForm(content, seat, name)
    try:
        hides_state = _BatchTrial(form, name, positions).hides_state(content)
    except InputError as as_batch:
        if form.surely_batched or isinstance(as_batch, _UnseenStateError):
            raise
        try:
            checked(PlayMode.BOT)
        except InputError as as_bot:
            raise InputError(f"Given a batch of rows, {as_batch} As a bot, {as_bot}") from as_batch
        tell_once(
            f"{name} does not answer a batch of rows, so it is played as a bot, on the game's own "
            f"observations. To say so, name it as {BOT_PREFIX}…, or set `batched = False` on it.",
            logging.WARNING,
        )
        return PlayMode.BOT
    if not hides_state:
        return PlayMode.BATCHED
    tell_once(
        f"{name} keeps state between calls, so each game is played by a copy of it. If that state "
        "only makes random numbers, all copies will draw alike: set `stateful = False` on it.",
        logging.WARNING,
    )
    return checked(PlayMode.STATEFUL)


class _UnseenStateError(InputError):
    """The object is batched, so it is not tried as a bot."""


class _BatchTrial:
    """Only copies are asked, so the trial leaves nothing behind in the object or its module."""

    def __init__(self, form: BatchForm, name: str, positions: Positions) -> None:
        self._form, self._name, self._positions = form, name, positions
        self._guard, self._watch = Guard(), StateWatch(form, name)

    def hides_state(self, content: Any) -> bool:
        if not len(self._positions.observations):
            return False
        try:
            return self._compare_copies(content)
        except CopyError:
            self._check_unseen_state(Copy(content, []), "cannot be copied")
            return False

    def _check_unseen_state(self, copy: Copy, reason: str) -> None:
        """Chance differs from row to row. What moves all rows as one, call by call, is state."""
        question = _question(self._positions, [0] * _ROWS, self._form.memory_size)
        answers = np.array([self._ask(copy, question) for _ in range(_REPEATED_CALLS)])
        advice = (
            "One object plays many games at once, so keep what it remembers of a game in `memory`, "
            f"or make it a bot and name its class as {BOT_PREFIX}…. If it remembers nothing, "
            "give it the attribute `stateful = False`."
        )
        if (answers == answers[:, :1]).all() and (answers != answers[0]).any():
            raise _UnseenStateError(f"{self._name} keeps state that cannot be copied. {advice}")
        tell_once(f"{self._name} {reason}, so it may keep state unseen. {advice}", logging.WARNING)

    def _compare_copies(self, content: Any) -> bool:
        start, size = StateSnapshot(content), self._form.memory_size
        # One action may happen to look like a batch's, but not for two sizes of batch.
        self._ask(start.copy(0), _question(self._positions, [0, 0], size))
        self._ask(copy := start.copy(0), opening := _question(self._positions, [0, 0, 0], size))
        # A first call may load weights or make a generator, so later ones are held against it.
        first = self._snapshot(copy)
        if first.coroutines:
            return True
        if not self._watch.repeats(first, opening):
            self._check_unseen_state(first.copy(0), "answers otherwise when it is seeded alike")
        changes = self._snapshot(start.copy(0)).data != first.data
        unused = start if changes and len(first.generators) <= len(start.generators) else first
        began = time.process_time()
        for calls, question in enumerate(self._questions()):
            now = self._snapshot(copy)
            if self._watch.differ(first, now, question) or (
                calls < _FIRST_CALLS and self._watch.differ(unused, first, question)
            ):
                return True
            try:
                self._ask(copy, question, may_not_know=True)
            except InputError:
                if changes:  # it may have noticed that these games are not its own
                    return True
                raise
            seen_all = (calls + 1) * _ROWS >= len(self._positions.observations)
            if (seen_all and now.data == first.data) or time.process_time() - began > _MOST_SECONDS:
                break
        return False

    def _questions(self) -> Iterator[Question]:
        """Each row goes through the positions in the order of play, from a start of its own.

        A blank memory goes only with the first.
        """
        count = 1 if self._form.memory_size else len(self._positions.observations)
        starts = np.arange(_ROWS) * -(-count // _ROWS)
        for call in range(_MOST_CALLS):
            yield _question(self._positions, (starts + call) % count, self._form.memory_size, call)

    def _ask(self, copy: Copy, question: Question, may_not_know: bool = False) -> Floats | None:
        """A table of positions need not hold those that its own moves never lead to."""
        unknown = (KeyError,) if may_not_know else ()
        with running(self._guard, self._name, InputError), copy.in_place(), suppress(*unknown):
            return self._form.answer(copy.content, question).actions
        return None

    @staticmethod
    def _snapshot(copy: Copy) -> StateSnapshot:
        with copy.in_place():
            return StateSnapshot(copy.content)


def _question(positions: Positions, rows: Any, memory_size: int, seed: int = 0) -> Question:
    return Question(
        positions.observations[rows],
        np.zeros((len(rows), memory_size), np.float32),
        Dice.from_seed(seed).fork(np.arange(len(rows))),
        None if positions.legal is None else positions.legal[rows],
    )
