"""One game as a PettingZoo `ParallelEnv`: a view of a batch of one."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Space
from pettingzoo import ParallelEnv

from rllib_aprl.arrays import Floats
from rllib_aprl.games.base import NOBODY, NOT_FINITE, Game

BySeat = dict[str, Any]


class SingleGame(ParallelEnv):
    """Agents are seat names. A reward is the game's own sum of terms, each of which is in `info`.

    Running out of time is one of the rules, with a winner and a reward of its own, so it terminates
    an episode rather than truncating it. `info["ending"]` tells it apart.
    """

    render_mode = None

    def __init__(self, game: Game, physics: str = "reference") -> None:
        self.game = game
        self.metadata = {"name": game.name, "render_modes": []}
        self.possible_agents = list(game.seat_names)
        self.agents: list[str] = []
        # Copies, because a space holds the generator that `sample` draws from.
        self.observation_spaces = {s.name: copy.deepcopy(s.observation_space) for s in game.seats}
        self.action_spaces = {s.name: copy.deepcopy(s.action_space) for s in game.seats}
        self._batch = game.make_batch(1, physics)
        self._episode_seeds = np.random.default_rng()
        self._seen: BySeat = {}

    def observation_space(self, agent: str) -> Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space[Any]:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[BySeat, BySeat]:
        """`options={"episode_seed": n}` starts as a logged episode with that seed did."""
        if seed is not None:
            self._episode_seeds = np.random.default_rng(seed)
        drawn = self._episode_seeds.integers(1 << 63)
        episode_seed = (options or {}).get("episode_seed", drawn)
        self._batch.reset(np.array([0]), np.array([episode_seed], np.uint64))
        self.agents = list(self.possible_agents)
        return self._observations(), {agent: {} for agent in self.agents}

    def step(self, actions: Mapping[str, Floats]) -> tuple[BySeat, BySeat, BySeat, BySeat, BySeat]:
        if not self.agents:
            raise RuntimeError("No episode is being played. Call reset() first.")
        step = self._batch.step({seat: np.asarray(actions[seat])[None] for seat in self.agents})
        ended, winner = bool(step.ended[0]), step.winner[0]
        outcome = {
            "ending": str(step.ending[0]),
            "winner": None if winner == NOBODY else self.possible_agents[winner],
        }
        rewards, infos = {}, {}
        for seat in self.game.seats:
            terms = {name: float(values[0]) for name, values in step.terms[seat.name].items()}
            rewards[seat.name] = float(seat.reward(step.terms[seat.name])[0])
            infos[seat.name] = {"terms": terms, **(outcome if ended else {})}
        if ended:
            self.agents = []
        terminated, truncated = dict.fromkeys(rewards, ended), dict.fromkeys(rewards, False)
        # What a simulation shows once it has blown up would ruin the caller's running statistics.
        blown_up = outcome["ending"] == NOT_FINITE
        observations = copy.deepcopy(self._seen) if blown_up else self._observations()
        return observations, rewards, terminated, truncated, infos

    def _observations(self) -> BySeat:
        self._seen = {seat: self._batch.observe(seat)[0] for seat in self.possible_agents}
        return dict(self._seen)
