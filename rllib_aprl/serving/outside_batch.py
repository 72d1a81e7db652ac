"""A batch of games whose slots are filled by outside simulators, an episode at a time."""

import logging
import time
from collections.abc import Mapping

import numpy as np

from rllib_aprl.arrays import Bools, Floats, Ints, Seeds
from rllib_aprl.config.outside import Outside
from rllib_aprl.errors import RunError
from rllib_aprl.games.base import ABANDONED, NOBODY, Game, GameBatch, Step
from rllib_aprl.games.outside import REWARD, SEAT
from rllib_aprl.policies.wire import NO_EPISODE
from rllib_aprl.progress import stop_asked
from rllib_aprl.serving.episodes import fresh_id
from rllib_aprl.serving.lobby import Lobby, StepReport
from rllib_aprl.serving.messages import RequestError, unknown_episodes

LONGEST_EPISODE = 100_000

_NO_SLOT = -1
_POLL_SECONDS = 0.25
_REMINDER_SECONDS = 10
_STOP_SECONDS = 2  # the patience that is left after Ctrl-C

_logger = logging.getLogger(__name__)


class OutsideBatch(GameBatch):
    """A step waits for any one simulator, never for all. The slots not heard from are `paused`.

    An action is sent once, and counts as played in the step in which its result arrives.
    """

    def __init__(self, game: Game, size: int, lobby: Lobby, settings: Outside) -> None:
        super().__init__(game, size)
        self.awaited = np.zeros(size, bool)  # the action has been sent, and its result is due
        self._lobby, self._settings = lobby, settings
        self._ids = np.full(size, NO_EPISODE)
        self._vacant = np.zeros(size, bool)
        self._sent_at = np.zeros(size)
        self._lengths = np.zeros(size, np.int64)
        self._observations = np.zeros((size, game.seats[0].observation_size), np.float32)
        self._seating: dict[StepReport, Ints] = {}  # each row's slot, until its action is sent
        self._silence = 0.0

    def reset(self, slots: Ints, seeds: Seeds) -> None:
        """Opens the slots to new episodes. How those start is up to the simulators."""
        self._vacant[slots] = True
        self._lengths[slots] = 0

    def observe(self, seat: str) -> Floats:
        return self._observations.copy()

    def step(self, actions: Mapping[str, Floats], playing: Bools | None = None) -> Step:
        self._send(actions[SEAT])
        rewards = np.zeros(self.size)
        moved, terminated, truncated, won = np.zeros((4, self.size), bool)
        began = time.monotonic()
        for report in self._lobby.take(_POLL_SECONDS):
            try:
                seating = self._seating[report] = self._find_slots(report)
            except RequestError as error:
                report.answer.set_exception(error)
                continue
            rows = seating != _NO_SLOT
            slots = seating[rows]
            self.awaited[slots], moved[slots], rewards[slots] = False, True, report.rewards[rows]
            terminated[slots], truncated[slots] = report.terminated[rows], report.truncated[rows]
            won[slots], self._observations[slots] = report.won[rows], report.observations[rows]
            self._seat_newcomers(report, seating)
        self._count_silence(0 if moved.any() else self._silence + time.monotonic() - began)

        self._lengths += moved
        truncated |= moved & (self._lengths >= LONGEST_EPISODE)
        silent = self.awaited & (self._sent_at < began - self._settings.expiry)
        over = terminated | truncated
        self._close(over | silent)
        if silent.any():
            _logger.info("A simulator has gone silent. Episodes dropped: %d.", silent.sum())
        return Step(
            terms={SEAT: {REWARD: rewards}},
            ending=np.select(
                [silent, over & won, terminated, truncated],
                [ABANDONED, "won", "terminated", "time_up"],
                "",
            ),
            winner=np.where(over & won, 0, NOBODY),
            truncated={SEAT: silent | (truncated & ~terminated)},
            paused=~moved,
        )

    def _send(self, actions: Floats) -> None:
        """A report that an earlier batch took has no slots here, so its games begin anew."""
        for report in self._lobby.unanswered():
            slots = self._seating.get(report, np.full(len(report.episodes), _NO_SLOT))
            ids = np.where(slots == _NO_SLOT, NO_EPISODE, self._ids[slots])
            going = ids != NO_EPISODE
            self.awaited[slots[going]], self._sent_at[slots[going]] = True, time.monotonic()
            report.answer.set_result((ids, np.where(going[:, None], actions[slots], 0)))
        self._seating.clear()

    def _find_slots(self, report: StepReport) -> Ints:
        ids, known = report.episodes.tolist(), self._lobby.open_episodes
        if unknown := [id_ for id_ in ids if id_ != NO_EPISODE and id_ not in known]:
            raise unknown_episodes(unknown, self._settings.expiry)
        here = {id_: slot for slot, id_ in enumerate(self._ids.tolist()) if id_ != NO_EPISODE}
        if early := [id_ for id_ in ids if id_ in here and not self.awaited[here[id_]]]:
            detail = f"Episode {early[0]} is in a request that has not been answered yet."
            raise RequestError(409, "out_of_step", detail, early)
        return np.array([here.get(id_, _NO_SLOT) for id_ in ids])

    def _seat_newcomers(self, report: StepReport, seating: Ints) -> None:
        """As many as there is room for."""
        rows, slots = np.flatnonzero(report.episodes == NO_EPISODE), np.flatnonzero(self._vacant)
        for row, slot in zip(rows, slots, strict=False):
            self._ids[slot] = id_ = fresh_id(self._lobby.open_episodes)
            self._lobby.open_episodes.add(id_)
            self._vacant[slot], self._observations[slot] = False, report.observations[row]
            seating[row] = slot

    def _close(self, slots: Bools) -> None:
        self._lobby.open_episodes.difference_update(self._ids[slots].tolist())
        self._ids[slots], self.awaited[slots] = NO_EPISODE, False

    def _count_silence(self, seconds: float) -> None:
        if self._silence < _REMINDER_SECONDS <= seconds:
            _logger.info("Waiting for a simulator at %s.", self._lobby.address)
        self._silence = seconds
        if seconds > self._settings.patience or (seconds > _STOP_SECONDS and stop_asked.is_set()):
            raise RunError(
                f"No simulator has sent a step to {self._lobby.address} for "
                f"{seconds:.0f} s. Start one, or raise outside.patience."
            )
