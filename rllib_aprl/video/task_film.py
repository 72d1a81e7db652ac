"""A video of one of Gymnasium's MuJoCo tasks, from the poses that it went through."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mujoco
from PIL import Image

from rllib_aprl.arrays import Floats
from rllib_aprl.venue import Tick
from rllib_aprl.video import encoding
from rllib_aprl.video.graphics import photographer
from rllib_aprl.video.settings import SIZES

_FRAMES_PER_SECOND = 25  # or as near as whole steps allow


class _TaskStage:
    """Seen as Gymnasium shows it."""

    def __init__(self, env: Any) -> None:
        self.model, self.data, self.camera = env.model, env.data, mujoco.MjvCamera()
        mujoco.mjv_defaultFreeCamera(self.model, self.camera)
        renderer = env.mujoco_renderer
        for name, value in (renderer.default_cam_config or {}).items():
            setattr(self.camera, name, value)
        if renderer.camera_id >= 0:
            self.camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
            self.camera.fixedcamid = renderer.camera_id


def film_poses(env: Any, poses: Floats, path: Path, tick: Tick) -> None:
    """`poses` has a row of `qpos` for each step. The video plays in real time."""
    stage, size = _TaskStage(env), SIZES["small"]
    stride = max(round(1 / (_FRAMES_PER_SECOND * env.dt)), 1)
    with photographer(stage, size) as draw:

        def frames() -> Iterator[Image.Image]:
            for step in range(0, len(poses), stride):
                stage.data.qpos[:] = poses[step]
                mujoco.mj_fwdKinematics(stage.model, stage.data)
                tick(step + 1, len(poses))
                yield draw()

        encoding.encode(frames(), size, 1 / (stride * env.dt), path)
