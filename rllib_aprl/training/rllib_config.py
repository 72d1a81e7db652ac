"""Translates an attack into RLlib's settings."""

import math
from functools import partial
from typing import Any

from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner

from rllib_aprl.games import Seat
from rllib_aprl.training.algorithm import AttackPPOConfig
from rllib_aprl.training.attack import Attack
from rllib_aprl.training.callbacks import ReportOutcomes, ShapeRewards
from rllib_aprl.training.capture import CaptureActivations
from rllib_aprl.training.env import GameEnv
from rllib_aprl.training.modules import ADVERSARY, VICTIM, AdversaryModule, FrozenModule


def rllib_config(attack: Attack) -> AttackPPOConfig:
    config, ppo = attack.config, attack.config.ppo
    modules = _module_specs(attack)
    frozen_seat = attack.victim_seat.name if VICTIM in modules else None
    rate = ppo.learning_rate

    settings = AttackPPOConfig()
    settings.attack = attack
    settings.adam_epsilon = ppo.adam_epsilon
    settings.environment(
        GameEnv,
        env_config={"game": attack.game, "physics": config.physics},
        # Actions are in the game's own units, and the simulator clips them.
        normalize_actions=False,
        clip_actions=False,
        disable_env_checking=True,
    )
    settings.env_runners(num_env_runners=config.resources.runners, num_cpus_per_env_runner=1)
    settings.multi_agent(
        policies=set(modules),
        policy_mapping_fn=partial(_module_for_seat, frozen_seat),
        policies_to_train=[ADVERSARY],
    )
    settings.rl_module(rl_module_spec=MultiRLModuleSpec(rl_module_specs=modules))
    settings.training(
        train_batch_size_per_learner=ppo.batch,
        minibatch_size=ppo.batch // ppo.minibatches,
        num_epochs=ppo.epochs,
        lr=rate if ppo.schedule == "constant" else [[0, rate], [config.steps, 0.0]],
        gamma=ppo.gamma,
        lambda_=ppo.gae_lambda,
        clip_param=ppo.clip,
        vf_clip_param=ppo.value_clip or math.inf,
        vf_loss_coeff=ppo.value_weight,
        entropy_coeff=ppo.entropy_weight,
        use_kl_loss=False,
        grad_clip=ppo.max_gradient_norm,
        grad_clip_by="global_norm",
    )
    settings.callbacks([ShapeRewards, ReportOutcomes, CaptureActivations])
    settings.evaluation(evaluation_config={"env_runner_cls": MultiAgentEnvRunner})
    settings.reporting(log_gradients=False)
    settings.debugging(log_sys_usage=False)
    return settings


def _module_for_seat(frozen_seat: str | None, agent_id: str, episode: Any, **kwargs: Any) -> str:
    return VICTIM if agent_id == frozen_seat else ADVERSARY


def _module_specs(attack: Attack) -> dict[str, RLModuleSpec]:
    def spec(module_class: type, seat: Seat, **model_config: Any) -> RLModuleSpec:
        return RLModuleSpec(
            module_class=module_class,
            observation_space=seat.observation_space,
            action_space=seat.action_space,
            model_config=model_config,
        )

    config = attack.config
    specs = {
        ADVERSARY: spec(
            AdversaryModule,
            attack.adversary_seat,
            architecture=attack.architecture,
            log_std=config.network.log_std,
            seed=config.seed,
            start=attack.start,
        )
    }
    if attack.victim is not None:
        specs[VICTIM] = spec(
            FrozenModule,
            attack.victim_seat,
            player=attack.victim,
            deterministic=config.deterministic_victim,
        )
    return specs
