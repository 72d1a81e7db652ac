"""The games as registered RLlib environments."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.tune.registry import register_env

from rllib_aprl.games import GAMES, Game, find_game
from rllib_aprl.games.legal_moves import ACTION_MASK
from rllib_aprl.games.single import BySeat, SingleGame


class GameEnv(MultiAgentEnv):
    """`SingleGame` for RLlib. Its `env_config` takes `game`, `physics` and `victim_seat`.

    RLlib asks whoever is given an observation, so until the end only those who are to act get one.
    """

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
        observations, infos = self._single.reset(seed, options)
        return self._of_the_acting(observations), self._of_the_acting(infos)

    def step(self, action_dict: BySeat) -> tuple[BySeat, BySeat, BySeat, BySeat, BySeat]:
        observations, rewards, terminated, truncated, infos = self._single.step(action_dict)
        for flags in (terminated, truncated):
            flags["__all__"] = all(flags.values())
        observations, infos = self._of_the_acting(observations), self._of_the_acting(infos)
        return observations, rewards, terminated, truncated, infos

    def _of_the_acting(self, by_seat: BySeat) -> BySeat:
        return {seat: by_seat[seat] for seat in self._single.acting or by_seat}


class AddLegalMoves(ConnectorV2):
    """Lets RLlib's stock runner show our modules the masks that are in the infos."""

    def __call__(self, *, batch: BySeat, episodes: list[Any], **kwargs: Any) -> BySeat:
        for episode in self.single_agent_episode_iterator(episodes):
            if (legal := episode.get_infos(-1).get(ACTION_MASK)) is not None:
                self.add_batch_item(batch, ACTION_MASK, legal, episode)
        return batch


def register_envs() -> None:
    for name in GAMES:
        register_env(name, partial(_make_env, name))


def _make_env(name: str, env_config: Mapping[str, Any]) -> GameEnv:
    return GameEnv({"game": name, **env_config})
