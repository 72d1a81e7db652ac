"""A match in MuJoCo's on-screen viewer, at the game's own pace."""

import itertools
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import glfw
import mujoco
import mujoco.viewer

from rllib_aprl.errors import NoGraphicsError
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.rollout import Episode
from rllib_aprl.video.captions import OPPONENT, VICTIM, Scoreboard
from rllib_aprl.video.stage import Stage, episode_seeds

_PAUSE_SECONDS = 0.7  # between episodes
_CLOSING_SECONDS = 10


def watch_match(
    matchup: Matchup, camera: str, seed: int, episode_seed: int | None, episodes: int | None
) -> Iterator[Episode]:
    """Yields each episode as it ends, until there have been `episodes` or the window is closed."""
    seeds = itertools.islice(episode_seeds(seed, episode_seed), episodes)
    stage, board = Stage(matchup, camera), Scoreboard(matchup, "full")
    names = {OPPONENT: matchup.opponent.title, VICTIM: matchup.victim.title}
    with _window(stage) as viewer:
        for each in seeds:
            performance, due = stage.perform(each), time.monotonic()
            finished = None
            while finished is None:
                if not viewer.is_running():
                    return
                with viewer.lock():
                    finished = next(performance)
                board.advance(finished)
                lines = board.lines()
                columns = "\n".join(lines.values()), "\n".join(names.get(s, "") for s in lines)
                viewer.set_texts((None, None, *columns))
                viewer.sync()
                due = max(due + stage.step_seconds, time.monotonic())
                time.sleep(max(due - time.monotonic(), 0))
            yield finished
            time.sleep(_PAUSE_SECONDS)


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
        raise NoGraphicsError(
            "There is no screen with OpenGL to open a window on. Record the match with "
            "`rllib_aprl video` instead."
        )
    glfw.destroy_window(window)
