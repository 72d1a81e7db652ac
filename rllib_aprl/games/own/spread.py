"""Spreads a batch of someone else's game over the cores, once that is seen to pay.

A worker first plays its games beside this process, from the same seeds and actions. It takes them
over only if they come out just the same. So no result depends on whether or when that happens, and
a game that another process would play differently stays here.
"""

import logging
import os
import pickle
import time
import weakref
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from rllib_aprl.arrays import Bools, Floats, Ints, Seeds
from rllib_aprl.errors import AprlError, RunError
from rllib_aprl.games.base import Game, check_physics
from rllib_aprl.games.own.batch import EnvFactory, OwnBatch, SlotStep
from rllib_aprl.games.own.worker import GameProcess

_SECONDS_BEFORE = 1.0  # in the game, before a worker is started; that takes about as long
_SECONDS_FOR_EACH = 0.0005  # of a turn, for each process; passing its games on takes a third
_TRIAL_TURNS, _TRIAL_EPISODES = 50, 8

_logger = logging.getLogger(__name__)


class SpreadingFactory(EnvFactory):
    def __call__(self, game: Game, size: int, physics: str, threads: int) -> OwnBatch:
        if threads == 1:
            return super().__call__(game, size, physics, threads)
        check_physics(physics)
        return SpreadBatch(game, size, self, threads)


class _Share(OwnBatch):
    """A worker's games."""

    def answer(self, slots: Ints, seeds: Seeds | None, answers: list[Floats]) -> tuple[Any, ...]:
        """Starts these slots from `seeds`, or else plays them. With what they then show."""
        if seeds is not None:
            self.reset(slots, seeds)
        return self.play(answers, slots.tolist()) if answers else {}, self.shown()


@dataclass(eq=False)
class _Helper:
    worker: GameProcess
    slots: slice  # which it numbers from 0
    in_step: Bools  # for each of those: whether it has had this episode from its start
    trusted: bool = False
    agreed: list[int] = field(default_factory=lambda: [0, 0])  # turns and whole episodes


class SpreadBatch(OwnBatch):
    def __init__(self, game: Game, size: int, factory: EnvFactory, cores: int) -> None:
        super().__init__(game, size, factory)
        self._cores = min(cores, size)
        self._helpers: list[_Helper] = []
        self._seconds, self._turns = 0.0, 0
        self._may_start, self._has_started = False, False
        self._elsewhere = np.zeros(size, bool)  # where only a worker has the episode
        weakref.finalize(self, _dismiss, self._helpers)

    def allow_spreading(self) -> None:
        self._may_start = os.name == "posix" and not self._has_started

    @property
    def processes(self) -> int:
        """That share the games by now."""
        return 1 + sum(helper.trusted for helper in self._helpers)

    def reset(self, slots: Ints, seeds: Seeds) -> None:
        chosen, by_slot = np.zeros(self.size, bool), np.zeros(self.size, np.uint64)
        chosen[slots], by_slot[slots] = True, seeds
        asked = [h for h in self._ready_helpers() if chosen[h.slots].any()]
        for helper in asked:
            own = chosen[helper.slots]
            helper.in_step |= own
            self._elsewhere[helper.slots] |= own & helper.trusted
            helper.worker.send(np.flatnonzero(own), by_slot[helper.slots][own], [])
        here = ~self._elsewhere[slots]
        super().reset(slots[here], seeds[here])
        for helper in asked:
            self._hear(helper, {})

    def play(self, answers: list[Floats], slots: list[int]) -> dict[int, SlotStep]:
        chosen = np.zeros(self.size, bool)
        chosen[slots] = True
        asked = [h for h in self._helpers if (chosen[h.slots] & h.in_step).any()]
        for helper in asked:
            own = np.flatnonzero(chosen[helper.slots] & helper.in_step)
            helper.worker.send(own, None, [rows[helper.slots] for rows in answers])
        began = time.perf_counter()
        played = super().play(answers, np.flatnonzero(chosen & ~self._elsewhere).tolist())
        self._consider_starting(time.perf_counter() - began)
        for helper in asked:
            self._hear(helper, played)
        return played

    def _consider_starting(self, seconds: float) -> None:
        self._seconds, self._turns = self._seconds + seconds, self._turns + 1
        count = min(self._cores, int(self._seconds / self._turns / _SECONDS_FOR_EACH))
        if not (self._may_start and self._seconds > _SECONDS_BEFORE and count > 1):
            return
        self._may_start, self._has_started = False, True
        try:
            for number in range(1, count):
                size = len(range(number, self.size, count))
                worker = GameProcess(partial(_Share, self.game, size, self._factory))
                self._helpers.append(
                    _Helper(worker, slice(number, None, count), np.zeros(size, bool))
                )
        except (pickle.PicklingError, TypeError, OSError) as error:
            _logger.debug("%s stays in one process: %s", self.game.name, error)

    def _ready_helpers(self) -> list[_Helper]:
        ready = []
        for helper in list(self._helpers):
            try:
                ready += [helper] * helper.worker.is_ready()
            except (EOFError, OSError):
                self._drop(helper, "it could not be made in another")
        return ready

    def _hear(self, helper: _Helper, played: dict[int, SlotStep]) -> None:
        """Adds what it has played to `played` and to what the slots show, or else compares."""
        try:
            theirs, shown = helper.worker.receive()
        except (AprlError, EOFError) as error:
            if not helper.trusted:
                self._drop(helper, "it failed in another")
                return
            if isinstance(error, AprlError):
                raise
            raise RunError(
                f"A further process that played {self._factory.label} was ended "
                f"{helper.worker.ending()}."
            ) from None
        slots, rows = range(self.size)[helper.slots], helper.in_step
        theirs = {slots[number]: each for number, each in theirs.items()}
        pairs = [(own[helper.slots], their) for own, their in zip(self.shown(), shown, strict=True)]
        if helper.trusted:
            played.update(theirs)
            for own, their in pairs:
                own[rows] = their[rows]
        elif theirs.items() <= played.items() and all((a[rows] == b[rows]).all() for a, b in pairs):
            helper.agreed[0] += bool(theirs)
            helper.agreed[1] += sum(bool(each.ending) for each in theirs.values())
            turns, episodes = helper.agreed
            if turns >= _TRIAL_TURNS and episodes >= _TRIAL_EPISODES:
                helper.trusted, self._elsewhere[helper.slots] = True, rows
        else:
            self._drop(helper, "another plays it differently")

    def _drop(self, helper: _Helper, reason: str) -> None:
        _logger.debug("%s stays in one process: %s.", self.game.name, reason)
        self._helpers.remove(helper)
        helper.worker.close()


def _dismiss(helpers: list[_Helper]) -> None:
    while helpers:
        helpers.pop().worker.close()
