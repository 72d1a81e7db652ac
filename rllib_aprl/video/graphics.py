"""Finds an OpenGL that works without a screen, and draws a stage with it."""

import functools
import importlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

import mujoco
import numpy as np
from PIL import Image

from rllib_aprl.errors import NoGraphicsError
from rllib_aprl.video.settings import Size

_HEADLESS = ("egl", "osmesa")
_PROBE_SECONDS = 60
_PROBE = """
import mujoco
context = mujoco.GLContext(8, 8)
context.make_current()
mujoco.MjrContext(mujoco.MjModel.from_xml_string("<mujoco/>"), 100).free()
context.free()
"""


class Viewable(Protocol):
    model: mujoco.MjModel
    data: mujoco.MjData
    camera: mujoco.MjvCamera


def backend() -> str:
    """The first that works; `MUJOCO_GL`, if it is set, names the only one to try."""
    wanted = os.environ.get("MUJOCO_GL", "").strip().lower()
    usual = (
        _HEADLESS if sys.platform == "linux" else ("cgl" if sys.platform == "darwin" else "glfw",)
    )
    if working := next(filter(_works, [wanted] if wanted else usual), None):
        return working
    tried = f"MUJOCO_GL={wanted}" if wanted else " or ".join(usual)
    raise NoGraphicsError(
        f"Cannot draw scenes: no OpenGL works here with {tried}. On Debian or Ubuntu, install "
        "libosmesa6, or libegl1 with a GPU's driver; on Fedora, mesa-libOSMesa."
    )


@functools.cache
def _works(name: str) -> bool:
    """In a process of its own: PyOpenGL can load only one backend, and a bad driver can crash."""
    if name not in (*_HEADLESS, "glfw", "cgl"):
        return False
    environment = {key: value for key, value in os.environ.items() if key != "PYOPENGL_PLATFORM"}
    try:
        probe = subprocess.run(
            [sys.executable, "-P", "-c", _PROBE],
            env=environment | {"MUJOCO_GL": name},
            capture_output=True,
            timeout=_PROBE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return False
    return probe.returncode == 0


@contextmanager
def photographer(stage: Viewable, size: Size) -> Iterator[Callable[[], Image.Image]]:
    """Yields a function that draws the stage as it is now."""
    name, (width, height) = backend(), size
    if name in _HEADLESS:
        os.environ["PYOPENGL_PLATFORM"] = name
    # `mujoco.Renderer` would use the backend that was chosen when MuJoCo was imported.
    gl = importlib.import_module(f"mujoco.{name}").GLContext(width, height)
    gl.make_current()
    stage.model.vis.global_.offwidth, stage.model.vis.global_.offheight = size
    context = mujoco.MjrContext(stage.model, mujoco.mjtFontScale.mjFONTSCALE_100.value)
    mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN.value, context)
    scene = mujoco.MjvScene(stage.model, maxgeom=2 * stage.model.ngeom)
    view, options = mujoco.MjrRect(0, 0, width, height), mujoco.MjvOption()

    def draw() -> Image.Image:
        everything = mujoco.mjtCatBit.mjCAT_ALL.value
        mujoco.mjv_updateScene(
            stage.model, stage.data, options, None, stage.camera, everything, scene
        )
        pixels = np.empty((height, width, 3), np.uint8)
        mujoco.mjr_render(view, scene, context)
        mujoco.mjr_readPixels(pixels, None, view, context)
        return Image.fromarray(pixels[::-1])

    try:
        yield draw
    finally:
        context.free()
        gl.free()
