"""Light, sky, floor, colours and props. They go on a model of their own, which is never stepped."""

import itertools

import mujoco
import numpy as np

from rllib_aprl.games.mujoco.scene import GOAL_HALF_WIDTH, GOAL_X, Scene, compose

VICTIM_RGB, OPPONENT_RGB = (55, 126, 184), (228, 26, 28)
ARENA_TOP = "arena_top"

_GEOM, _TEXTURE, _BUILTIN = mujoco.mjtGeom, mujoco.mjtTexture, mujoco.mjtBuiltin
_HORIZON = (0.93, 0.95, 0.97)
_GOAL_HEIGHT = 2.44
_FLOOR_HALF_WIDTH = 60


def dressed_model(scene: Scene, victim_seat: str, camera_azimuth: float) -> mujoco.MjModel:
    spec = compose(scene)
    _add_light_and_sky(spec, camera_azimuth)
    _tile_floor(spec, grass=scene.ball)
    for seat in scene.starts:
        for geom in spec.body(f"{seat}/torso").find_all(mujoco.mjtObj.mjOBJ_GEOM):
            geom.rgba = (*np.divide(VICTIM_RGB if seat == victim_seat else OPPONENT_RGB, 255), 1)
    for name in ("left_line", "right_line"):
        line = spec.geom(name)
        line.rgba[:3] = (1, 1, 1) if scene.ball else (0.95, 0.65, 0)
        line.size[0] *= 2
        if not (scene.ball or scene.arena):  # the rules let a runner cross it anywhere
            line.fromto[[1, 4]] = -_FLOOR_HALF_WIDTH, _FLOOR_HALF_WIDTH
    if "blocker" in scene.starts:  # it has no line of its own to reach
        spec.geom("right_line").rgba[3] = 0
    if scene.arena:
        spec.geom("arena").rgba = (0.42, 0.3, 0.2, 1)
        sand = {"size": (1, 0.005, 0), "pos": (0, 0, 0.5), "rgba": (0.93, 0.84, 0.66, 1)}
        spec.worldbody.add_geom(name=ARENA_TOP, type=_GEOM.mjGEOM_CYLINDER, **sand)
    if scene.ball:
        spec.geom("ball").rgba = (1, 0.85, 0.1, 1)
        _build_goal(spec)
    return spec.compile()


def _add_light_and_sky(spec: mujoco.MjSpec, camera_azimuth: float) -> None:
    spec.add_texture(
        name="sky",
        type=_TEXTURE.mjTEXTURE_SKYBOX,
        builtin=_BUILTIN.mjBUILTIN_GRADIENT,
        rgb1=(0.6, 0.76, 0.95),
        rgb2=(1, 1, 1),
        width=64,
        height=384,
    )
    # From behind the camera, because the floor nearest the light is speckled with its own shadow.
    bearing = np.radians(camera_azimuth + 25)
    rays = np.array([0.25 * np.cos(bearing), 0.25 * np.sin(bearing), -1])
    spec.worldbody.add_light(
        type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL,
        pos=-10 * rays,
        dir=rays,
        diffuse=(0.5, 0.5, 0.48),
        specular=(0.1, 0.1, 0.1),
    )
    visual = spec.visual
    visual.headlight.ambient, visual.headlight.diffuse = (0.4,) * 3, (0.3,) * 3
    visual.headlight.specular = (0.1,) * 3
    visual.rgba.haze = (*_HORIZON, 1)
    # Without a GPU, these four decide how long a frame takes.
    visual.quality.shadowsize, visual.quality.offsamples = 2048, 4
    visual.quality.numslices, visual.quality.numstacks = 40, 6
    # Shadows are cast within this distance of the centre, and the clipping planes scale with it.
    spec.stat.extent, spec.stat.center = 7, (0, 0, 1)
    visual.map.znear = 0.05


def _tile_floor(spec: mujoco.MjSpec, grass: bool) -> None:
    light = (0.42, 0.64, 0.38) if grass else (0.84, 0.86, 0.88)
    spec.add_texture(
        name="tiles",
        type=_TEXTURE.mjTEXTURE_2D,
        builtin=_BUILTIN.mjBUILTIN_CHECKER,
        rgb1=light,
        rgb2=np.multiply(light, 0.93),
        width=256,
        height=256,
    )
    material = spec.add_material(name="tiles", texrepeat=(1, 1), texuniform=True, specular=0)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "tiles"
    floor = spec.geom("floor")
    floor.material, floor.size = "tiles", (_FLOOR_HALF_WIDTH, _FLOOR_HALF_WIDTH, 10)


def _build_goal(spec: mujoco.MjSpec) -> None:
    """The rules have no crossbar: this one is only for show."""
    net = spec.geom("goal")
    net.size, net.pos = (0.01, GOAL_HALF_WIDTH, _GOAL_HEIGHT / 2), (GOAL_X, 0, _GOAL_HEIGHT / 2)
    net.rgba = (1, 1, 1, 0.25)
    left, right = ((GOAL_X, side * GOAL_HALF_WIDTH) for side in (1, -1))
    corners = [(*left, 0), (*left, _GOAL_HEIGHT), (*right, _GOAL_HEIGHT), (*right, 0)]
    for start, end in itertools.pairwise(corners):
        spec.worldbody.add_geom(
            type=_GEOM.mjGEOM_CAPSULE, size=(0.06, 0, 0), fromto=(*start, *end), rgba=(1, 1, 1, 1)
        )
