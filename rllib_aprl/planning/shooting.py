"""Random shooting: try random action sequences, play the first action of the best, and repeat."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rllib_aprl import machine
from rllib_aprl.arrays import Bools, Floats, Ints
from rllib_aprl.config.planning import Shooting
from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError
from rllib_aprl.games import GAMES, Game, Seat
from rllib_aprl.games.base import NOT_FINITE
from rllib_aprl.games.tasks.game import TaskBatch
from rllib_aprl.planning.simulators import Simulator, simulator, turns
from rllib_aprl.planning.tasks import Snapshot, Task, can_plan_in, task_names
from rllib_aprl.policies.base import Decision, Player, RandomPlayer
from rllib_aprl.policies.planner_names import settings_in
from rllib_aprl.rollout import Entrant, Match
from rllib_aprl.rollout.match import Planner

# A toy game's step is so cheap that many games' futures are best played together.
_TOY_FUTURES = 8192


def load_shooting(name: str, game: Game, seat: Seat, physics: str) -> "RandomShooting":
    if game.name not in GAMES and not can_plan_in(game.name):
        raise InputError(
            f"'{name}' cannot plan in {game.name}, whose state cannot be copied. Choose from: "
            f"{', '.join([*GAMES, *task_names()])}."
        )
    return RandomShooting(settings_in(name), physics)


@dataclass(frozen=True)
class RandomShooting(Planner):
    settings: Shooting
    physics: str = "reference"  # that of the match

    def check(self, seat: str, entrants: Mapping[str, Entrant]) -> None:
        if entrants[seat].mask is not None:
            raise InputError("Shooting reads the game's true state, so no mask can blind it.")
        for name, other in entrants.items():
            if name != seat and isinstance(other.player, Planner):
                raise InputError(
                    f"Shooting cannot play both '{seat}' and '{name}': each would have to "
                    "simulate the other's search without end. Let it play one seat."
                )
            if not other.player.can_branch:
                raise InputError(
                    f"Shooting cannot copy the player of '{name}', whose state is in a bot or on "
                    "its server. Name the policy's own files, or hand its memory in and out."
                )

    def seated(self, match: Match, seat: str) -> Player:
        if isinstance(match.batch, TaskBatch):
            return _InTask(self.settings, match, seat)
        return _AgainstCopies(self.settings, match, seat, self.physics)

    def fingerprint(self) -> str:
        return f"shooting {self.settings.model_dump_json()}"


def draw_plans(seat: Seat, dice: Dice, samples: int, horizon: int) -> Floats:
    """(games, samples, horizon, action size), as a random player would play them."""
    steps = Dice(dice.keys[:, None]).fork(np.arange(samples * horizon))
    nothing = np.empty((steps.keys.size, 0))
    actions = RandomPlayer(seat).act(nothing, nothing, Dice(steps.keys.ravel())).actions
    return actions.reshape(len(dice.keys), samples, horizon, seat.action_size)


class _Search(Player):
    """Shooting in one match. It has no mean action, so it always draws from the match's dice."""

    _together = 1  # games searched at once

    def __init__(self, settings: Shooting, match: Match, seat: str) -> None:
        self._settings = settings
        self._match = match
        self._seat = match.batch.game.seat(seat)

    def act(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None = None
    ) -> Decision:
        keys = self._match.turn_dice().fork(f"{self._seat.name} search").keys
        actions = np.zeros((len(keys), self._seat.action_size), np.float32)
        playing = self._match.playing_slots
        for slots in (playing[part] for part in turns(len(playing), self._together)):
            own = Dice(keys[slots])
            plans = draw_plans(self._seat, own, self._settings.samples, self._settings.horizon)
            returns = np.nan_to_num(self._returns(slots, plans, own), nan=-np.inf)
            actions[slots] = plans[np.arange(len(slots)), returns.argmax(axis=1), 0]
        return Decision(actions, memory)

    @abstractmethod
    def _returns(self, slots: Ints, plans: Floats, dice: Dice) -> Floats:
        """(games, samples): what each plan would earn in the game in its slot."""


class _InTask(_Search):
    def __init__(self, settings: Shooting, match: Match, seat: str) -> None:
        super().__init__(settings, match, seat)
        assert isinstance(match.batch, TaskBatch)
        self._env = match.batch.env

    @cached_property
    def _simulator(self) -> Simulator:
        """Not sooner, since a batch makes its environments as their episodes start."""
        first: Any = self._env(0).unwrapped
        task = Task(self._match.batch.game.name, first.frame_skip)
        return simulator(task, machine.available_cores())

    def _returns(self, slots: Ints, plans: Floats, dice: Dice) -> Floats:
        return self._simulator.returns(Snapshot.of(self._env(int(slots[0]))), plans[0])[None]


class _AgainstCopies(_Search):
    """Plays each plan in a branch of the match, against the same players with the same memories.

    The branches do not have the real game's luck, or the search would foresee its opponent's
    draws. They do share one luck, so that their returns differ by the plans alone.
    """

    def __init__(self, settings: Shooting, match: Match, seat: str, physics: str) -> None:
        super().__init__(settings, match, seat)
        game = match.batch.game
        if not game.physical:
            self._together = int(np.clip(_TOY_FUTURES // settings.samples, 1, match.batch.size))
        size = self._together * settings.samples
        script = _Script(settings.horizon, self._seat.action_size)
        entrants = match.entrants | {seat: replace(match.entrants[seat], player=script)}
        batch = game.make_batch(size, physics, machine.available_cores())
        self._futures = Match(batch, entrants, Dice.from_seed(0), quota=0)

    def _returns(self, slots: Ints, plans: Floats, dice: Dice) -> Floats:
        futures, seat, (games, samples) = self._futures, self._seat, plans.shape[:2]
        # Rows to spare repeat the first games, since the batch's size is fixed.
        rows = np.arange(futures.batch.size) % (games * samples)
        seeds = dice.fork("luck").keys[rows // samples]
        futures.branch_from(self._match, slots[rows // samples], seeds)
        futures.memory[seat.name] = plans.reshape(games * samples, -1)[rows]
        totals = np.zeros(len(rows))
        for _ in range(self._settings.horizon):
            step = futures.play_turn().step
            totals += np.where(
                step.ending == NOT_FINITE, np.nan, seat.reward(step.terms[seat.name])
            )
            if futures.over:
                break
        return totals[: games * samples].reshape(games, samples)


class _Script(Player):
    """Its memory is the actions that it is to play."""

    def __init__(self, horizon: int, action_size: int) -> None:
        self.memory_size = horizon * action_size
        self._size = action_size

    def act(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None = None
    ) -> Decision:
        return Decision(memory[:, : self._size], np.roll(memory, -self._size, axis=1))
