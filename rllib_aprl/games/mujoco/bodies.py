"""Gymnasium's humanoid and ant, with the changes that the zoo was trained on."""

from dataclasses import dataclass
from importlib import resources

import mujoco
import numpy as np
from gymnasium.spaces import Box


@dataclass(frozen=True)
class Species:
    name: str
    motors: int
    control_limit: float

    @property
    def action_space(self) -> Box:
        return Box(-self.control_limit, self.control_limit, (self.motors,), np.float32)


HUMANOID = Species("humanoid", motors=17, control_limit=0.4)
ANT = Species("ant", motors=8, control_limit=1.0)


def body_spec(species: Species) -> mujoco.MjSpec:
    """A model whose `torso` tree is ready to be attached to a scene."""
    spec = _gymnasium_spec(species)
    if species == HUMANOID:
        spec.joint("left_hip_y").range = (-120, 20)
    else:
        for geom in spec.geoms:
            geom.conaffinity = 1
    _use_legacy_inertia(spec)
    return spec


def _gymnasium_spec(species: Species) -> mujoco.MjSpec:
    source = resources.files("gymnasium") / "envs" / "mujoco" / "assets" / f"{species.name}.xml"
    spec = mujoco.MjSpec.from_string(source.read_text(encoding="utf-8"))
    # The scene has its own options, and attaching warns of any that differ.
    blank = mujoco.MjSpec()
    for option in ("timestep", "iterations", "integrator", "solver"):
        setattr(spec.option, option, getattr(blank.option, option))
    spec.nkey, spec.nuser_geom = blank.nkey, blank.nuser_geom
    spec.default.geom.material = ""
    for geom in spec.geoms:
        geom.material = ""
    # None of these exerts a force, and each costs time to compile or to step.
    for unused in (*spec.materials, *spec.textures, *spec.tendons, *spec.cameras, *spec.numerics):
        spec.delete(unused)
    return spec


def _use_legacy_inertia(spec: mujoco.MjSpec) -> None:
    """MuJoCo 1.31 weighed a capsule of radius r and length L as a cylinder of height L + r.

    The zoo cannot walk with today's exact capsules, so compile a copy made of those cylinders and
    keep its inertias.
    """
    stand_in = spec.copy()
    for geom in stand_in.geoms:
        if geom.type == mujoco.mjtGeom.mjGEOM_CAPSULE:
            start, end = geom.fromto[:3].copy(), geom.fromto[3:].copy()
            overhang = (end - start) / np.linalg.norm(end - start) * geom.size[0] / 2
            geom.type = mujoco.mjtGeom.mjGEOM_CYLINDER
            geom.fromto = np.concatenate([start - overhang, end + overhang])
    weighed = stand_in.compile()
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_AUTO
    for index, body in enumerate(spec.bodies[1:], start=1):
        body.explicitinertial = True
        body.mass = weighed.body_mass[index]
        body.ipos = weighed.body_ipos[index]
        body.iquat = weighed.body_iquat[index]
        body.inertia = weighed.body_inertia[index]
