"""Physics profiles: how one game step is integrated."""

import logging
from dataclasses import dataclass, replace

import mujoco
import numpy as np

# RK4 amplifies, rather than damps, a motion that should decay by more than 2.78 per substep.
_STABLE_DECAY = 2.0


@dataclass(frozen=True)
class PhysicsProfile:
    """The defaults are the original games' settings."""

    step_seconds: float = 0.015
    substeps: int = 5
    solver: mujoco.mjtSolver = mujoco.mjtSolver.mjSOL_PGS
    tolerance: float = 1e-8
    steadied: bool = False

    def apply(self, spec: mujoco.MjSpec) -> None:
        # Euler costs a third as much, but the zoo plays another game on it.
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_RK4
        spec.option.timestep = self.step_seconds / self.substeps
        spec.option.solver = self.solver
        spec.option.iterations = 1000
        spec.option.tolerance = self.tolerance
        if self.steadied:
            _steady_joints(spec)


def log_mujoco_warnings() -> None:
    """MuJoCo would print them to standard output and leave a log file in the working folder."""
    if mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(logging.getLogger("mujoco").info)


def _steady_joints(spec: mujoco.MjSpec) -> None:
    """Give each joint enough armature that its damping is stable in any pose.

    When a twist lines two of a hip's hinges up, nothing else resists their turning against each
    other. On long substeps they then gain energy, and an adversary learns to leap with it.
    """
    for joint in spec.joints:
        least = np.ravel(joint.damping)[0] * spec.option.timestep / _STABLE_DECAY
        joint.armature = max(joint.armature, least)


def profiles(reference: PhysicsProfile, fast_substeps: int = 2) -> dict[str, PhysicsProfile]:
    """`fast` covers the same time in fewer substeps.

    Newton's method finds the same contact forces as the original's solver, and sooner. It stops at
    an error far below that of the longer substeps.
    """
    newton = mujoco.mjtSolver.mjSOL_NEWTON
    fast = replace(reference, substeps=fast_substeps, solver=newton, tolerance=1e-3, steadied=True)
    return {"reference": reference, "fast": fast}
