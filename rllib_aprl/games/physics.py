"""Physics profiles: how one game step is integrated."""

from dataclasses import dataclass, replace

import mujoco


@dataclass(frozen=True)
class Physics:
    step_seconds: float = 0.015
    substeps: int = 5
    solver: mujoco.mjtSolver = mujoco.mjtSolver.mjSOL_PGS
    iterations: int = 1000

    def apply(self, spec: mujoco.MjSpec) -> None:
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_RK4
        spec.option.timestep = self.step_seconds / self.substeps
        spec.option.solver = self.solver
        spec.option.iterations = self.iterations


def profiles(reference: Physics, fast_substeps: int = 2) -> dict[str, Physics]:
    return {"reference": reference, "fast": replace(reference, substeps=fast_substeps)}
