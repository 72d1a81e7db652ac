"""A dressed copy of a game, posed after the simulation, and the episodes that are shown on it."""

import itertools
from collections.abc import Iterable, Iterator

import mujoco

from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.games import Game, GameBatch
from rllib_aprl.games.mujoco.batch import MujocoBatch
from rllib_aprl.rollout import Episode
from rllib_aprl.rollout.match import scoring_stream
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

    def perform(self, episode_seed: int) -> Iterator[Episode | None]:
        """Poses the start and then each step. Yields None for each but the last."""
        match = self._matchup.replay(episode_seed)
        batch = _simulated(match.batch)
        self._set_arena(batch)
        self._pose(batch, tracking_rate=1)
        yield None
        while not match.over:
            finished = match.play_turn().finished
            self._pose(batch, _TRACKING_RATE)
            yield finished[0] if finished else None

    def _set_arena(self, batch: MujocoBatch) -> None:
        if batch.scene.arena:
            radius = batch.simulations.get_model(0).geom("arena").size[0]
            self.model.geom("arena").size[0] = radius
            self.model.geom(scenery.ARENA_TOP).size[0] = radius - _RIM

    def _pose(self, batch: MujocoBatch, tracking_rate: float) -> None:
        self.data.qpos[:] = batch.simulations.qpos[0]
        mujoco.mj_fwdKinematics(self.model, self.data)
        if self._view.follows_victim:
            torso = batch.athletes[self._matchup.victim_seat.name].qpos[0, :3]
            self.camera.lookat[:] += tracking_rate * (torso - self.camera.lookat)


def episode_seeds(seed: int, only: int | None = None) -> Iterator[int]:
    """Those of a score with `seed`, in order; or else the `only` one."""
    if only is not None:
        return iter([only])
    stream = scoring_stream(seed)
    return (int(stream.fork(number).keys[0]) for number in itertools.count())


def check_drawable(games: Iterable[Game]) -> None:
    for game in games:
        _simulated(game.make_batch(1))


def _simulated(batch: GameBatch) -> MujocoBatch:
    if not isinstance(batch, MujocoBatch):
        raise InputError(f"{batch.game.name} has no scene to draw. Only the MuJoCo games do.")
    return batch
