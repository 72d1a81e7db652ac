"""Every method, by the name that `learner` takes. A new one is a module and a row."""

import pkgutil
from typing import Any

from rllib_aprl.config import TrainConfig
from rllib_aprl.config.schema import CLONE, EVOLUTION, MMD, TABLE

# Named, and not imported, so that bad input is refused without waiting for Ray to load.
METHODS = {
    "ppo": "rllib_aprl.training.methods.ppo:AttackPPO",
    "trpo": "rllib_aprl.training.methods.trpo:AttackTRPO",
    "sac": "rllib_aprl.training.methods.sac:AttackSAC",
    MMD: "rllib_aprl.training.methods.mmd:MagneticMirrorDescent",
    EVOLUTION: "rllib_aprl.training.methods.evolution:Evolution",
    TABLE: "rllib_aprl.training.methods.tabular:Table",
}
_STARTS = {CLONE: "rllib_aprl.training.methods.cloning:Cloning"}  # which only prepare a learner


def method_class(name: str) -> Any:
    return pkgutil.resolve_name((METHODS | _STARTS)[name])


def first_method(config: TrainConfig) -> str:
    """When it has finished, the config's `learner` takes over for any steps that are left."""
    if config.clone.steps:
        return CLONE
    return EVOLUTION if config.search_steps else config.learner
