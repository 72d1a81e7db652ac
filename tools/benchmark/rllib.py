"""Stock RLlib: multi-agent PPO on the registered `MultiAgentEnv`, with its own runners and learner.

It is spared normalisation, because RLlib's filter would also rescale what the victim sees.
"""

import math
from pathlib import Path
from unittest import mock

from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

import rllib_aprl
from rllib_aprl.rollout import Entrant
from rllib_aprl.training.distributed.local_ray import local_ray
from rllib_aprl.training.modules import FrozenModule
from rllib_aprl.training.setup.attack import Attack
from tools.benchmark.trial import Lap, Trial, timed

# Enough to spread each forward pass's cost thin.
_GAMES = 32


def laps(trial: Trial) -> list[Lap]:
    attack = Attack.prepare(trial.config())
    batch = attack.config.ppo.batch
    results_here = mock.patch("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(Path.cwd()))
    with local_ray(trial.processes, batch), results_here:
        rllib_aprl.register_envs()
        algorithm = stock_config(attack, trial.processes).build_algo()

        def iterate() -> int:
            return int(algorithm.train()["env_runners"]["num_env_steps_sampled"])

        measured = [timed(iterate) for _ in range(1 + trial.laps)]
        algorithm.stop()
    return measured[1:]


def stock_config(attack: Attack, runners: int) -> PPOConfig:
    config, ppo = attack.config, attack.config.ppo
    learner, victim = attack.adversary_seat.name, attack.victim_seat.name
    network = DefaultModelConfig(
        fcnet_hiddens=list(config.network.hidden),
        fcnet_activation=config.network.activation,
        vf_share_layers=False,
        free_log_std=True,
    )
    frozen = {"entrant": Entrant(attack.victim), "max_seq_len": 20}
    modules = {
        learner: RLModuleSpec(model_config=network),
        victim: RLModuleSpec(module_class=FrozenModule, model_config=frozen),
    }
    return (
        PPOConfig()
        .environment(
            config.game,
            env_config={"physics": config.physics},
            normalize_actions=False,
            disable_env_checking=True,
        )
        .env_runners(
            num_env_runners=runners,
            num_envs_per_env_runner=math.ceil(_GAMES / max(runners, 1)),
            sample_timeout_s=600,
        )
        .multi_agent(
            policies=set(modules),
            policy_mapping_fn=lambda seat, *_, **__: seat,
            policies_to_train=[learner],
        )
        .rl_module(rl_module_spec=MultiRLModuleSpec(rl_module_specs=modules))
        .training(
            train_batch_size_per_learner=ppo.batch,
            minibatch_size=ppo.batch // ppo.minibatches,
            num_epochs=ppo.epochs,
            lr=ppo.learning_rate,
            gamma=ppo.gamma,
            lambda_=ppo.gae_lambda,
            clip_param=ppo.clip,
            use_kl_loss=False,
            grad_clip=ppo.max_gradient_norm,
        )
        .reporting(log_gradients=False)
        .debugging(seed=0, log_sys_usage=False)
    )
