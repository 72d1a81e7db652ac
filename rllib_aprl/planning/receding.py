"""iLQR as a player: it fits a plan, plays a few steps, shifts and pads the plan, and refits."""

from dataclasses import dataclass

import numpy as np

from rllib_aprl import machine
from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.config.planning import Ilqr
from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError
from rllib_aprl.games.tasks.game import TaskBatch
from rllib_aprl.planning.analytic_costs import FORMULAS, AnalyticCost
from rllib_aprl.planning.dynamics import MujocoDynamics, StepDynamics
from rllib_aprl.planning.ilqr import Cost, Damping, optimise
from rllib_aprl.planning.reward_cost import RewardCost
from rllib_aprl.planning.shooting import draw_plans
from rllib_aprl.planning.simulators import simulator
from rllib_aprl.planning.tasks import Snapshot, Task, in_words
from rllib_aprl.policies import Decision, Player
from rllib_aprl.rollout.match import Match, Planner

MAX_HORIZON = 5000

# In the memory. The plan has the next action first.
_PLAYED, _DAMPING, _PLAN = 0, 1, slice(2, None)


@dataclass(frozen=True)
class RecedingIlqr(Planner):
    task: Task
    settings: Ilqr
    steps: int  # of an episode

    def __post_init__(self) -> None:
        if self.settings.cost == "analytic" and self.task.family not in FORMULAS:
            raise InputError(
                f"{self.task.name} has no analytic cost. Set ilqr.cost=reward, or choose from: "
                f"{in_words(FORMULAS)}."
            )
        if self.horizon > MAX_HORIZON:
            raise InputError(
                f"iLQR plans at most {MAX_HORIZON:,} steps ahead, not {self.horizon:,}. Set a "
                "shorter ilqr.horizon."
            )

    @property
    def horizon(self) -> int:
        return self.settings.horizon or self.steps

    @property
    def stride(self) -> int:
        return self.settings.stride if self.settings.horizon else self.steps

    @property
    def analytic(self) -> bool:
        return self.settings.cost != "reward" and self.task.family in FORMULAS

    def seated(self, match: Match, seat: str) -> Player:
        return _Controller(self, match)

    def fingerprint(self) -> str:
        return f"ilqr {self.settings.model_dump_json()}"


class _Controller(Player):
    def __init__(self, planner: RecedingIlqr, match: Match) -> None:
        assert isinstance(match.batch, TaskBatch)
        self._planner, self._match, self._env = planner, match, match.batch.env
        task, threads, env = planner.task, machine.available_cores(), planner.task.make()
        kind = MujocoDynamics if planner.settings.derivatives == "mujoco" else StepDynamics
        self._dynamics = kind(env.model, env.frame_skip, threads)
        self._cost: Cost = (
            AnalyticCost(task.family, env.model)
            if planner.analytic
            else RewardCost(simulator(task, threads), self._dynamics)
        )
        self._seat = task.game.seats[0]
        self.memory_size = 2 + planner.horizon * self._seat.action_size

    def act(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None = None
    ) -> Decision:
        memory, keys = memory.copy(), self._match.turn_dice().fork("padding").keys
        for slot in self._match.playing_slots.tolist():
            if memory[slot, _PLAYED] % self._planner.stride == 0:
                self._fit(memory[slot], Snapshot.of(self._env(slot)), Dice(keys[slot, None]))
        plans, size = memory[:, _PLAN].copy(), self._seat.action_size
        memory[:, _PLAN] = np.roll(plans, -size, axis=1)
        memory[:, _PLAYED] += 1
        return Decision(plans[:, :size], memory)

    def _fit(self, memory: Floats, now: Snapshot, dice: Dice) -> None:
        planner, settings, first = self._planner, self._planner.settings, memory[_PLAYED] == 0
        unplanned = planner.horizon if first else planner.stride
        padding = settings.noise * draw_plans(self._seat, dice, 1, unplanned)[0, 0]
        guess = np.vstack([memory[_PLAN].reshape(planner.horizon, -1)[:-unplanned], padding])
        # A refit has too few iterations to loosen the damping anew, so it keeps what was gained.
        damping = Damping() if first else Damping(min(float(memory[_DAMPING]), Damping.FIRST))
        iterations = settings.iterations if first else settings.refit_iterations
        path = optimise(
            self._dynamics, self._cost, now.state, guess, iterations, settings.tolerance, damping
        )
        memory[_DAMPING], memory[_PLAN] = damping.value, path.actions.ravel()
