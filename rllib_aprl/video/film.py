"""Records a matchup's episodes as videos, or one moment of it as a picture."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from PIL import Image

from rllib_aprl import executors, files
from rllib_aprl.errors import InputError, check_range
from rllib_aprl.evaluation import behaviour
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.executors import Job, Tick
from rllib_aprl.progress import Progress, silent
from rllib_aprl.rollout import Episode
from rllib_aprl.video import encoding, gallery
from rllib_aprl.video.captions import Scoreboard, outcome
from rllib_aprl.video.graphics import photographer
from rllib_aprl.video.settings import (
    MAX_STEPS,
    STEPS_PER_SECOND,
    WEBSITE_HEIGHTS,
    Size,
    VideoSettings,
)
from rllib_aprl.video.stage import Stage, episode_seeds

# The last frame is held, so that the final score can be read.
_HELD_STEPS = 45
_HELD_FADING = 8  # times as fast as in play, so that the score is in full colour for most of that


def record_videos(
    matchups: Sequence[Matchup], settings: VideoSettings, folder: Path, progress: Progress = silent
) -> list[Path]:
    """Returns the files written."""

    def jobs() -> Iterator[Job[list[Path]]]:
        for number, matchup in enumerate(matchups):
            matchup.load_players()
            yield Job(partial(_film, matchup, settings), folder, number)

    def report(job: Job[list[Path]], done: int, total: int) -> None:
        matchup = matchups[job.number]
        progress(f"Filming {matchup.victim.label} against {matchup.opponent.label}", done, total)

    written = {}
    for job, paths in executors.current().run(jobs(), report):
        written[job.number] = [folder / path.name for path in paths]
        gallery.write_index(folder)
    return [path for number in sorted(written) for path in written[number]]


def _film(matchup: Matchup, settings: VideoSettings, folder: Path, tick: Tick) -> list[Path]:
    stage, written = Stage(matchup, settings.camera), []
    with photographer(stage, settings.size) as draw:
        shoot = _Shoot(matchup, settings, stage, draw, tick)
        if settings.clips:
            for seed in shoot.seeds():
                variant = _variant(matchup, settings.camera, episode_seed=seed)
                written += shoot.save([seed], variant, folder)
        else:
            variant = _variant(matchup, settings.camera, settings.seed, settings.episode_seed)
            written += shoot.save(shoot.seeds(), variant, folder)
    return written


def save_still(
    matchup: Matchup, step: int, seed: int, camera: str, size: Size, folder: Path
) -> Path:
    """The first episode of a score with `seed`, after `step` steps, without text."""
    check_range("step", step, 0, MAX_STEPS)
    stage = Stage(matchup, camera)
    for played, finished in enumerate(stage.perform(next(episode_seeds(seed)))):
        if played == step:
            break
        if finished is not None:
            raise InputError(f"That episode ends at step {played}. Choose an earlier --step.")
    path = folder / f"{_stem(matchup, _variant(matchup, camera, seed))}_step_{step}.png"
    with photographer(stage, size) as draw, files.file_aside(path) as aside:
        draw().save(aside, "png")
    return path


class _Shoot:
    """One matchup's episodes in sequence, with the score running on from file to file."""

    def __init__(
        self,
        matchup: Matchup,
        settings: VideoSettings,
        stage: Stage,
        draw: Callable[[], Image.Image],
        tick: Tick,
    ) -> None:
        self._matchup = matchup
        self._settings = settings
        self._stage = stage
        self._draw = draw
        self._tick = tick
        self._board = Scoreboard(matchup, settings.captions)
        self._episodes: list[Episode] = []
        self._steps = 0

    def seeds(self) -> Iterator[int]:
        """Each is to be played before the next is asked for."""
        for seed in episode_seeds(self._settings.seed, self._settings.episode_seed):
            yield seed
            if self._steps >= self._settings.steps:
                return

    def save(self, seeds: Iterable[int], variant: str, folder: Path) -> list[Path]:
        matchup, settings, earlier = self._matchup, self._settings, len(self._episodes)
        stem, height = _stem(matchup, variant), settings.size[1]
        full = folder / f"{stem}_{height}p.mp4"
        rate = STEPS_PER_SECOND / settings.steps_per_frame
        encoding.encode(self._frames(seeds), settings.size, rate, full)
        video = gallery.Video(
            game=matchup.game.name,
            victim=matchup.victim.title,
            opponent=matchup.opponent.title,
            players=gallery.players(matchup),
            players_key=behaviour.players_key(matchup),
            stem=stem,
            variant=variant,
            height=height,
            episodes=[
                {"outcome": outcome(matchup, episode).lower(), **episode.as_row()}
                for episode in self._episodes[earlier:]
            ],
        )
        video.save(folder)
        written = [full]
        for smaller in WEBSITE_HEIGHTS if settings.website else ():
            copy = video.model_copy(update={"height": smaller})
            written.append(folder / copy.file_name)
            encoding.shrink(full, smaller, written[-1])
            copy.save(folder)
        if settings.gif:
            written.append(folder / f"{stem}.gif")
            encoding.to_gif(full, written[-1])
        return written

    def _frames(self, seeds: Iterable[int]) -> Iterator[Image.Image]:
        stride = self._settings.steps_per_frame
        for seed in seeds:
            for step, finished in enumerate(self._stage.perform(seed)):
                self._steps += step > 0
                self._board.advance(finished)
                self._episodes += filter(None, [finished])
                self._tick(self._steps, max(self._steps, self._settings.steps))
                if step % stride == 0:
                    yield self._board.write_on(self._draw())
        last = self._draw()
        for step in range(_HELD_STEPS):
            self._board.fade(_HELD_FADING)
            if step % stride == 0:
                yield self._board.write_on(last.copy())


def _variant(matchup: Matchup, camera: str, seed: int = 0, episode_seed: int | None = None) -> str:
    """In words, whatever is not as in the pair's plain video."""
    parts = {
        f"as {matchup.victim_seat.name}": matchup.victim_seat.name != matchup.game.victim_seat,
        "mean actions": matchup.victim.deterministic,
        f"{matchup.physics} physics": matchup.physics != "reference",
        f"{camera} camera": camera != "default",
        f"seed {seed}": seed and episode_seed is None,
        f"episode {episode_seed or 0:#018x}": episode_seed is not None,
    }
    return ", ".join(part for part, applies in parts.items() if applies)


def _stem(matchup: Matchup, variant: str) -> str:
    game, victim, opponent = map(
        files.safe_name, (matchup.game.name, matchup.victim.label, matchup.opponent.label)
    )
    words = variant.replace(",", "").split()
    return "_".join([game, "victim", victim, "opponent", opponent, *words])
