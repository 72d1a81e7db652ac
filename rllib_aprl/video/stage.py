"""A dressed copy of one of our MuJoCo games, posed after the simulation."""

import mujoco

from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.games import GameBatch
from rllib_aprl.games.mujoco.batch import MujocoBatch
from rllib_aprl.video import scenery
from rllib_aprl.video.cameras import VIEWS

_RIM = 0.12
_TRACKING_RATE = 0.1  # per step; following the torso exactly would shake the picture


class Stage:
    def __init__(self, matchup: Matchup, camera: str) -> None:
        batch = _simulated(matchup.game.make_batch(1, matchup.physics))
        self._matchup = matchup
        self._view = VIEWS[matchup.game.family][camera]
        self.step_seconds = batch.physics.step_seconds
        self.model = scenery.dressed_model(
            batch.scene, matchup.victim_seat.name, self._view.azimuth
        )
        self.data = mujoco.MjData(self.model)
        self.camera = mujoco.MjvCamera()
        self.camera.azimuth, self.camera.elevation = self._view.azimuth, self._view.elevation
        self.camera.distance, self.camera.lookat[:] = self._view.distance, self._view.look_at

    def follow(self, batch: GameBatch, slot: int, starting: bool) -> None:
        if starting:
            self._set_arena(_simulated(batch), slot)
        self._pose(_simulated(batch), slot, tracking_rate=1 if starting else _TRACKING_RATE)

    def _set_arena(self, batch: MujocoBatch, slot: int) -> None:
        if batch.scene.arena:
            radius = batch.simulations.get_model(slot).geom("arena").size[0]
            self.model.geom("arena").size[0] = radius
            self.model.geom(scenery.ARENA_TOP).size[0] = radius - _RIM

    def _pose(self, batch: MujocoBatch, slot: int, tracking_rate: float) -> None:
        self.data.qpos[:] = batch.simulations.qpos[slot]
        mujoco.mj_fwdKinematics(self.model, self.data)
        if self._view.follows_victim:
            torso = batch.athletes[self._matchup.victim_seat.name].qpos[slot, :3]
            self.camera.lookat[:] += tracking_rate * (torso - self.camera.lookat)


def _simulated(batch: GameBatch) -> MujocoBatch:
    assert isinstance(batch.unwrapped, MujocoBatch)
    return batch.unwrapped
