"""The memory that a served player has of each open episode."""

import secrets
import time
from collections import OrderedDict
from collections.abc import Callable, Container
from typing import NamedTuple

from rllib_aprl.arrays import Floats
from rllib_aprl.policies import wire
from rllib_aprl.serving.messages import RequestError, invalid, unknown_episodes


class _StoredEpisode(NamedTuple):
    steps: int
    before: Floats  # the last step, so that a client can ask for it again
    after: Floats
    used: float


def fresh_id(taken: Container[int]) -> int:
    """At random, so that nobody comes upon another's episode, even across a restart."""
    while (drawn := secrets.randbits(wire.EPISODE_BITS)) in taken or drawn == wire.NO_EPISODE:
        pass
    return drawn


class EpisodeTable:
    """A request's ids are `recall`ed, and then `store`d if all went well.

    `forget` is told each memory that is dropped, as a batch of one.
    """

    def __init__(
        self,
        limits: wire.Limits,
        clock: Callable[[], float] = time.monotonic,
        forget: Callable[[Floats], None] = lambda memory: None,
    ) -> None:
        self.limits = limits
        self._forget = forget
        self._clock = clock
        self._open: OrderedDict[int, _StoredEpisode] = (
            OrderedDict()
        )  # the longest silent comes first

    def __len__(self) -> int:
        return len(self._open)

    def recall(self, ids: list[int], steps: list[int] | None, memory: Floats) -> list[int]:
        """Fills in the rows of `memory` whose episodes have begun, and tells each row's step."""
        self._expire()
        self._check_known([id_ for id_ in ids if id_ != wire.NO_EPISODE])
        if (beginning := ids.count(wire.NO_EPISODE)) > self.limits.episodes - len(self):
            raise RequestError(
                429,
                wire.TOO_MANY_EPISODES,
                f"{beginning:,} more episodes would pass the limit of {self.limits.episodes:,}. "
                "End those that are over, or serve with a higher --max-episodes.",
            )
        found = []
        for row, id_ in enumerate(ids):
            episode = self._open.get(id_)
            due = episode.steps if episode else 0
            step = due if steps is None else steps[row]
            if episode is None:
                if step:
                    raise invalid(f"steps[{row}] must be 0, since that row begins an episode.")
            elif step in (due, due - 1):
                memory[row] = episode.after if step == due else episode.before
            else:
                detail = f"Episode {id_} is at step {due}, not {step}. Only the last can be redone."
                raise RequestError(409, "out_of_step", detail, [id_])
            found.append(step)
        return found

    def store(self, ids: list[int], steps: list[int], before: Floats, after: Floats) -> list[int]:
        """The ids, with one for each episode that has just begun."""
        now, stored = self._clock(), []
        for row, given in enumerate(ids):
            id_ = given or fresh_id(self._open)
            if given and not steps[row]:  # its first step again, which began anew
                self._drop(given)
            # Copies, since a view would keep its whole batch alive.
            self._open[id_] = _StoredEpisode(
                steps[row] + 1, before[row].copy(), after[row].copy(), now
            )
            self._open.move_to_end(id_)
            stored.append(id_)
        return stored

    def end(self, ids: list[int]) -> None:
        self._expire()
        self._check_known(ids)
        for id_ in ids:
            self._drop(id_)

    def _drop(self, id_: int) -> None:
        self._forget(self._open.pop(id_).after[None])

    def _check_known(self, ids: list[int]) -> None:
        if unknown := [id_ for id_ in ids if id_ not in self._open]:
            raise unknown_episodes(unknown, self.limits.expiry)

    def _expire(self) -> None:
        oldest_kept = self._clock() - self.limits.expiry
        while self._open and next(iter(self._open.values())).used < oldest_kept:
            self._drop(next(iter(self._open)))
