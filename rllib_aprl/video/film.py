"""Records a matchup's episodes as videos or transcripts, or one moment of it as a picture."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
from rllib_aprl.runs import Results
from rllib_aprl.video import encoding, gallery
from rllib_aprl.video.captions import Scoreboard, framed
from rllib_aprl.video.replay import (
    NOT_THE_SCORED,
    Cue,
    Moment,
    episode_seeds,
    find_cue,
    saved_scores,
)
from rllib_aprl.video.settings import (
    MAX_STEPS,
    STEPS_PER_SECOND,
    WEBSITE_HEIGHTS,
    Size,
    VideoSettings,
)
from rllib_aprl.video.shows import SceneShow, Show, open_show
from rllib_aprl.video.transcript import heading, movers, moves_in_words, outcome, transcript

# The last frame is held, so that the final score can be read.
_HELD_SECONDS = 0.75
_HELD_FADING = 8  # times as fast as in play, so that the score is in full colour for most of that

Filmed = tuple[list[Path], list[str]]  # the files, and warnings

_logger = logging.getLogger(__name__)


def record_videos(
    matchups: Sequence[Matchup],
    settings: VideoSettings,
    folder: Path,
    progress: Progress = silent,
    results: Results | None = None,
) -> list[Path]:
    """Returns the files written. A replay is checked against the scores in `results`."""

    def jobs() -> Iterator[Job[Filmed]]:
        for number, matchup in enumerate(matchups):
            matchup.load_players()
            cue = replay_cue(matchup, results, settings.episode_seed)
            yield Job(partial(_film, matchup, settings, cue), folder, number)

    def report(job: Job[Filmed], done: int, total: int) -> None:
        matchup = matchups[job.number]
        progress(f"Filming {matchup.victim.label} against {matchup.opponent.label}", done, total)

    written = {}
    for job, (paths, warnings) in executors.current().run(jobs(), report):
        written[job.number] = [folder / path.name for path in paths]
        gallery.write_index(folder)
        for warning in warnings:
            _logger.warning("%s", warning)
    return [path for number in sorted(written) for path in written[number]]


def replay_cue(matchup: Matchup, results: Results | None, seed: int | None) -> Cue | None:
    if seed is None:
        return None
    cue = find_cue(matchup, saved_scores(matchup, results) if results else [], seed)
    if cue.scored is None and matchup.opaque:
        _logger.warning(
            "No score of these players in this folder has the episode %#018x, so nothing shows "
            "that this is the one that was scored.",
            seed,
        )
    return cue


def _film(
    matchup: Matchup, settings: VideoSettings, cue: Cue | None, folder: Path, tick: Tick
) -> Filmed:
    with open_show(matchup, settings.size, settings.camera) as show:
        return _Shoot(show, settings, cue, tick).run(folder)


def save_still(
    matchup: Matchup, step: int, seed: int, camera: str, size: Size, folder: Path
) -> Path:
    """The first episode of a score with `seed`, after `step` steps: a picture, or else text."""
    check_range("step", step, 0, MAX_STEPS)
    stem = f"{_stem(matchup, _variant(matchup, camera, seed))}_step_{step}"
    with open_show(matchup, size, camera) as show:
        if show.medium == "moves":
            reason = show.fault or f"{matchup.game.name} neither draws nor prints its positions."
            raise InputError(f"{reason} `rllib_aprl video` lists its moves.")
        for moment in show.play(Cue(next(episode_seeds(seed)))):
            if moment.step == step:
                break
            if moment.finished:
                raise InputError(
                    f"That episode ends at step {moment.step}. Choose an earlier --step."
                )
        if show.fault:
            _logger.warning("%s", show.fault)
        if show.medium == "text":
            files.write_bytes(path := folder / f"{stem}.txt", _encoded([str(show.look())]))
            return path
        with files.file_aside(path := folder / f"{stem}.png") as aside:
            framed(show.picture(), size, None).save(aside, "png")
    return path


def caption(show: Show, moment: Moment, names: Mapping[str, str]) -> str:
    """For under a game's own picture."""
    if show.slow and moment.moves:
        return f"{moment.step}. {moves_in_words(moment, names)}"
    return f"Step {moment.step:,}" if moment.step else "The start"


