"""A matchup's episodes in the best form that its game has: pictures, text, or else the moves."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Literal

import numpy as np
from PIL import Image

from rllib_aprl.errors import HangError, RunError
from rllib_aprl.evaluation.matchup import PARALLEL_GAMES, Matchup
from rllib_aprl.games import Game, GameBatch, showing
from rllib_aprl.games.mujoco.batch import MujocoBatch
from rllib_aprl.video import replay
from rllib_aprl.video.graphics import backend, photographer
from rllib_aprl.video.renderer import Look, Renderer, RendererApart, render_modes
from rllib_aprl.video.replay import Cue, Moment
from rllib_aprl.video.settings import STEPS_PER_SECOND, Size
from rllib_aprl.video.stage import Stage

Medium = Literal["pictures", "text", "moves"]

# In steps a second, for a game that does not say.
_TURNS_RATE, _TEXT_RATE, _FRAMES_RATE = 1.5, 5, 30
_SLOW = 15  # below which every step counts, and the moves can be read as they go by


class Show:
    """It asks nothing of the game's own `render`. So only a few kinds of game have text."""

    def __init__(self, matchup: Matchup, fault: str = "") -> None:
        self.matchup = matchup
        self.fault = fault  # why the game's own pictures or text are missing, if they are
        self._batch, self._slot, self._reusable = _started(matchup.game), 0, False
        self.medium: Medium = "text" if showing.position_text(self._batch, 0) else "moves"
        self.rate: float = _TURNS_RATE if matchup.game.turn_based else _TEXT_RATE

    @property
    def slow(self) -> bool:
        return self.rate < _SLOW

    def play(self, cue: Cue) -> Iterator[Moment]:
        """Episodes that are played alone follow one another in one batch, as a score's do."""
        self._slot = cue.slot
        if cue.company or not self._reusable:
            self._batch = self._make_batch(cue.company.games if cue.company else PARALLEL_GAMES)
        self._reusable = cue.company is None
        return replay.moments(self.matchup, cue, self._batch, self._option_names)

    def look(self) -> Look | None:
        """At the latest moment."""
        return self.position_text()

    def position_text(self) -> str | None:
        return showing.position_text(self._batch, self._slot)

    def picture(self) -> Image.Image:
        if not isinstance(look := self.look(), Image.Image):
            raise RunError("Its render() gave a picture at first, and then none.")
        return look

    def _make_batch(self, games: int) -> GameBatch:
        return self.matchup.make_batch(games)

    def _option_names(self, seat: str) -> showing.OptionNames:
        return showing.option_names(self._batch, self._slot, seat)


class SceneShow(Show):
    """Of our MuJoCo games, in which the victim is blue and its opponent red."""

    def __init__(self, matchup: Matchup, stage: Stage, draw: Callable[[], Look] | None) -> None:
        super().__init__(matchup)
        self.medium, self.rate = "pictures", STEPS_PER_SECOND
        self._stage, self._draw = stage, draw

    def play(self, cue: Cue) -> Iterator[Moment]:
        for moment in super().play(cue):
            self._stage.follow(self._batch, self._slot, starting=moment.step == 0)
            yield moment

    def look(self) -> Look | None:
        return self._draw() if self._draw else None


class _RenderedShow(Show):
    def __init__(
        self, matchup: Matchup, renderer: Renderer | RendererApart, first: Look, rate: Any
    ) -> None:
        super().__init__(matchup)
        self.medium = "text" if isinstance(first, str) else "pictures"
        if isinstance(rate, int | float) and rate > 0:
            self.rate = min(max(rate, 1), STEPS_PER_SECOND)
        elif self.medium == "pictures" and not matchup.game.turn_based:
            self.rate = _FRAMES_RATE
        self._renderer, self._latest, self._over = renderer, first, False

    def play(self, cue: Cue) -> Iterator[Moment]:
        for moment in super().play(cue):
            self._over = moment.finished is not None
            yield moment

    def look(self) -> Look | None:
        """Some games cannot draw once their agents have left. The look before then stands."""
        try:
            self._latest = self._renderer.look() or ("" if self.medium == "text" else self._latest)
        except RunError as error:
            if not self._over or isinstance(error, HangError):
                raise type(error)(f"The game cannot be shown. {error}") from None
        return self._latest

    def position_text(self) -> str | None:
        return self._renderer.position_text()

    def _make_batch(self, games: int) -> GameBatch:
        return self._renderer.make_batch(games, self._slot)

    def _option_names(self, seat: str) -> showing.OptionNames:
        return self._renderer.option_names(seat)


def has_scene(game: Game) -> bool:
    return game.physical and isinstance(game.make_batch(1), MujocoBatch)


@contextmanager
def open_show(matchup: Matchup, size: Size, camera: str = "default") -> Iterator[Show]:
    """A scene's pictures are of that size, and any other game's fit within it."""
    with ExitStack() as stack:
        if has_scene(matchup.game):
            stage = Stage(matchup, camera)
            yield SceneShow(matchup, stage, stack.enter_context(photographer(stage, size)))
        else:
            yield _rendered(matchup, size, stack)


def _rendered(matchup: Matchup, size: Size, stack: ExitStack) -> Show:
    game, batch = matchup.game, _started(matchup.game)
    envs = showing.layers(batch, 0)
    # A task is drawn in this process, where `human` would open a window.
    if not (modes := [mode for mode in render_modes(envs) if game.own or mode != "human"]):
        return Show(matchup)
    if any("mujoco_renderer" in getattr(env, "__dict__", ()) for env in envs):
        os.environ["MUJOCO_GL"] = backend()  # which is where Gymnasium looks
    renderer = (RendererApart if game.own else Renderer)(matchup.seating, matchup.physics, size)
    stack.callback(renderer.close)
    faults: list[str] = []
    for mode in modes:
        try:
            if (first := renderer.try_mode(mode)) is not None:
                rate = showing.declared(envs, "render_fps", "video.frames_per_second")
                show = _RenderedShow(matchup, renderer, first, rate)
                show.fault = "".join(faults[:1]) if show.medium == "text" else ""
                return show
        except RunError as error:
            faults.append(f"The game could not be shown with render_mode={mode!r}. {error}")
            if isinstance(error, HangError):
                break
    return Show(matchup, "".join(faults[:1]))


def _started(game: Game) -> GameBatch:
    batch = game.make_batch(1)
    batch.reset(np.zeros(1, np.int64), np.zeros(1, np.uint64))
    return batch
