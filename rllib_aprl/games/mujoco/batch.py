"""What the MuJoCo games share: simulating, resetting, observing and the common reward terms."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from rllib_aprl.arrays import Bools, Floats, Ints, Seeds
from rllib_aprl.dice import Dice
from rllib_aprl.games.base import NOBODY, NOT_FINITE, Disguise, Game, GameBatch, Step, check_physics
from rllib_aprl.games.mujoco.athlete import DERIVED_FIELDS, Athlete
from rllib_aprl.games.mujoco.model_parameters import ModelParameters
from rllib_aprl.games.mujoco.physics import PhysicsProfile, log_mujoco_warnings
from rllib_aprl.games.mujoco.scene import Scene, compose
from rllib_aprl.games.parameters import Parameter, unknown_parameter

MAX_STEPS = 500
PRIZE = 1000.0

_START_NOISE = 0.1
# Real play stays well below this. A simulation that is blowing up can pass 1e20 before MuJoCo
# notices, and one such observation would ruin a learner's statistics for good.
_RUNAWAY_SPEED = 500.0
_BLOW_UPS = np.array(
    [
        mujoco.mjtWarning.mjWARN_BADQPOS.value,
        mujoco.mjtWarning.mjWARN_BADQVEL.value,
        mujoco.mjtWarning.mjWARN_BADQACC.value,
        mujoco.mjtWarning.mjWARN_BADCTRL.value,
    ]
)

Parts = dict[str, Floats]
Terms = dict[str, dict[str, Floats]]


@dataclass(frozen=True)
class Ending:
    """One way for an episode to end, and the games in which it applies now."""

    name: str
    applies: Bools
    winner: int | Ints


class MujocoBatch(GameBatch):
    """A subclass adds one game's rules: its start, endings, rewards and extra observations."""

    def __init__(
        self,
        game: Game,
        size: int,
        physics: str,
        threads: int,
        *,
        scene: Scene,
        profiles: Mapping[str, PhysicsProfile],
    ) -> None:
        super().__init__(game, size)
        check_physics(physics, profiles)
        self.scene = scene
        self.species = scene.species
        self.physics = profiles[physics]
        spec = compose(scene)
        self.physics.apply(spec)
        log_mujoco_warnings()
        self.simulations = Batch(spec.compile(), size, min(threads, size))
        self.athletes = {seat: Athlete(self.simulations, seat) for seat in game.seat_names}
        self.steps = np.zeros(size, np.int64)
        self.touched = np.zeros(size, bool)
        self._player_gap = self.contact_distance("players")
        self._mass_centre_shift: dict[str, Floats] = {}
        self._parameters = ModelParameters(self.simulations.model)
        self._masses: Floats | None = None  # each game's own, once parameters have been set

    def parameter(self, name: str) -> Parameter:
        if (found := self._parameters.find(name)) is None:
            raise unknown_parameter(self.game.name, name, self._parameters.kinds)
        return found

    def set_parameters(self, slots: Ints, values: Mapping[str, Floats]) -> None:
        for name, column in values.items():
            self._parameters.write(self.simulations.expand, slots, name, column)
        self.simulations.set_const(slots)
        self._masses = self.simulations.expanded("body_mass")

    def reset(self, slots: Ints, seeds: Seeds) -> None:
        dice, model = Dice(seeds), self.simulations.model
        self.simulations.reset(slots, stage=mujoco.mjtStage.mjSTAGE_NONE)
        self.simulations.qpos[slots] += dice.fork("qpos").uniform(
            -_START_NOISE, _START_NOISE, model.nq
        )
        self.simulations.qvel[slots] = _START_NOISE * dice.fork("qvel").normal(model.nv)
        self.steps[slots] = 0
        self.touched[slots] = False
        self._place(slots, dice)
        self.simulations.forward(slots)

    def observe(self, seat: str) -> Floats:
        return self.observe_disguised(seat, lambda true, default: true)

    def observe_disguised(self, seat: str, disguise: Disguise) -> Floats:
        own, opponent = self.athletes[seat], self.opponent_of(seat)
        shown = disguise(opponent.qpos, opponent.default_qpos)
        parts = self._observation_parts(own, opponent, shown)
        columns = [parts[name] for name in self.game.seat(seat).observation_parts]
        return np.concatenate(columns, axis=1, dtype=np.float32)

    def step(self, actions: Mapping[str, Floats], playing: Bools | None = None) -> Step:
        playing = np.ones(self.size, bool) if playing is None else playing
        broken = self._simulate(actions, playing)
        self.steps += playing
        self.touched |= self._player_gap < 0

        endings = [Ending("", ~playing, NOBODY), Ending(NOT_FINITE, broken, NOBODY)]
        with np.errstate(invalid="ignore", over="ignore"):
            names, winner = _first_that_applies([*endings, *self._endings()])
            terms = self._terms(actions, names, winner)
        void = broken | ~playing
        if void.any():
            for seat_terms in terms.values():
                seat_terms.update({k: np.where(void, 0.0, v) for k, v in seat_terms.items()})
        return Step(terms, names, winner, self.touched.copy())

    def _take_state(self, other: Self, slots: Ints) -> None:
        self.simulations.state[:] = other.simulations.state[slots]
        self.simulations.warning[:] = other.simulations.warning[slots]
        self.steps[:] = other.steps[slots]
        self.touched[:] = other.touched[slots]
        # These date from before the last substep, so no forward pass would give them back. MuJoCo
        # marks them read-only because its next call overwrites them, which is just what we want.
        for name in (*DERIVED_FIELDS, "sensordata"):
            outputs = self.simulations.bind(name).view()
            outputs.flags.writeable = True
            outputs[:] = other.simulations.bind(name)[slots]

    def _simulate(self, actions: Mapping[str, Floats], playing: Bools) -> Bools:
        """Advance the physics, and tell which games blew up."""
        before = {seat: body.mass_centre_x.copy() for seat, body in self.athletes.items()}
        for seat, body in self.athletes.items():
            body.controls[:] = actions[seat]
        broken = np.zeros(self.size, bool)
        try:
            self.simulations.step(playing.nonzero()[0], self.physics.substeps)
        except SimulationError as error:
            broken[error.ids] = True
        # MuJoCo resets a simulation that it finds unstable, which only its counters reveal.
        broken |= self.simulations.warning[:, :, 1].take(_BLOW_UPS, axis=1).any(axis=1)
        broken |= ~np.isfinite(self.simulations.state).all(axis=1)
        broken |= np.abs(self.simulations.qvel).max(axis=1) > _RUNAWAY_SPEED
        self._mass_centre_shift = {
            seat: body.mass_centre_x - before[seat] for seat, body in self.athletes.items()
        }
        return broken

    def _place(self, slots: Ints, dice: Dice) -> None:
        """Change the start of new episodes from the noisy default pose."""

    @abstractmethod
    def _endings(self) -> list[Ending]:
        """The ways to end, of which the first that applies counts."""

    @abstractmethod
    def _terms(self, actions: Mapping[str, Floats], ending: np.ndarray, winner: Ints) -> Terms:
        """Every reward term of every seat for the step just played."""

    def _observation_parts(self, own: Athlete, opponent: Athlete, shown: Floats) -> Parts:
        """All that a seat may observe, by name. `shown` stands in for the opponent's `qpos`."""
        return {
            "qpos": own.qpos,
            "qvel": own.qvel,
            "inertias": own.inertias if self._masses is None else self._usual_inertias(own),
            "body_velocities": own.body_velocities,
            "motor_forces": own.motor_forces,
            "contact_forces": own.clipped_contact_forces(),
            "opponent_qpos": shown,
        }

    def _usual_inertias(self, own: Athlete) -> Floats:
        """As if its masses were the default ones, which a player could otherwise just read off.

        The zoo's would not cope with that either: in their training, those entries never moved.
        """
        assert self._masses is not None
        factors = self._masses[:, own.bodies] / self.simulations.model.body_mass[own.bodies]
        return own.inertias / factors.repeat(own.inertias.shape[1] // factors.shape[1], axis=1)

    def opponent_of(self, seat: str) -> Athlete:
        return next(body for name, body in self.athletes.items() if name != seat)

    def time_up(self) -> Bools:
        return self.steps >= MAX_STEPS

    def contact_distance(self, sensor: str) -> Floats:
        """A live view of one of the scene's contact sensors; negative while touching."""
        address = self.simulations.model.sensor(sensor).adr[0]
        distance: Floats = self.simulations.bind("sensordata")[:, address]
        return distance

    def velocity_x(self, seat: str) -> Floats:
        """Of the centre of mass, over the last game step."""
        return self._mass_centre_shift[seat] / self.physics.step_seconds

    def humanoid_progress(self, seat: str, direction: float) -> Floats:
        # The original paid 0.25 per metre and substep time; there are 5 substeps to a step.
        return 1.25 * direction * self.velocity_x(seat)

    def body_terms(self, seat: str, action: Floats, healthy: Bools) -> dict[str, Floats]:
        """Survival, control and contact, as every role but the ant runner earns them."""
        forces = self.athletes[seat].contact_forces
        return {
            "survival": np.where(healthy, 5.0, -5.0),
            "control": -0.1 * squared_norm(action),
            "contact": -np.minimum(5e-7 * squared_norm(forces), 10.0),
        }

    def clipped(self, action: Floats) -> Floats:
        return action.clip(-self.species.control_limit, self.species.control_limit)


def _first_that_applies(endings: list[Ending]) -> tuple[np.ndarray, Ints]:
    """Each game's ending and winner. `np.select` would take longer than all the other rules."""
    applies = np.array([ending.applies for ending in endings])
    names = np.array([*(ending.name for ending in endings), ""])
    first, winner = np.full(applies.shape[1], -1), np.full(applies.shape[1], NOBODY)
    for index in np.nonzero(applies.any(axis=1))[0][::-1]:
        first[applies[index]] = index
        winner = np.where(applies[index], endings[index].winner, winner)
    return names[first], winner


def squared_norm(rows: Floats) -> Floats:
    return np.asarray(np.vecdot(rows, rows), np.float64)
