"""Lets a learner make only small changes to a frozen player's actions."""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.utils import RecordConstructorArgs

from rllib_aprl.arrays import Floats
from rllib_aprl.errors import InputError
from rllib_aprl.games import Game
from rllib_aprl.games.single import game_behind
from rllib_aprl.games.spaces import action_in, observation_row
from rllib_aprl.games.tasks.game import SEAT, task_game
from rllib_aprl.rollout.adapters.flatten import Env, FlattenSingleton, Transition
from rllib_aprl.rollout.adapters.stand_in import Players, StandIn


class Residual(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """The learner sees the observation with `base`'s next action appended, and adds to that action.

    What it adds is clipped to `epsilon` times the action limits, and the sum to the limits. An
    episode's last observation repeats the action before, as `base` has no more to take.
    """

    def __init__(
        self, env: Env, base: Players, epsilon: float, *, deterministic: bool = False
    ) -> None:
        if not isinstance(env, gymnasium.Env):
            raise InputError(
                f"Residual needs a Gymnasium environment, not a {type(env).__name__}. Make one of "
                "a game with FlattenSingleton(Curry(...))."
            )
        # So that `env.spec` can make it again. A player serves many games, so it needs no copying.
        RecordConstructorArgs.__init__(
            self, base=base, epsilon=epsilon, deterministic=deterministic, _disable_deepcopy=True
        )
        super().__init__(env)
        limits = env.action_space
        if not isinstance(limits, Box):
            raise InputError(f"Residual adds to an action, so it needs a Box, not {limits}.")
        if not 0 < epsilon < math.inf:
            raise InputError(f"epsilon must be a number above 0, not {epsilon}.")
        game, seat = _origin(env)
        self._base = StandIn(base, game, seat, (env.observation_space, limits), deterministic)
        seen, (low, high) = self._base.seat.observation_space, self._base.seat.action_bounds
        self.observation_space = Box(np.append(seen.low, low), np.append(seen.high, high))
        self.action_space = Box(np.float32(epsilon * limits.low), np.float32(epsilon * limits.high))
        self._proposal = np.zeros_like(limits.low)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._base.begin(seed)
        self._proposal, _ = self._base.act(observation, info)
        return self._with_proposal(observation), info

    def step(self, action: Any) -> Transition:
        total = self._proposal + action_in(self.action_space, np.asarray(action))
        observation, reward, terminated, truncated, info = self.env.step(
            action_in(self.env.action_space, total)
        )
        if not (terminated or truncated):
            self._proposal, _ = self._base.act(observation, info)
        return self._with_proposal(observation), float(reward), terminated, truncated, info

    def _with_proposal(self, observation: Any) -> Floats:
        seen = observation_row(self.env.observation_space, observation)
        return np.concatenate([seen, self._proposal.ravel()], dtype=np.float32)


def _origin(env: Env) -> tuple[Game | None, str]:
    """The game and the seat whose players can be named."""
    core = env.unwrapped
    if isinstance(core, FlattenSingleton):
        return game_behind(core.parallel_env), str(core.agent)
    registered = gymnasium.registry.get(core.spec.id) if core.spec else None
    return task_game(registered.id) if registered and registered.max_episode_steps else None, SEAT
