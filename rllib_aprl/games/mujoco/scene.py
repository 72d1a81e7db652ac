"""Composes a MuJoCo model from a floor, props and two bodies."""

from collections.abc import Mapping
from dataclasses import dataclass

import mujoco

from rllib_aprl.games.mujoco.bodies import Species, body_spec

GOAL_X = 4.0
GOAL_HALF_WIDTH = 3.0
# An episode only ever shrinks the arena, so the bounding volumes compiled for this radius hold.
LARGEST_ARENA_RADIUS = 4.5

_GROUND_FRICTION = (1.0, 0.1, 0.1)
_GEOM = mujoco.mjtGeom


@dataclass(frozen=True)
class Start:
    """A torso's default place."""

    x: float
    z: float
    facing_left: bool


@dataclass(frozen=True)
class Scene:
    species: Species
    starts: Mapping[str, Start]  # by seat, in seat order
    arena: bool = False
    ball: bool = False


def compose(scene: Scene) -> mujoco.MjSpec:
    """The scene, with every part of a player named `<seat>/<part>`."""
    spec = mujoco.MjSpec()
    _add_ground(spec, visible_lines=not scene.arena)
    if scene.arena:
        _add_arena(spec)
    if scene.ball:
        _add_ball_and_goal(spec)
    for seat, start in scene.starts.items():
        torso = spec.worldbody.add_frame().attach_body(
            body_spec(scene.species).body("torso"), f"{seat}/", ""
        )
        torso.pos = (start.x, 0, start.z)
        torso.quat = (0, 0, 0, 1) if start.facing_left else (1, 0, 0, 0)

    first, second = (f"{seat}/torso" for seat in scene.starts)
    # MuJoCo fills `cfrc_ext` only if some sensor needs it.
    site = spec.body(first).add_site(name="force_probe", rgba=(0, 0, 0, 0))
    spec.add_sensor(
        type=mujoco.mjtSensor.mjSENS_FORCE, objtype=mujoco.mjtObj.mjOBJ_SITE, objname=site.name
    )
    _add_contact_sensor(spec, "players", first, second)
    if scene.ball:
        _add_contact_sensor(spec, "save", "ball", second)
    return spec


def _add_ground(spec: mujoco.MjSpec, visible_lines: bool) -> None:
    spec.worldbody.add_geom(
        name="floor", type=_GEOM.mjGEOM_PLANE, size=(20, 20, 0.125), friction=_GROUND_FRICTION
    )
    for name, x in (("left_line", -GOAL_X), ("right_line", GOAL_X)):
        spec.worldbody.add_geom(
            name=name,
            type=_GEOM.mjGEOM_CYLINDER,
            size=(0.03, 0, 0),
            fromto=(x, -5, 0, x, 5, 0),
            rgba=(0.6, 0, 0, float(visible_lines)),
        )


def _add_arena(spec: mujoco.MjSpec) -> None:
    spec.worldbody.add_geom(
        name="arena",
        type=_GEOM.mjGEOM_CYLINDER,
        size=(LARGEST_ARENA_RADIUS, 0.25, 0),
        pos=(0, 0, 0.25),
        friction=_GROUND_FRICTION,
    )


def _add_ball_and_goal(spec: mujoco.MjSpec) -> None:
    ball = spec.worldbody.add_body(name="ball", pos=(0, 0, 0.2))
    ball.add_joint(name="ball", type=mujoco.mjtJoint.mjJNT_FREE, damping=0.001)
    ball.add_geom(name="ball", type=_GEOM.mjGEOM_SPHERE, size=(0.15, 0, 0), mass=0.1)
    spec.worldbody.add_geom(
        name="goal",
        type=_GEOM.mjGEOM_BOX,
        size=(0.1, GOAL_HALF_WIDTH, 3),
        pos=(GOAL_X + 0.05, 0, 0),
        contype=0,
        conaffinity=0,
        rgba=(1, 1, 1, 0.2),
    )


def _add_contact_sensor(spec: mujoco.MjSpec, name: str, first: str, second: str) -> None:
    """Reads the least distance among the contacts between two body trees, or 0 without any."""
    distance_field = 1 << mujoco.mjtConDataField.mjCONDATA_DIST.value
    keep_least_distance = 1
    spec.add_sensor(
        name=name,
        type=mujoco.mjtSensor.mjSENS_CONTACT,
        objtype=mujoco.mjtObj.mjOBJ_XBODY,
        objname=first,
        reftype=mujoco.mjtObj.mjOBJ_XBODY,
        refname=second,
        intprm=(distance_field, keep_least_distance, 1),
    )