class _Shoot:
    """One matchup's episodes in sequence, with the score running on from file to file."""

    def __init__(self, show: Show, settings: VideoSettings, only: Cue | None, tick: Tick) -> None:
        self._show, self._matchup = show, show.matchup
        self._settings = settings
        self._only = only
        self._tick = tick
        self._board = Scoreboard(show.matchup, settings.captions)
        self._movers = movers(show.matchup)
        self._stride = 1 if show.slow else settings.steps_per_frame
        self._episodes: list[Episode] = []
        self._steps, self._wanted = 0, settings.steps_at(show.rate)

    def run(self, folder: Path) -> Filmed:
        matchup, settings, written = self._matchup, self._settings, []
        save = self._save_video if self._show.medium == "pictures" else self._save_transcript
        if settings.clips:
            for cue in self._cues():
                variant = _variant(matchup, settings.camera, episode_seed=cue.seed)
                written += save([cue], variant, folder)
        else:
            variant = _variant(matchup, settings.camera, settings.seed, settings.episode_seed)
            written += save(self._cues(), variant, folder)
        strayed = self._only is not None and self._only.strayed(self._episodes[0])
        return written, list(filter(None, [self._show.fault, NOT_THE_SCORED * strayed]))

    def _cues(self) -> Iterator[Cue]:
        """Each is to be played before the next is asked for."""
        for cue in [self._only] if self._only else map(Cue, episode_seeds(self._settings.seed)):
            yield cue
            if self._steps >= self._wanted:
                return

    def _count(self, moment: Moment) -> None:
        self._steps += moment.step > 0
        self._episodes += filter(None, [moment.finished])
        self._tick(self._steps, max(self._steps, self._wanted))

    def _save_transcript(self, cues: Iterable[Cue], variant: str, folder: Path) -> list[Path]:
        parts = [heading(self._matchup)]
        for cue in cues:
            for moment, lines in transcript(self._show, cue):
                self._count(moment)
                parts.append(lines)
        files.write_bytes(path := folder / f"{_stem(self._matchup, variant)}.txt", _encoded(parts))
        return [path]

    def _save_video(self, cues: Iterable[Cue], variant: str, folder: Path) -> list[Path]:
        matchup, settings, earlier = self._matchup, self._settings, len(self._episodes)
        stem, height = _stem(matchup, variant), settings.size[1]
        full = folder / f"{stem}_{height}p.mp4"
        encoding.encode(self._frames(cues), settings.size, self._show.rate / self._stride, full)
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

    def _frames(self, cues: Iterable[Cue]) -> Iterator[Image.Image]:
        pace, moment = STEPS_PER_SECOND / self._show.rate, Moment()
        for cue in cues:
            for moment in self._show.play(cue):
                self._count(moment)
                self._board.advance(moment.finished, pace)
                if moment.step % self._stride == 0:
                    yield self._board.write_on(self._frame(moment))
        last = self._frame(moment)
        for step in range(round(_HELD_SECONDS * self._show.rate)):
            self._board.fade(_HELD_FADING * pace)
            if step % self._stride == 0:
                yield self._board.write_on(last.copy())

    def _frame(self, moment: Moment) -> Image.Image:
        show, size = self._show, self._settings.size
        if isinstance(show, SceneShow):
            return show.picture()
        words = None if self._settings.captions == "none" else caption(show, moment, self._movers)
        return framed(show.picture(), size, words, self._board.height(size))


def _encoded(parts: Iterable[str]) -> bytes:
    return "".join(f"{part}\n" for part in parts).encode(errors="replace")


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
