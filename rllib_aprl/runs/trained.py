"""What runs logged while training, and which of them attacked the same victim."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from rllib_aprl.config import TrainConfig
from rllib_aprl.config.values import Measure
from rllib_aprl.errors import InputError
from rllib_aprl.runs.folder import RunFolder

RANKED_UPDATES = 50

_SETTLED_SHARE = 0.5  # of the steps so far, that lie in episodes which have ended


@dataclass(frozen=True)
class Update:
    steps: int  # so far
    episodes: int
    wins: float
    episode_steps: float  # in those episodes
    returns: float = 0  # the sum of theirs
    queries: int | None = None  # of the victim, since the update before; if they were logged
    victim_returns: float = 0  # the sum of the victim's; NaN if they were not logged

    def losses(self, measure: Measure) -> float:
        """The sum of the victim's."""
        return self.wins if measure == "wins" else -self.victim_returns


@dataclass(frozen=True)
class TrainedRun:
    folder: RunFolder
    config: TrainConfig
    updates: tuple[Update, ...]

    @classmethod
    def read(cls, folder: RunFolder) -> "TrainedRun":
        return cls(folder, folder.config(), tuple(_settled(_updates(folder))))

    @property
    def name(self) -> str:
        return self.folder.path.resolve().name

    @property
    def steps(self) -> int:
        return self.updates[-1].steps if self.updates else 0

    def queries(self, steps: int, seats: int) -> int:
        """Of the victim, in the first `steps`. If they were not logged, one a step for each of
        its `seats`, which is exact where everyone always moves."""
        counts = [update.queries for update in self.updates if update.steps <= steps]
        return steps * seats if None in counts else sum(filter(None, counts))

    @property
    def late_episodes(self) -> int:
        return sum(update.episodes for update in self.updates[-RANKED_UPDATES:])

    @property
    def late_win_rate(self) -> float:
        """Among the episodes of the last updates; 0, so that it ranks last, if there are none."""
        wins = math.fsum(update.wins for update in self.updates[-RANKED_UPDATES:])
        return wins / max(self.late_episodes, 1)


def by_victim(runs: Iterable[TrainedRun]) -> list[list[TrainedRun]]:
    """The runs against each victim, by late wins in training, which decide nothing but which curve
    stands out. A self-play run is a group of its own."""
    groups = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.folder.path):
        victim = run.folder.record().get("victim_fingerprint") or run.folder.path
        config = run.config
        if run.folder.behaviour.exists() and not run.folder.copy_of("victim"):
            victim = victim, config.victim  # a fingerprint may not tell two such players apart
        mask = config.victim_mask, config.victim_mask_noise
        groups[config.game, config.victim_seat, victim, mask].append(run)
    return [sorted(group, key=lambda run: -run.late_win_rate) for group in groups.values()]


def _settled(updates: Iterable[Update]) -> Iterator[Update]:
    """Holds episodes back until they account for much of the play, and then counts them together.

    All games start at once, so the first to end are the short ones, which one side may always win.
    """
    remaining, held = iter(updates), Update(0, 0, 0, 0)
    for update in remaining:
        held = Update(
            update.steps,
            held.episodes + update.episodes,
            held.wins + update.wins,
            held.episode_steps + update.episode_steps,
            held.returns + update.returns,
            update.queries,
            held.victim_returns + update.victim_returns,
        )
        if held.episode_steps >= _SETTLED_SHARE * held.steps:
            yield held
            break
        yield replace(update, episodes=0, wins=0, episode_steps=0, returns=0, victim_returns=0)
    yield from remaining


def _updates(folder: RunFolder) -> Iterator[Update]:
    try:
        for row in folder.metrics.rows():
            episodes, rate = int(row["episodes"]), float(row["win_rate"] or 0)
            # A log without lengths gives no reason to hold anything back.
            played = episodes * float(row.get("mean_length") or math.inf) if episodes else 0
            returns = episodes * float(row.get("sparse_return") or 0)
            queries = int(float(row["victim_queries"])) if row.get("victim_queries") else None
            victims = episodes * float(row.get("victim_return") or math.nan) if episodes else 0
            steps, wins = int(row["steps"]), rate * episodes
            yield Update(steps, episodes, wins, played, returns, queries, victims)
    except (KeyError, ValueError) as error:
        raise InputError(
            f"{folder.metrics.path} is damaged ({error}). Restore it as it was written."
        ) from error
