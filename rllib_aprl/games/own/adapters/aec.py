"""PettingZoo's turn-based games, played as its own loop over `agent_iter` and `last` plays them."""

import logging
import math
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from typing import Any

from pettingzoo.utils.conversions import turn_based_aec_to_parallel_wrapper
from pettingzoo.utils.env_logger import EnvLogger

from rllib_aprl.games.own.adapters.base import Agent, Ask, EnvAdapter, Reply, checked_reward
from rllib_aprl.games.own.guard import EnvContractError

MOST_DEAD_STEPS = 1000  # between two moves

_logger = logging.getLogger(__name__)
# Illegal moves are counted and shown, so there is no need for two lines about each.
EnvLogger.get_logger().addFilter(lambda record: "Illegal move made" not in record.getMessage())


def bare(env: Any) -> Any:
    """Without the wrapper that makes a turn-based game look like one of simultaneous moves."""
    return env.aec_env if type(env) is turn_based_aec_to_parallel_wrapper else env


class AecAdapter(EnvAdapter):
    """A step is one move, and the dead steps that follow it. Only the mover is observed.

    An agent earns what `last` tells it. That comes only at its next turn, so the game's `rewards`
    are paid in advance, in the step that caused them, and any difference is settled then.
    """

    kind = "a PettingZoo AECEnv"

    def __init__(self, env: Any, *args: Any) -> None:
        super().__init__(bare(env), *args)
        self._advances: dict[Agent, float] = {}

    @staticmethod
    def fits(env: Any) -> bool:
        return hasattr(type(bare(env)), "agent_iter")

    def plain_loop(self, env: Any, seed: int, ask: Ask) -> Mapping[Agent, float]:
        env, returns = bare(env), defaultdict[Agent, float](float)
        env.reset(seed=seed)
        for agent in env.agent_iter():
            observation, reward, terminated, truncated, info = env.last()
            returns[agent] += checked_reward(agent, reward)
            env.step(None if terminated or truncated else ask({agent: (observation, info)})[agent])
        return returns

    def _reset(self, seed: int) -> Reply:
        self.env.reset(seed=seed)
        self._advances = {}
        if not self.env.agents:
            raise EnvContractError("has no agent to act after a reset")
        return self._until_a_move(Reply(infos=dict(self.env.infos)))

    def _step(self, actions: dict[Agent, Any]) -> Reply:
        env = self.env
        env.step(*actions.values())
        self._check_agents("a termination", env.terminations)
        self._check_agents("a truncation", env.truncations)
        playing = self.present.union(env.agents)
        rewards = {a: paid for a, paid in self._rewards(env.rewards).items() if a in playing}
        for agent, reward in rewards.items():
            self._advances[agent] = self._advances.get(agent, 0.0) + reward
        return self._until_a_move(Reply(infos=dict(env.infos), rewards=rewards))

    def _until_a_move(self, reply: Reply) -> Reply:
        env = self.env
        for _ in range(MOST_DEAD_STEPS):
            if not (agents := env.agents):
                break
            agent = env.agent_selection
            if agent not in self._seats:
                raise self._unknown("the turn", agent)
            observation, reward, terminated, truncated, reply.infos[agent] = env.last()
            self._settle(reply, agent, checked_reward(agent, reward))
            if observation is not None:
                reply.observations[agent] = observation
            if not (terminated or truncated):
                reply.acting = [agent]
                reply.left.pop(agent, None)  # it was brought back at once
                break
            reply.left[agent] = not terminated
            env.step(None)
        else:
            raise EnvContractError(
                f"keeps giving the turn to {agent!r}, who has finished. Start its step() by "
                "calling self._was_dead_step(action) for such an agent"
            )
        for agent in self.present.difference(agents):  # dropped without a dead step
            reply.left.setdefault(agent, bool(env.truncations.get(agent)))
            self._advances.pop(agent, None)
        self.present, reply.over = set(agents), not reply.acting
        return reply

    def _settle(self, reply: Reply, agent: Agent, earned: float) -> None:
        advance = self._advances.pop(agent, 0.0)
        reply.rewards[agent] = reply.rewards.get(agent, 0.0) + (earned - advance)
        if advance and not math.isclose(earned, advance, rel_tol=1e-3, abs_tol=1e-3):
            _warn_of_rewards(type(getattr(self.env, "unwrapped", self.env)).__name__)


@cache
def _warn_of_rewards(game: str) -> None:
    _logger.warning(
        "In %s, last() does not give the sum of the `rewards` since an agent's turn before. What "
        "it gives counts, as in PettingZoo's own loop. In step(), set the mover's "
        "_cumulative_rewards to 0, and then call _accumulate_rewards().",
        game,
    )
