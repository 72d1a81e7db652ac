"""Progress on standard error: a live bar in a terminal, and occasional lines elsewhere."""

import re
import time
from collections import deque
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Self

from rich.progress import BarColumn, Progress, TextColumn

from rllib_aprl.cli.output import messages, say
from rllib_aprl.training.run.progress_callback import ProgressCallback

if TYPE_CHECKING:
    from rllib_aprl.config import TrainConfig

_SECONDS_BETWEEN_LINES = 15
_EPISODES_SHOWN = 200  # the win rate is over at least this many of the latest


class ProgressDisplay(ProgressCallback):
    def __init__(self, on_interrupt: str | None = None) -> None:
        """`on_interrupt` is said after Ctrl-C."""
        self._on_interrupt = on_interrupt
        self.folder: Path | None = None
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=14),
            TextColumn("{task.fields[detail]}", markup=False),
            console=messages,
            transient=True,
            refresh_per_second=2,
        )
        self._task = self._bar.add_task("", total=None, detail="")
        self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
        self._total_steps = self._parallel_games = 0
        self._has_winners = True
        self._recent: deque[dict[str, float]] = deque(maxlen=50)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.clear()
        if kind is KeyboardInterrupt and self._on_interrupt:
            say(self._on_interrupt)

    def clear(self) -> None:
        """While the bar is up, whatever is printed goes to standard error."""
        if self._bar.live.is_started:
            self._bar.stop()

    def show(self, stage: str, done: int, total: int) -> None:
        self._show(stage, done, total, f"{done / total:.0%}")

    def claimed(self, folder: Path) -> None:
        self.folder = self.folder or folder

    def started(self, folder: Path, config: "TrainConfig", steps: int) -> None:
        if steps >= config.steps:
            return say(f"{folder} has already trained for its {steps:,} steps.")
        self._total_steps = config.steps
        self._recent.clear()
        self._parallel_games = config.parallel_games
        resumed = f", from step {steps:,}" if steps else ""
        if config.start_from and config.role != "defender" and not steps:
            resumed = f", starting from {config.start_from}"
        self._has_winners = config.victim is not None
        rivals = ", ".join(filter(None, (config.victim, *config.pool.others)))
        against = f" against {rivals}" * bool(rivals) + ", masked," * bool(config.victim_mask)
        work = "Searching for a fixed action" if config.searches_only else "Training"
        if config.role == "defender":
            work = "Cloning the policy" if config.clone.teacher else "Hardening the policy"
            against = ""
        # Names are stored as absolute paths, which are longer than what was typed.
        here = f"(?<=[ :]){re.escape(str(Path.cwd()))}/"
        what = re.sub(here, "", f"{work}{against} in {config.game}{resumed}")
        say(f"{what}. Results go to {folder}")
        return None

    def trained(self, metrics: dict[str, float]) -> None:
        self._recent.append(metrics)
        steps = metrics["steps"]
        speeds = [row["steps_per_second"] for row in self._recent]
        speed = len(speeds) / sum(1 / value for value in speeds)
        left = timedelta(seconds=round(max(self._total_steps - steps, 0) / speed))
        self._show(
            "Training",
            steps,
            self._total_steps,
            f"{_short(steps)}/{_short(self._total_steps)}  {self._standing()}  "
            f"{speed:,.0f} steps/s  {left} left",
            force=len(self._recent) == 1 or steps >= self._total_steps,
        )

    def scored(self, finished: int, episodes: int) -> None:
        self._show("Scoring", finished, episodes, f"{finished}/{episodes} episodes")

    def _standing(self) -> str:
        word, key = ("wins", "win_rate") if self._has_winners else ("return", "sparse_return")
        total = episodes = 0.0
        for row in reversed(self._recent):
            if row["episodes"] and episodes < _EPISODES_SHOWN:
                total += row[key] * row["episodes"]
                episodes += row["episodes"]
        # The first few episodes to end are the short ones, which are no fair sample.
        if episodes < self._parallel_games:
            return f"{word} -"
        return f"{word} {total / episodes:{'.0%' if self._has_winners else ',.1f'}}"

    def _show(self, stage: str, done: float, total: int, detail: str, force: bool = False) -> None:
        if messages.is_terminal:
            self._bar.update(
                self._task, description=stage, completed=done, total=total, detail=detail
            )
            self._bar.start()
        elif force or time.monotonic() >= self._next_line:
            say(f"{stage}  {detail}")
            self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES


def _short(steps: float) -> str:
    return f"{steps / 1e6:.2f}M" if steps >= 1e5 else f"{steps:,.0f}"
