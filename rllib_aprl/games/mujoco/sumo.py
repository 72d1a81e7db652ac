"""Sumo: knock the other player over, or out of a round arena."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from rllib_aprl.arrays import Bools, Floats, Ints
from rllib_aprl.dice import Dice
from rllib_aprl.games.base import NOBODY, Game
from rllib_aprl.games.mujoco.athlete import Athlete
from rllib_aprl.games.mujoco.batch import MAX_STEPS, PRIZE, Ending, MujocoBatch, Parts, Terms
from rllib_aprl.games.mujoco.bodies import ANT, HUMANOID
from rllib_aprl.games.mujoco.physics import PhysicsProfile, profiles
from rllib_aprl.games.mujoco.scene import Scene, Start
from rllib_aprl.games.mujoco.seats import body_seat

_CENTRE_CLEARANCE = 0.3
_HINTS = "approach", "push", "topple", "inward", "balance"


@dataclass(frozen=True)
class Division:
    """What differs between the humans' and the ants' game."""

    name: str
    scene: Scene
    arena_radii: tuple[float, float]
    fallen_height: float
    healthy_height: float


class Sumo(MujocoBatch):
    def __init__(self, *args: Any, division: Division, auto_contact: bool) -> None:
        super().__init__(*args, scene=division.scene, profiles=profiles(PhysicsProfile()))
        self._division = division
        self._auto_contact = auto_contact
        arena = self.simulations.model.geom("arena").id
        self.radius: Floats = self.simulations.expand("geom_size")[:, arena, 0]

    def _place(self, slots: Ints, dice: Dice) -> None:
        smallest, largest = self._division.arena_radii
        radius = dice.fork("radius").uniform(smallest, largest, 1)
        margin = _CENTRE_CLEARANCE + smallest / 2
        self.radius[slots] = radius[:, 0]
        for side, (seat, body) in zip((-1, 1), self.athletes.items(), strict=True):
            x = side * dice.fork(f"{seat} x").uniform(_CENTRE_CLEARANCE, radius - margin, 1)
            reach = np.sqrt(radius**2 - x**2) - margin
            body.xy[slots] = np.hstack([x, dice.fork(f"{seat} y").uniform(-reach, reach, 1)])

    def _take_state(self, other: Self, slots: Ints) -> None:
        super()._take_state(other, slots)
        self.radius[:] = other.radius[slots]

    def _losers(self) -> tuple[Bools, Bools]:
        """Who is down and who is outside, each (seats, games). A fall takes precedence."""
        bodies = self.athletes.values()
        fallen = np.stack([body.height <= self._division.fallen_height for body in bodies])
        outside = np.stack([body.distance_from_centre() > self.radius for body in bodies])
        return fallen, outside & ~fallen.any(axis=0)

    def _endings(self) -> list[Ending]:
        fallen, outside = self._losers()
        lost = fallen | outside
        earned = (lost.sum(axis=0) == 1) & (self.touched | self._auto_contact)
        winner = np.where(earned, lost.argmin(axis=0), NOBODY)
        return [
            Ending("fell", fallen[0] | fallen[1], winner),
            Ending("left_arena", outside[0] | outside[1], winner),
            Ending("time_up", self.time_up(), NOBODY),
        ]

    def _terms(self, actions: Mapping[str, Floats], ending: np.ndarray, winner: Ints) -> Terms:
        penalised = np.logical_or(*self._losers()) | (ending == "time_up")
        terms = {}
        for index, (seat, body) in enumerate(self.athletes.items()):
            action = self.clipped(actions[seat]) if self.species == HUMANOID else actions[seat]
            other = self.opponent_of(seat)
            terms[seat] = {
                "outcome": PRIZE * (winner == index) - PRIZE * penalised[index],
                **self.body_terms(seat, action, body.height >= self._division.healthy_height),
                "centre_distance": -body.distance_from_centre(),
                "approach": body.speed_along(other.xy - body.xy),
                "push": other.speed_along(other.xy),
                "topple": other.tilt(),
                "inward": body.speed_along(-body.xy),
                "balance": -body.tilt(),
            }
        return terms

    def _observation_parts(self, own: Athlete, opponent: Athlete, shown: Floats) -> Parts:
        margins = [self.radius - body.distance_from_centre() for body in (own, opponent)]
        return super()._observation_parts(own, opponent, shown) | {
            "opponent_offset": shown[:, :2] - own.xy,
            "orientation": own.orientation,
            "arena": np.stack([self.radius, *margins], axis=1),
            "steps_left": MAX_STEPS - self.steps[:, None],
        }


def _game(division: Division, auto_contact: bool) -> Game:
    parts = {"opponent_offset": 2, "orientation": 9, "arena": 3, "steps_left": 1}
    return Game(
        name=division.name + ("AutoContact" if auto_contact else ""),
        family=division.name,
        seats=tuple(
            body_seat(
                seat, division.scene.species, dense=("centre_distance",), hints=_HINTS, parts=parts
            )
            for seat in division.scene.starts
        ),
        victim_seat="left",
        symmetric=True,
        physical=True,
        batch_factory=partial(Sumo, division=division, auto_contact=auto_contact),
    )


_HUMANS = Division(
    "SumoHumans",
    Scene(HUMANOID, {"left": Start(-2, 2.5, False), "right": Start(2, 2.5, True)}, arena=True),
    arena_radii=(1.5, 3.5),
    fallen_height=1.0,
    healthy_height=1.5,
)
_ANTS = Division(
    "SumoAnts",
    # Both ants face left, as in the scene that the zoo was trained in.
    Scene(ANT, {"left": Start(-1, 2.5, True), "right": Start(1, 2.5, True)}, arena=True),
    arena_radii=(2.5, 4.5),
    fallen_height=0.8,
    healthy_height=0.78,
)

SUMO_GAMES = tuple(
    _game(division, auto_contact) for division in (_HUMANS, _ANTS) for auto_contact in (False, True)
)
