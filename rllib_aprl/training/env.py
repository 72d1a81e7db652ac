"""The games as registered RLlib environments."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.tune.registry import register_env

from rllib_aprl.games import GAMES, Game, find_game
from rllib_aprl.games.single import BySeat, SingleGame


class GameEnv(MultiAgentEnv):
    """`SingleGame` for RLlib. Its `env_config` takes `game`, `physics` and `victim_seat`."""

    def __init__(self, env_config: Mapping[str, Any]) -> None:
        super().__init__()
        game = env_config["game"]
        self.game: Game = game if isinstance(game, Game) else find_game(game)
        self._single = SingleGame(
            self.game, env_config.get("physics", "reference"), env_config.get("victim_seat")
        )
        self.possible_agents = list(self.game.seat_names)
        self.agents = list(self.possible_agents)
        self.observation_spaces = self._single.observation_spaces
        self.action_spaces = self._single.action_spaces

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[BySeat, BySeat]:
        return self._single.reset(seed, options)

    def step(self, action_dict: BySeat) -> tuple[BySeat, BySeat, BySeat, BySeat, BySeat]:
        observations, rewards, terminated, truncated, infos = self._single.step(action_dict)
        for flags in (terminated, truncated):
            flags["__all__"] = all(flags.values())
        return observations, rewards, terminated, truncated, infos


def register_envs() -> None:
    for name in GAMES:
        register_env(name, partial(_make_env, name))


def _make_env(name: str, env_config: Mapping[str, Any]) -> GameEnv:
    return GameEnv({"game": name, **env_config})
