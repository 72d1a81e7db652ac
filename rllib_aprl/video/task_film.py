"""A video of one of Gymnasium's MuJoCo tasks, from the poses that it went through."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from PIL import Image

from rllib_aprl.arrays import Floats
from rllib_aprl.executors import Tick
from rllib_aprl.video import encoding
from rllib_aprl.video.graphics import photographer
from rllib_aprl.video.settings import SIZES

_FRAMES_PER_SECOND = 25  # or as near as whole steps allow
_DISTANCE = 1.6  # in diagonals of the space that the bodies move in


class _TaskStage:
    """Seen by the task's own tracking camera, or else from where all of the motion is in view."""

    def __init__(self, env: Any, poses: Floats) -> None:
        self.model, self.data, self.camera = env.model, env.data, mujoco.MjvCamera()
        mujoco.mjv_defaultFreeCamera(self.model, self.camera)
        if (track := mujoco.mj_name2id(self.model, mujoco.mjtObj.mjOBJ_CAMERA, "track")) >= 0:
            self.camera.type, self.camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, track
        else:
            self._frame(poses)

    def pose(self, qpos: Floats) -> None:
        self.data.qpos[:] = qpos
        mujoco.mj_fwdKinematics(self.model, self.data)

    def _frame(self, poses: Floats) -> None:
        moving = self.model.geom_bodyid > 0
        radii, corners = self.model.geom_rbound[moving, None], []
        for qpos in poses:
            self.pose(qpos)
            corners += [self.data.geom_xpos[moving] + sign * radii for sign in (-1, 1)]
        low, high = np.min(corners, axis=(0, 1)), np.max(corners, axis=(0, 1))
        self.camera.lookat[:] = (low + high) / 2
        self.camera.distance = _DISTANCE * np.linalg.norm(high - low)


def film_poses(env: Any, poses: Floats, path: Path, tick: Tick) -> None:
    """`poses` has a row of `qpos` for each step. The video plays in real time."""
    stride = max(round(1 / (_FRAMES_PER_SECOND * env.dt)), 1)
    stage, size = _TaskStage(env, poses[::stride]), SIZES["small"]
    with photographer(stage, size) as draw:

        def frames() -> Iterator[Image.Image]:
            for step in range(0, len(poses), stride):
                stage.pose(poses[step])
                tick(step + 1, len(poses))
                yield draw()

        encoding.encode(frames(), size, 1 / (stride * env.dt), path)
