"""Asks someone else's environment to draw or print itself.

A user's game does so in a process of its own, which runs this file. A `render` that is seldom
called may hang, crash, open a window or wait for a key, and none of that may cost a result.
"""

import inspect
import io
import os
import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any

import cloudpickle
import numpy as np
from PIL import Image, ImageOps

from rllib_aprl.arrays import Bools, Floats, Ints, Seeds
from rllib_aprl.errors import AprlError, HangError, RunError
from rllib_aprl.games import Game, GameBatch, Seating, Step, showing
from rllib_aprl.games.base import Disguise
from rllib_aprl.games.own.guard import EnvContractError, Guard
from rllib_aprl.games.own.watch import Hung
from rllib_aprl.games.own.watchdog import ERROR, LIMIT_VARIABLE

CALL_SECONDS = 20  # unless the user has set a limit
MAX_LETTERS = 20_000  # of one position

Look = Image.Image | str

_MODES = ("rgb_array", "ansi", "text", "human")
# Their `render` does nothing, or only passes the call on, which RLlib's gets wrong.
_WRAPPERS = ("pettingzoo.utils.", "ray.", "gymnasium.core", "gymnasium.wrappers.", "supersuit.")
_HEADLESS = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy", "MPLBACKEND": "Agg"}
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")


def render_modes(envs: Sequence[Any]) -> list[str]:
    """Those that are worth a try, the best first. `envs` are an environment's layers."""
    if _drawing_layer(envs) is None:
        return []
    listed = showing.declared(envs, "render_modes", "render.modes") or ()
    return [mode for mode in _MODES if mode in listed] or list(_MODES)


def _drawing_layer(envs: Sequence[Any]) -> Any | None:
    for env in envs:
        render = getattr(type(env), "render", None)
        if callable(render) and not str(getattr(render, "__module__", "")).startswith(_WRAPPERS):
            return env
    return None


class Renderer:
    """Hands out batches of a game, and looks at one slot of the latest."""

    def __init__(self, seating: Seating, physics: str, size: tuple[int, int]) -> None:
        self._seating, self._physics, self._size = seating, physics, size
        self._guard = Guard()  # so that drawing takes none of the game's random numbers
        self._mode, self._slot = "", 0
        # All are kept to the end, since closing an environment may close all of pygame.
        self._made: list[tuple[GameBatch, int]] = []

    def try_mode(self, mode: str) -> Look | None:
        """The start of an episode. Later batches keep the mode."""
        self._mode = mode
        self.make_batch(1, 0).reset(np.zeros(1, np.int64), np.zeros(1, np.uint64))
        return self.look()

    def make_batch(self, games: int, slot: int) -> GameBatch:
        self.batch, self._slot = self._seating.make_batch(games, self._physics), slot
        self._made.append((self.batch, slot))
        if self._seating.game.own:
            with self._guarded("The game"):
                showing.make_rendering(self.batch, slot, self._mode)
        return self.batch

    def option_names(self, seat: str) -> showing.OptionNames:
        return showing.option_names(self.batch, self._slot, seat)

    def position_text(self) -> str | None:
        return showing.position_text(self.batch, self._slot)

    def look(self) -> Look | None:
        envs, printed = showing.layers(self.batch, self._slot), io.StringIO()
        env: Any = _drawing_layer(envs)
        showing.set_render_mode(envs, self._mode)
        try:
            with self._guarded("Its render()"), redirect_stdout(printed):
                takes_mode = "mode" in inspect.signature(env.render).parameters  # as in old Gym
                drawn = env.render(mode=self._mode) if takes_mode else env.render()
                return self._read(drawn, printed.getvalue())
        finally:
            if not self._seating.game.own:  # the lander would add exhaust, and play differently
                showing.set_render_mode(envs, None)

    def close(self) -> None:
        for batch, slot in self._made:
            showing.layers(batch, slot)[0].close()

    @contextmanager
    def _guarded(self, who: str) -> Iterator[None]:
        try:
            with self._guard(who):
                yield
        except EnvContractError as error:
            failure = HangError if isinstance(error.__cause__, Hung) else RunError
            raise failure(f"{who} {error}.") from None

    def _read(self, drawn: Any, printed: str) -> Look | None:
        drawn = drawn.getvalue() if isinstance(drawn, io.StringIO) else drawn
        if drawn is None or isinstance(drawn, bool):
            drawn = _pygame_window() if self._mode == "human" else None
            drawn = printed if drawn is None else drawn
        if isinstance(drawn, str):
            return _ESCAPES.sub("", drawn[:MAX_LETTERS]).strip("\n").rstrip() or None
        picture = drawn if isinstance(drawn, Image.Image) else _picture(np.asarray(drawn))
        blocky = 2 * picture.width <= self._size[0] and 2 * picture.height <= self._size[1]
        method = Image.Resampling.NEAREST if blocky else Image.Resampling.BILINEAR
        return ImageOps.contain(picture.convert("RGB"), self._size, method)


