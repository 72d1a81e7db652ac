"""Translates an attack into RLlib's settings."""

import math
from functools import partial
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner

from rllib_aprl.config import TrainConfig
from rllib_aprl.games import Seat
from rllib_aprl.games.outside import is_outside
from rllib_aprl.policies.networks import Layers
from rllib_aprl.training.algorithm import ColumnarAlgorithm
from rllib_aprl.training.env import GameEnv
from rllib_aprl.training.fragment import DIFFERENCE, VICTIMS
from rllib_aprl.training.learners.critics import CriticModule
from rllib_aprl.training.learners.experience import CRITICS
from rllib_aprl.training.learners.ppo import AttackPPOConfig
from rllib_aprl.training.learners.sac import AttackSACConfig, SacModule
from rllib_aprl.training.learners.trpo import AttackTRPOConfig
from rllib_aprl.training.modules import ADVERSARY, VICTIM, AdversaryModule, FrozenModule
from rllib_aprl.training.runner import ColumnarRunner
from rllib_aprl.training.setup.attack import Attack
from rllib_aprl.training.variants.imitation import DISCRIMINATOR, DiscriminatorModule
from rllib_aprl.training.variants.table import CALLBACKS

_FIXED = "fixed_"  # before a seat's name, for the module of a player that comes with the game


def build_algorithm(attack: Attack) -> ColumnarAlgorithm:
    settings = rllib_config(attack)
    algorithm: ColumnarAlgorithm = settings.algo_class(settings)
    return algorithm


def rllib_config(attack: Attack) -> AlgorithmConfig:
    config, modules = attack.config, _module_specs(attack)
    settings = _sac_settings(config) if config.learner == "sac" else _ppo_settings(config)
    settings.attack = attack
    settings.environment(
        GameEnv,
        env_config={
            "game": attack.game,
            "victim_seat": config.victim_seat,
            "physics": config.physics,
        },
        # Actions are in the game's own units, and the simulator clips them.
        normalize_actions=False,
        clip_actions=False,
        disable_env_checking=True,
    )
    settings.env_runners(
        env_runner_cls=_runner_class(config),
        num_env_runners=attack.runners,
        num_cpus_per_env_runner=1,
    )
    # Every iteration waits so long for a runner that is lost. The default is half a minute.
    settings.fault_tolerance(env_runner_health_probe_timeout_s=0.2)
    only_seat = attack.adversary_seat.name if VICTIM in modules else None
    settings.multi_agent(
        policies=set(modules),
        policy_mapping_fn=partial(_module_for_seat, only_seat, tuple(attack.fixed)),
        policies_to_train=[
            module_id
            for module_id, spec in modules.items()
            if spec.module_class is not FrozenModule
        ],
    )
    settings.rl_module(rl_module_spec=MultiRLModuleSpec(rl_module_specs=modules))
    settings.callbacks([partial(each, attack) for each, wanted in CALLBACKS if wanted(attack)])
    settings.evaluation(evaluation_config={"env_runner_cls": MultiAgentEnvRunner})
    settings.reporting(
        log_gradients=False, min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=0
    )
    settings.debugging(log_sys_usage=False)
    return settings


def _runner_class(config: TrainConfig) -> type[ColumnarRunner]:
    if not is_outside(config.game):
        return ColumnarRunner
    from rllib_aprl.training.outside_runner import OutsideRunner  # it loads FastAPI

    return OutsideRunner


def _ppo_settings(config: TrainConfig) -> AlgorithmConfig:
    ppo = config.ppo
    return (AttackTRPOConfig() if config.learner == "trpo" else AttackPPOConfig()).training(
        train_batch_size_per_learner=ppo.batch,
        minibatch_size=ppo.batch // ppo.minibatches,
        num_epochs=ppo.epochs,
        lr=ppo.learning_rate,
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


def _sac_settings(config: TrainConfig) -> AlgorithmConfig:
    sac = config.sac
    return AttackSACConfig().training(
        train_batch_size_per_learner=sac.minibatch,
        actor_lr=sac.learning_rate,
        critic_lr=sac.learning_rate,
        alpha_lr=sac.learning_rate,
        initial_alpha=sac.first_temperature,
        gamma=sac.gamma,
        tau=sac.tau,
    )


def _module_for_seat(
    only_seat: str | None, fixed: tuple[str, ...], agent_id: str, episode: Any, **kwargs: Any
) -> str:
    """`only_seat` is the learner's, unless it plays all that are not `fixed`."""
    if agent_id in fixed:
        return f"{_FIXED}{agent_id}"
    return ADVERSARY if only_seat in (None, agent_id) else VICTIM


def _module_specs(attack: Attack) -> dict[str, RLModuleSpec]:
    config, difference = attack.config, attack.config.value_difference

    def spec(module: type, seat: Seat = attack.adversary_seat, **model_config: Any) -> RLModuleSpec:
        return RLModuleSpec(
            module_class=module,
            observation_space=seat.observation_space,
            action_space=seat.action_space,
            model_config=model_config,
        )

    specs = {
        ADVERSARY: spec(SacModule if config.learner == "sac" else AdversaryModule, attack=attack)
    }
    if attack.frozen is not None:
        specs[VICTIM] = spec(FrozenModule, attack.victim_seat, entrant=attack.frozen)
    for name, entrant in attack.fixed.items():
        specs[f"{_FIXED}{name}"] = spec(FrozenModule, attack.game.seat(name), entrant=entrant)
    if difference.enabled:
        layers = Layers(hidden=difference.hidden, lstm=difference.lstm)
        inputs = attack.architecture.input_size
        if difference.reads == "victim":
            inputs = attack.victim_seat.observation_size
        for offset, stream in enumerate((VICTIMS, DIFFERENCE), start=2):
            seed = config.seed + offset
            specs[CRITICS[stream]] = spec(CriticModule, layers=layers, inputs=inputs, seed=seed)
    if config.imitation.trajectories:
        rate = config.imitation.learning_rate
        specs[DISCRIMINATOR] = spec(DiscriminatorModule, attack=attack, learning_rate=rate)
    return specs
