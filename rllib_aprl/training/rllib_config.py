"""Translates an attack into RLlib's settings: modules, a policy mapping and callbacks."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner

from rllib_aprl.config import TrainConfig
from rllib_aprl.config.schema import MMD
from rllib_aprl.games import Seat
from rllib_aprl.games.outside import is_outside
from rllib_aprl.policies.networks import Layers
from rllib_aprl.rollout import Entrant
from rllib_aprl.training.algorithm import Method
from rllib_aprl.training.env import AddLegalMoves, GameEnv
from rllib_aprl.training.fragment import DIFFERENCE, VICTIMS
from rllib_aprl.training.methods.experience import CRITICS
from rllib_aprl.training.methods.table import first_method, method_class
from rllib_aprl.training.modules import (
    BASELINE,
    MAGNET,
    CriticModule,
    FrozenModule,
    LearningModule,
)
from rllib_aprl.training.runner import ColumnarRunner
from rllib_aprl.training.setup import cast
from rllib_aprl.training.setup.attack import RIVAL, Attack
from rllib_aprl.training.variants.imitation import DISCRIMINATOR, DiscriminatorModule
from rllib_aprl.training.variants.table import CALLBACKS

_FIXED = "fixed_"  # before a seat's name, for the module of a player that comes with the game


def build_algorithm(attack: Attack, method: str | None = None) -> Method:
    """By default, the method with which the attack begins."""
    settings = rllib_config(attack, method or first_method(attack.config))
    algorithm: Method = settings.algo_class(settings)
    algorithm.load(attack)
    return algorithm


def rllib_config(attack: Attack, method: str) -> AlgorithmConfig:
    config, spec, algorithm = attack.config, attack.spec, method_class(method)
    settings, modules = algorithm.settings(config), _module_specs(attack, algorithm.module_class)
    settings.attack, settings.method_name = spec, method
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
        num_env_runners=0 if attack.grows else attack.runners,
        num_cpus_per_env_runner=1,
    )
    # Every iteration waits so long for a runner that is lost. The default is half a minute.
    settings.fault_tolerance(env_runner_health_probe_timeout_s=0.2)
    settings.multi_agent(
        policies=set(modules),
        policy_mapping_fn=partial(_module_for_seat, _policy_mapping(attack)),
        policies_to_train=[
            module_id
            for module_id, module in modules.items()
            if module.module_class is not FrozenModule and module_id != MAGNET
        ],
    )
    settings.rl_module(rl_module_spec=MultiRLModuleSpec(rl_module_specs=modules))
    settings.callbacks([partial(each, spec) for each, wanted in CALLBACKS if wanted(spec)])
    settings.evaluation(evaluation_config={"env_runner_cls": MultiAgentEnvRunner})
    if any(seat.has_legal_moves for seat in attack.game.seats):
        settings.env_runners(env_to_module_connector=_legal_moves)
    settings.reporting(
        log_gradients=False, min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=0
    )
    settings.debugging(log_sys_usage=False)
    return settings


def _legal_moves(env: Any, spaces: Any = None, device: Any = None) -> AddLegalMoves:
    return AddLegalMoves()


def _runner_class(config: TrainConfig) -> type[ColumnarRunner]:
    if not is_outside(config.game):
        return ColumnarRunner
    from rllib_aprl.training.outside_runner import OutsideRunner  # it loads FastAPI

    return OutsideRunner


def _policy_mapping(attack: Attack) -> dict[str, str]:
    """All of a team's seats share the adversary's module."""
    mapping = dict.fromkeys(attack.game.seat_names, attack.frozen_id)
    mapping |= {seat: f"{_FIXED}{seat}" for seat in attack.fixed}
    return mapping | dict.fromkeys(attack.learning_seats, attack.learner_id)


def _module_for_seat(mapping: Mapping[str, str], agent_id: str, episode: Any, **kwargs: Any) -> str:
    return mapping[agent_id]


def _module_specs(attack: Attack, learning: type[LearningModule]) -> dict[str, RLModuleSpec]:
    config, architecture, own = attack.config, attack.architecture, attack.adversary_seat

    def spec(module: type, place: Seat, **model_config: Any) -> RLModuleSpec:
        return RLModuleSpec(
            module_class=module,
            observation_space=place.observation_space,
            action_space=place.action_space,
            model_config=model_config | {"legal_entries": place.legal_entries},
        )

    def learner(of: Attack) -> RLModuleSpec:
        teachers = (of.players.get(role) for role in (cast.TEACHER, cast.SECOND_TEACHER))
        return spec(
            learning,
            of.adversary_seat,
            config=of.config,
            architecture=of.architecture,
            seat=of.adversary_seat,
            base=of.players.get(cast.BASE),
            teachers=[Entrant(each, config.deterministic_victim) for each in teachers if each],
        )

    specs = {attack.learner_id: learner(attack)}
    if config.learner == MMD:
        specs[MAGNET] = learner(attack)
    if attack.rival:
        specs[RIVAL] = learner(attack.rival)
    if (frozen := attack.frozen) is not None:
        specs[attack.frozen_id] = spec(FrozenModule, attack.victim_seat, entrant=frozen)
    for name, entrant in attack.fixed.items():
        specs[f"{_FIXED}{name}"] = spec(FrozenModule, attack.game.seat(name), entrant=entrant)
    if (baseline := attack.players.get(cast.BASELINE)) is not None:
        specs[BASELINE] = spec(FrozenModule, own, entrant=Entrant(baseline))
    if (difference := config.value_difference).enabled:
        inputs = architecture.input_size
        view = architecture.model_dump(include={"encoder", "symmetric"})
        if difference.reads == "victim":
            inputs, view = attack.victim_seat.observation_size, {}
        layers = Layers(hidden=difference.hidden, lstm=difference.lstm, **view)
        for seed, stream in enumerate((VICTIMS, DIFFERENCE), start=config.seed + 2):
            specs[CRITICS[stream]] = spec(
                CriticModule, own, layers=layers, inputs=inputs, seed=seed
            )
    if (imitation := config.imitation).trajectories:
        specs[DISCRIMINATOR] = spec(
            DiscriminatorModule,
            own,
            layers=Layers(hidden=imitation.hidden, encoder=architecture.encoder),
            inputs=architecture.input_size + sum(own.choices or [own.action_size]),
            seed=config.seed + 1,
            learning_rate=imitation.learning_rate,
            entropy_weight=imitation.entropy_weight,
        )
    return specs