def _pygame_window() -> Any | None:
    if (pygame := sys.modules.get("pygame")) and (window := pygame.display.get_surface()):
        return pygame.surfarray.array3d(window).swapaxes(0, 1)
    return None


def _picture(pixels: Any) -> Image.Image:
    if pixels.ndim == 3 and pixels.shape[0] in (1, 3, 4) and pixels.shape[2] not in (1, 3, 4):
        pixels = np.moveaxis(pixels, 0, 2)
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    is_picture = pixels.ndim >= 2 and pixels.shape[2:] in ((), (3,), (4,)) and pixels.size
    if not is_picture or pixels.dtype.kind not in "biuf":
        raise EnvContractError(
            f"returned neither a picture nor text, but {pixels.dtype} of shape {pixels.shape}"
        )
    if pixels.dtype.kind in "bf" and pixels.max() <= 1:
        pixels = 255 * pixels
    return Image.fromarray(np.nan_to_num(pixels).clip(0, 255).astype(np.uint8))


class RendererApart:
    """A `Renderer` in another process, whose own watchdog ends it if a call hangs."""

    def __init__(self, seating: Seating, physics: str, size: tuple[int, int]) -> None:
        self._game, self._log = seating.game, tempfile.TemporaryFile()  # noqa: SIM115
        limit = os.environ.get(LIMIT_VARIABLE, "").strip() or str(CALL_SECONDS)
        settings = {LIMIT_VARIABLE: limit, "PYTHONPATH": os.pathsep.join(sys.path)}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | _HEADLESS | settings,
            start_new_session=True,  # Ctrl-C is for the command, which then closes this
        )
        self._arguments: tuple[Any, ...] | None = seating, physics, size

    def try_mode(self, mode: str) -> Look | None:
        if (arguments := self._arguments) is not None:
            self._arguments = None
            self.call("start", *arguments)
        return self.call("try_mode", mode)

    def make_batch(self, games: int, slot: int) -> GameBatch:
        self.call("make_batch", games, slot)
        return _BatchApart(self._game, games, self)

    def option_names(self, seat: str) -> showing.OptionNames:
        return dict(self.call("option_names", seat))

    def position_text(self) -> str | None:
        return self.call("position_text")

    def look(self) -> Look | None:
        return self.call("look")

    def call(self, name: str, *arguments: Any) -> Any:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests is not None
        assert answers is not None
        try:
            cloudpickle.dump((name, arguments), requests)
            requests.flush()
            answer = pickle.load(answers)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise HangError(self._last_words()) from None
        if isinstance(answer, AprlError):
            raise answer
        return answer

    def close(self) -> None:
        self._process.kill()
        with suppress(OSError), self._log, self._process:
            pass

    def _last_words(self) -> str:
        status = self._process.wait()
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - 10_000, 0))
        said = self._log.read().decode(errors="replace")
        if found := re.findall("Fatal Python error.*", said) or re.findall(f"{ERROR}(.*)", said):
            return f"The process that draws it ended. {found[-1].rstrip('.')}."
        last = "".join(said.strip().splitlines()[-1:])
        return f"The process that draws it ended with status {status}. {last}".strip()


class _BatchApart(GameBatch):
    def __init__(self, game: Game, size: int, renderer: RendererApart) -> None:
        super().__init__(game, size)
        self._call = renderer.call

    def reset(self, slots: Ints, seeds: Seeds) -> None:
        self._call("reset", slots, seeds)

    def observe(self, seat: str) -> Floats:
        return np.asarray(self._call("observe", seat))

    def observe_disguised(self, seat: str, disguise: Disguise) -> Floats:
        return np.asarray(self._call("observe_disguised", seat, disguise))

    def step(self, actions: Mapping[str, Floats], playing: Bools | None = None) -> Step:
        step: Step = self._call("step", actions, playing)
        return step

    def to_act(self, seat: str) -> Bools:
        return np.asarray(self._call("to_act", seat))

    def legal(self, seat: str) -> Bools | None:
        has_any = self.game.seat(seat).has_legal_moves
        return np.asarray(self._call("legal", seat)) if has_any else None


def _serve() -> None:
    """The game can neither read the requests nor write among the answers."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    renderer = Renderer(*pickle.load(requests)[1])
    answer: Any = None
    while True:
        pickle.dump(None if isinstance(answer, GameBatch) else answer, answers)
        answers.flush()
        name, arguments = pickle.load(requests)
        try:
            answer = getattr(renderer if hasattr(renderer, name) else renderer.batch, name)(
                *arguments
            )
        except AprlError as error:
            answer = error


if __name__ == "__main__":
    with suppress(EOFError):
        _serve()
