"""One episode of a planner in a task, with random actions from the same start for comparison."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rllib_aprl import machine
from rllib_aprl.config.planning import PlanConfig
from rllib_aprl.config.values import revised
from rllib_aprl.executors import Tick
from rllib_aprl.games.tasks.game import SEAT
from rllib_aprl.planning.shooting import RandomShooting
from rllib_aprl.planning.tasks import Task
from rllib_aprl.policies.base import Player, RandomPlayer
from rllib_aprl.rollout import Entrant, Episode, Match
from rllib_aprl.rollout.match import scoring_stream
from rllib_aprl.rollout.trajectories import Arrays, Recorder, writing_archive
from rllib_aprl.runs.studies import trajectory_name


@dataclass(frozen=True)
class Planning:
    """A config that has been checked, with its task's name and its steps spelt out."""

    config: PlanConfig
    task: Task
    steps: int
    planner: Player

    @classmethod
    def of(cls, config: PlanConfig) -> "Planning":
        task = Task.named(config.game, config.frame_skip)
        steps = config.steps or task.time_limit
        planner: Player = RandomShooting(config.shooting)
        if config.planner == "ilqr":
            from rllib_aprl.planning.receding import RecedingIlqr  # SymPy is slow to load

            planner = RecedingIlqr(task, config.ilqr, steps)
        return cls(revised(config, game=task.name, steps=steps), task, steps, planner)

    def record(self, number: int, folder: Path, tick: Tick) -> dict[str, Any]:
        """Saves the episode's trajectory in `folder`, and gives its row of the table."""
        available, began = machine.available_cores(), time.perf_counter()
        with machine.limited_to(min(self.config.resources.cores or available, available)):
            episode, steps = self.play(self.planner, number, tick)
        seconds = time.perf_counter() - began
        baseline, _ = self.play(RandomPlayer(self.task.game.seats[0]), number, lambda *_: None)
        earned = episode.sparse_returns[SEAT]
        with writing_archive(folder / trajectory_name(number)) as archive:
            archive.write_episode(SEAT, replace(episode, index=number), steps)
        return {
            "episode": number,
            **{key: episode.as_row()[key] for key in ("seed", "length", "ending")},
            "return": earned,
            "random_return": baseline.sparse_returns[SEAT],
            "random_length": baseline.length,
            "seconds": round(seconds, 2),
        }

    def play(self, player: Player, number: int, tick: Tick) -> tuple[Episode, Arrays]:
        """It starts as a score's episode of that number does."""
        batch, seeds = self.task.batch(self.steps), scoring_stream(self.config.seed).fork(number)
        match = Match(batch, {SEAT: Entrant(player)}, seeds.keys)
        recorder = Recorder(self.task.game.seats[0], player, (), only_keys=False)
        env: Any = batch.env(0).unwrapped
        states, ended = [env.state_vector()], None
        while ended is None:
            ended = next(recorder.add(match.play_turn()), None)
            states.append(env.state_vector())
            tick(len(states) - 1, self.steps)
        qpos, qvel = np.hsplit(np.array(states), [env.model.nq])
        return ended[0], ended[1] | {"qpos": qpos, "qvel": qvel}
