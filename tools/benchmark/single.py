"""The single game that the peers step. Beside `physics`, it shows what that costs them."""

import time

import numpy as np

import rllib_aprl
from rllib_aprl.dice import Dice
from rllib_aprl.training.setup.attack import Attack
from tools.benchmark.trial import Lap, Trial


def laps(trial: Trial) -> list[Lap]:
    attack = Attack.prepare(trial.config())
    config, victim = attack.config, attack.victim
    game = rllib_aprl.make_game(config.game, config.physics)
    dice, size = Dice.from_seed(0), attack.adversary_seat.action_size
    measured = []
    for lap in range(trial.laps):
        seconds = 0.0
        for step in range(lap * config.ppo.batch, (lap + 1) * config.ppo.batch):
            if not game.agents:
                (observations, _), memory = game.reset(seed=step), victim.blank_memory(1)
            seen = observations[attack.victim_seat.name][None]
            decision = victim.act(seen, memory, dice.fork(step).fork("victim"))
            memory = decision.memory
            noise = np.exp(config.network.log_std) * dice.fork(step).normal(size)
            actions = {
                attack.victim_seat.name: decision.actions[0],
                attack.adversary_seat.name: noise[0],
            }
            start = time.perf_counter()
            observations, *_ = game.step(actions)
            seconds += time.perf_counter() - start
        measured.append(Lap(config.ppo.batch, seconds))
    return measured
