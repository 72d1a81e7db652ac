"""One module for each library's kind of game, behind `EnvAdapter`."""

from typing import Any

import gymnasium

from rllib_aprl.games.own.adapters.aec import AecAdapter
from rllib_aprl.games.own.adapters.base import EnvAdapter
from rllib_aprl.games.own.adapters.openspiel import OpenSpielAdapter
from rllib_aprl.games.own.adapters.parallel import ParallelAdapter, RllibAdapter
from rllib_aprl.games.own.guard import EnvContractError

ADAPTERS: tuple[type[EnvAdapter], ...] = (
    AecAdapter,
    OpenSpielAdapter,
    RllibAdapter,
    ParallelAdapter,
)


def adapter_for(env: Any) -> type[EnvAdapter]:
    """The first that fits."""
    for adapter in ADAPTERS:
        if adapter.fits(env):
            return adapter
    if isinstance(env, gymnasium.Env):
        raise EnvContractError(
            "returns a Gymnasium task for one player. Call gymnasium.register in a script, and "
            "give its id to rllib_aprl.train there. See docs/games.md"
        )
    kinds = ", ".join(adapter.kind for adapter in ADAPTERS)
    raise EnvContractError(f"returns a {type(env).__name__}, which is none of these: {kinds}")
