"""Stable-Baselines3's PPO on 8 single games, with the victim folded in: the original's design."""

from functools import partial

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecNormalize

from rllib_aprl.training.setup.attack import Attack
from tools.benchmark.folded_games import FoldedGames
from tools.benchmark.trial import SB3_GAMES, Lap, Trial, timed


class _ThreadsOnlyForUpdates(BaseCallback):
    """While sampling, torch's idle threads would spin on the cores that the games need."""

    def __init__(self, cores: int) -> None:
        super().__init__()
        self._cores = cores

    def _on_rollout_start(self) -> None:
        torch.set_num_threads(1)

    def _on_rollout_end(self) -> None:
        torch.set_num_threads(self._cores)

    def _on_step(self) -> bool:
        return True


def laps(trial: Trial) -> list[Lap]:
    attack = Attack.prepare(trial.config())
    network, ppo = attack.config.network, attack.config.ppo
    games = VecNormalize(FoldedGames(attack, SB3_GAMES, trial.processes), gamma=ppo.gamma)
    model = PPO(
        "MlpPolicy",
        games,
        n_steps=ppo.batch // SB3_GAMES,
        batch_size=ppo.batch // ppo.minibatches,
        n_epochs=ppo.epochs,
        learning_rate=ppo.learning_rate,
        gamma=ppo.gamma,
        gae_lambda=ppo.gae_lambda,
        clip_range=ppo.clip,
        policy_kwargs={"net_arch": list(network.hidden), "log_std_init": network.log_std},
        device="cpu",
        seed=0,
    )
    learn = partial(
        model.learn, callback=_ThreadsOnlyForUpdates(trial.cores), reset_num_timesteps=False
    )

    def iterate() -> int:
        before = model.num_timesteps
        return learn(ppo.batch).num_timesteps - before

    measured = [timed(iterate) for _ in range(1 + trial.laps)]
    games.close()
    return measured[1:]
