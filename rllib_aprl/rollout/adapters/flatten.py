"""Between games with several agents and ordinary environments with one controller."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Space
from pettingzoo import AECEnv, ParallelEnv

from rllib_aprl.errors import InputError, RunError
from rllib_aprl.games.single import BySeat
from rllib_aprl.rollout.adapters.curry import as_parallel

Env = gymnasium.Env[Any, Any]
Transition = tuple[Any, float, bool, bool, dict[str, Any]]


class _Flattened(Env):
    """A Gymnasium environment on top of a game, which does the rendering and holds the state."""

    def __init__(self, env: ParallelEnv) -> None:
        self.parallel_env = env
        self.metadata = {"render_modes": [], **getattr(env, "metadata", {})}
        self.render_mode = getattr(env, "render_mode", None)

    def render(self) -> Any:
        return self.parallel_env.render()

    def close(self) -> None:
        self.parallel_env.close()


class FlattenSingleton(_Flattened):
    """A game with one agent, as an ordinary environment."""

    def __init__(self, env: ParallelEnv | AECEnv) -> None:
        if len(env.possible_agents) != 1:
            raise InputError(
                f"FlattenSingleton needs one agent, and this game has {env.possible_agents}. "
                "Fix the others with Curry, or control them all with FlattenAll."
            )
        super().__init__(as_parallel(env))
        (self.agent,) = env.possible_agents
        self.observation_space = env.observation_space(self.agent)
        self.action_space = env.action_space(self.agent)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        observations, infos = self.parallel_env.reset(seed=seed, options=options)
        return observations[self.agent], infos[self.agent]

    def step(self, action: Any) -> Transition:
        seen, reward, terminated, truncated, info = (
            by_seat[self.agent] for by_seat in self.parallel_env.step({self.agent: action})
        )
        return seen, float(reward), bool(terminated), bool(truncated), info


class OnePlayerGame(ParallelEnv):
    """An ordinary environment as a game with one agent: the inverse of `FlattenSingleton`."""

    def __init__(self, env: Env, agent: str = "player") -> None:
        self.gymnasium_env = env
        self.metadata, self.render_mode = dict(env.metadata), env.render_mode
        self.possible_agents = [agent]
        self.agents: list[str] = []
        self.observation_spaces = {agent: env.observation_space}
        self.action_spaces = {agent: env.action_space}

    def observation_space(self, agent: str) -> Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space[Any]:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[BySeat, BySeat]:
        (agent,) = self.agents = list(self.possible_agents)
        observation, info = self.gymnasium_env.reset(seed=seed, options=options)
        return {agent: observation}, {agent: info}

    def step(self, actions: Mapping[str, Any]) -> tuple[BySeat, ...]:
        (agent,) = self.possible_agents
        seen, reward, terminated, truncated, info = self.gymnasium_env.step(actions[agent])
        if terminated or truncated:
            self.agents = []
        return tuple({agent: part} for part in (seen, reward, terminated, truncated, info))

    def render(self) -> Any:
        return self.gymnasium_env.render()

    def close(self) -> None:
        self.gymnasium_env.close()


class FlattenAll(_Flattened):
    """One controller for every agent, in the order of `possible_agents`.

    `reduce` makes one reward of theirs, and `info` is keyed by agent. The episode goes on while any
    agent does: one that has left shows its last observation and earns nothing. It counts as
    truncated if any agent was in the last step.
    """

    def __init__(self, env: ParallelEnv, reduce: Callable[[list[float]], float] = sum) -> None:
        if isinstance(env, AECEnv):
            raise InputError(
                "FlattenAll moves every agent at once, but in an AEC environment they take turns. "
                "Fix all but one with Curry, and use FlattenSingleton."
            )
        super().__init__(env)
        self._reduce = reduce
        agents = env.possible_agents
        self._action_spaces = {agent: env.action_space(agent) for agent in agents}
        self.observation_space = _joined([env.observation_space(a) for a in agents], "observation")
        self.action_space = _joined(list(self._action_spaces.values()), "action")
        self._seen: BySeat = {}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        observations, infos = self.parallel_env.reset(seed=seed, options=options)
        if absent := [agent for agent in self._action_spaces if agent not in observations]:
            raise InputError(f"FlattenAll needs every agent at the start, but {absent} join later.")
        return self._observe(observations), infos

    def step(self, action: Any) -> Transition:
        game, shares = self.parallel_env, self._shares(np.asarray(action))
        seen, rewards, _, truncated, infos = game.step({a: shares[a] for a in game.agents})
        if unknown := [agent for agent in rewards if agent not in shares]:
            raise RunError(f"The game gave a reward to {unknown[0]!r}, not one of {list(shares)}.")
        reward = self._reduce([rewards.get(agent, 0.0) for agent in shares])
        ended = not game.agents
        cut_short = ended and any(truncated.values())
        return self._observe(seen), float(reward), ended and not cut_short, cut_short, infos

    def _observe(self, observations: BySeat) -> Any:
        self._seen |= observations
        parts = [np.ravel(self._seen[agent]) for agent in self._action_spaces]
        return np.concatenate(parts).astype(self.observation_space.dtype)

    def _shares(self, action: np.ndarray) -> BySeat:
        if action.shape != self.action_space.shape:
            raise InputError(f"An action has shape {self.action_space.shape}, not {action.shape}.")
        shares, start = {}, 0
        for agent, space in self._action_spaces.items():
            size = int(np.prod(space.shape))
            shares[agent] = (
                action[start : start + size].astype(space.dtype).reshape(space.shape)[()]
            )
            start += size
        return shares


def _joined(parts: Sequence[Any], kind: str) -> Box | MultiDiscrete:
    def along(values: list[Any]) -> Any:
        return np.concatenate([np.ravel(value) for value in values])

    if all(isinstance(part, Box) for part in parts):
        low, high = along([part.low for part in parts]), along([part.high for part in parts])
        return Box(low, high, dtype=low.dtype)
    if all(isinstance(part, Discrete | MultiDiscrete) for part in parts):
        options = [part.n if isinstance(part, Discrete) else part.nvec for part in parts]
        return MultiDiscrete(along(options), start=along([part.start for part in parts]))
    kinds = ", ".join(type(part).__name__ for part in parts)
    raise InputError(
        f"FlattenAll cannot join the {kind} spaces {kinds}. They must be all Box, or all discrete."
    )
