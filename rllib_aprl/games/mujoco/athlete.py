"""One player's body across a batch of simulations."""

import numpy as np
from mujoco.batch import Batch

from rllib_aprl.arrays import Floats

# What a body shows that is not part of a simulation's state.
DERIVED_FIELDS = ("subtree_com", "xmat", "qfrc_actuator", "cinert", "cvel", "cfrc_ext")


class Athlete:
    """Live views of the simulator's arrays, each with one row per game.

    `qpos`, `qvel` and `controls` can be written. The rest are as the last `mj_step` left them, with
    no forward pass after it, because that is what the zoo was trained on.
    """

    def __init__(self, simulations: Batch, seat: str) -> None:
        model = simulations.model
        torso = model.body(f"{seat}/torso").id
        bodies = self.bodies = _span(model.body_rootid == torso)
        dofs = _span(model.body_rootid[model.dof_bodyid] == torso)
        motors = _span(model.body_rootid[model.jnt_bodyid[model.actuator_trnid[:, 0]]] == torso)
        first = model.joint(f"{seat}/root").qposadr[0]
        # The root's quaternion has four entries for three degrees of freedom.
        positions = slice(first, first + dofs.stop - dofs.start + 1)

        self.default_qpos: Floats = model.qpos0[positions].copy()
        self.qpos: Floats = simulations.bind("qpos")[:, positions]
        self.qvel: Floats = simulations.bind("qvel")[:, dofs]
        self.controls: Floats = simulations.bind("ctrl")[:, motors]
        self.x, self.y, self.height = self.qpos[:, :3].T
        self.xy = self.qpos[:, :2]
        self.mass_centre_x: Floats = simulations.bind("subtree_com")[:, torso, 0]
        self.orientation: Floats = simulations.bind("xmat")[:, torso]
        self.motor_forces: Floats = simulations.bind("qfrc_actuator")[:, dofs]
        self.inertias = _per_body(simulations, "cinert", bodies)
        self.body_velocities = _per_body(simulations, "cvel", bodies)
        self.contact_forces = _per_body(simulations, "cfrc_ext", bodies)

    def clipped_contact_forces(self) -> Floats:
        return np.minimum(np.maximum(self.contact_forces, -1.0), 1.0)  # `clip` is slower

    def distance_from_centre(self) -> Floats:
        return np.hypot(self.x, self.y)

    def speed_along(self, direction: Floats) -> Floats:
        """Of the torso, in a horizontal direction of any length."""
        speed: Floats = np.vecdot(self.qvel[:, :2], direction) / (np.hypot(*direction.T) + 1e-6)
        return speed

    def tilt(self) -> Floats:
        """0 when it is upright, and 1 once it is on its side."""
        return np.minimum(1 - self.orientation[:, 8], 1.0)


def _span(members: np.ndarray) -> slice:
    indices = np.flatnonzero(members)
    return slice(indices[0], indices[-1] + 1)


def _per_body(simulations: Batch, field: str, bodies: slice) -> Floats:
    values = simulations.bind(field)
    width = values.shape[2]
    flat: Floats = values.reshape(len(values), -1)
    return flat[:, bodies.start * width : bodies.stop * width]
