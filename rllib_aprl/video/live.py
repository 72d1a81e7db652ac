"""A match at the game's own pace: in MuJoCo's viewer, in a plain window, or on the terminal."""

import logging
import os
import threading
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import glfw
import mujoco
import mujoco.viewer

from rllib_aprl.errors import NoGraphicsError
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.video.captions import Scoreboard, framed
from rllib_aprl.video.film import caption
from rllib_aprl.video.replay import NOT_THE_SCORED, Cue, Moment
from rllib_aprl.video.settings import STEPS_PER_SECOND
from rllib_aprl.video.shows import SceneShow, Show, has_scene, open_show
from rllib_aprl.video.stage import Stage
from rllib_aprl.video.transcript import heading, movers, result, transcript

_PAUSE_SECONDS = 0.7  # between episodes
_CLOSING_SECONDS = 10
_WINDOW_SIZE = 800, 640
_NO_SCREEN = (
    "There is no screen{} to open a window on. Record the match with `rllib_aprl video` instead."
)

_logger = logging.getLogger(__name__)


def watch_match(matchup: Matchup, camera: str, cues: Iterable[Cue]) -> Iterator[str]:
    """Yields what there is to print, until the cues run out or the window is closed."""
    if has_scene(matchup.game):
        yield from _in_viewer(matchup, camera, cues)
        return
    with open_show(matchup, _WINDOW_SIZE) as show:
        if show.fault:
            _logger.warning("%s", show.fault)
        yield from (_in_window if show.medium == "pictures" else _as_text)(show, cues)


def _ending(matchup: Matchup, cue: Cue, moment: Moment) -> Iterator[str]:
    if episode := moment.finished:
        yield f"{episode.seed:#018x}  {result(matchup, episode)}"
        yield from [NOT_THE_SCORED] * cue.strayed(episode)
        time.sleep(_PAUSE_SECONDS)


class _Pace:
    def __init__(self, seconds: float) -> None:
        self._seconds, self._due = seconds, time.monotonic()

    def wait(self) -> None:
        self._due = max(self._due + self._seconds, time.monotonic())
        time.sleep(max(self._due - time.monotonic(), 0))


def _as_text(show: Show, cues: Iterable[Cue]) -> Iterator[str]:
    yield heading(show.matchup)
    pace = _Pace(1 / show.rate)
    for cue in cues:
        for _, lines in transcript(show, cue):
            yield lines
            pace.wait()


def _in_window(show: Show, cues: Iterable[Cue]) -> Iterator[str]:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    import pygame  # which prints a greeting otherwise

    try:
        pygame.display.init()
        unasked = "SDL_VIDEODRIVER" not in os.environ
        if unasked and pygame.display.get_driver() in ("dummy", "offscreen"):
            raise NoGraphicsError(_NO_SCREEN.format(""))
        window = pygame.display.set_mode(_WINDOW_SIZE)
    except pygame.error:
        raise NoGraphicsError(_NO_SCREEN.format("")) from None
    pygame.display.set_caption(show.matchup.game.name)
    board, names, pace = (
        Scoreboard(show.matchup, "full"),
        movers(show.matchup),
        _Pace(1 / show.rate),
    )
    try:
        for cue in cues:
            for moment in show.play(cue):
                if any(event.type == pygame.QUIT for event in pygame.event.get()):
                    return
                board.advance(moment.finished, STEPS_PER_SECOND / show.rate)
                words, top = caption(show, moment, names), board.height(_WINDOW_SIZE)
                frame = board.write_on(framed(show.picture(), _WINDOW_SIZE, words, top))
                window.blit(pygame.image.frombytes(frame.tobytes(), frame.size, "RGB"), (0, 0))
                pygame.display.flip()
                pace.wait()
                yield from _ending(show.matchup, cue, moment)
    finally:
        pygame.display.quit()


def _in_viewer(matchup: Matchup, camera: str, cues: Iterable[Cue]) -> Iterator[str]:
    stage, board = Stage(matchup, camera), Scoreboard(matchup, "full")
    show, pace = SceneShow(matchup, stage, None), _Pace(stage.step_seconds)
    with _window(stage) as viewer:
        for cue in cues:
            performance, moment = show.play(cue), Moment()
            while moment.finished is None:
                if not viewer.is_running():
                    return
                with viewer.lock():
                    moment = next(performance)
                board.advance(moment.finished)
                lines = board.lines()
                columns = (
                    "\n".join(lines.values()),
                    "\n".join(board.names.get(s, "") for s in lines),
                )
                viewer.set_texts((None, None, *columns))
                viewer.sync()
                pace.wait()
            yield from _ending(matchup, cue, moment)


@contextmanager
def _window(stage: Stage) -> Iterator[mujoco.viewer.Handle]:
    _check_screen()
    before = set(threading.enumerate())
    try:
        viewer = mujoco.viewer.launch_passive(
            stage.model, stage.data, show_left_ui=False, show_right_ui=False
        )
    except RuntimeError as error:
        raise NoGraphicsError(f"Cannot open a window: {error}") from error
    with viewer.lock():
        for setting in ("azimuth", "elevation", "distance", "lookat"):
            setattr(viewer.cam, setting, getattr(stage.camera, setting))
        stage.camera = viewer.cam  # from here on, the mouse moves it too
    try:
        yield viewer
    finally:
        viewer.close()
        # If Python exits while the viewer's thread is still drawing, the process crashes.
        for thread in set(threading.enumerate()) - before:
            thread.join(_CLOSING_SECONDS)


def _check_screen() -> None:
    """MuJoCo's viewer would end the whole process instead of raising an error."""
    with warnings.catch_warnings(action="ignore"):
        window = None
        if glfw.init():
            glfw.window_hint(glfw.VISIBLE, False)
            window = glfw.create_window(8, 8, "", None, None)
            glfw.default_window_hints()
    if not window:
        raise NoGraphicsError(_NO_SCREEN.format(" with OpenGL"))
    glfw.destroy_window(window)
