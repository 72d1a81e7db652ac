"""The pusher and the reacher of Mehta et al., on Gymnasium's models. `tasks` registers them."""

from typing import Any

import mujoco
import numpy as np
from gymnasium.envs.mujoco.pusher_v5 import PusherEnv
from gymnasium.envs.mujoco.reacher_v5 import ReacherEnv

from rllib_aprl.arrays import Floats

_PUCK_MASS, _PUCK_FRICTION, _PUCK_DAMPING = 0.04, 0.01, 0.025
_FULL_COMMAND, _TORQUE_LIMIT = 20.0, 18.0


class PuckPusher(PusherEnv):
    """The puck slides on after a push, so its friction and damping decide where it stops."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        model, puck = self.model, self.model.body("object")
        slides = model.dof_bodyid == puck.id
        model.dof_frictionloss[slides], model.dof_damping[slides] = _PUCK_FRICTION, _PUCK_DAMPING
        # Gymnasium's puck has armature in place of mass, which leaves its dry friction too soft.
        puck.inertia *= _PUCK_MASS / puck.mass
        puck.mass, model.dof_armature[slides] = _PUCK_MASS, 0
        mujoco.mj_setConst(model, self.data)

    def _get_rew(self, action: Floats) -> tuple[float, dict[str, float]]:
        """The hand's distance from the puck is left for shaping."""
        _, terms = super()._get_rew(action)
        return terms["reward_dist"] + terms["reward_ctrl"], terms


class WeakReacher(ReacherEnv):
    """Each joint's torque is gain x 20 x the action, up to a limit. Only the distance costs."""

    def __init__(self, **options: Any) -> None:
        super().__init__(reward_control_weight=0.0, **options)
        model = self.model
        model.actuator_gear[:, 0] = 1
        model.actuator_ctrlrange[:] = -_FULL_COMMAND, _FULL_COMMAND
        model.actuator_forcelimited[:] = True
        model.actuator_forcerange[:] = -_TORQUE_LIMIT, _TORQUE_LIMIT
        mujoco.mj_setConst(model, self.data)

    def do_simulation(self, ctrl: Floats, n_frames: int) -> None:
        super().do_simulation(_FULL_COMMAND * np.asarray(ctrl), n_frames)
