"""MaskablePPO at its defaults, against a player of an OpenSpiel game that moves at random."""

import torch
from sb3_contrib import MaskablePPO

from tools.benchmark.trial import Lap, Trial, timed
from tools.grading.peers import AgainstVictim
from tools.grading.rungs import ExactRung
from tools.grading.victims import at_random


def laps(trial: Trial) -> list[Lap]:
    torch.set_num_threads(1)  # a second only slows so small a network down
    rules = trial.config().game.removeprefix("openspiel:")
    env = AgainstVictim(ExactRung(rules, at_random), seed=0)
    model = MaskablePPO("MlpPolicy", env, seed=0, device="cpu")

    def iterate() -> int:
        before = env.steps
        model.learn(model.n_steps, reset_num_timesteps=False)
        return env.steps - before

    return [timed(iterate) for _ in range(1 + trial.laps)][1:]
