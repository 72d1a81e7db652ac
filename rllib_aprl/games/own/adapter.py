"""One environment of a user's, PettingZoo's or RLlib's, read and checked step by step."""

import math
import reprlib
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, Space

from rllib_aprl.arrays import Floats
from rllib_aprl.games.base import seat_name
from rllib_aprl.games.own.guard import EnvContractError, seed_global_streams
from rllib_aprl.games.spaces import action_in, observation_row

Agent = Hashable
Spaces = tuple[Space[Any], Space[Any]]  # the observations' and the actions'
Flags = Mapping[Agent, Any]

_EVERYONE = "__all__"
_STEP_PARTS = ("observations", "rewards", "terminations", "truncations", "infos")


@dataclass
class Reply:
    """What a reset or a step told. An agent that it says nothing of is left out."""

    rows: dict[Agent, Floats]
    infos: Mapping[Agent, Any]
    rewards: dict[Agent, float] = field(default_factory=dict)
    # For those whose play ended here: whether it was cut short, and might have gone on.
    left: dict[Agent, bool] = field(default_factory=dict)
    back: bool = False  # whether anyone who had left has returned
    over: bool = False


def is_rllib(env: Any) -> bool:
    """By its interface, since this layer does not import Ray."""
    return hasattr(type(env), "get_observation_space") and not callable(env.observation_space)


def spaces_of(env: Any) -> dict[Agent, Spaces]:
    """Of every agent that may play, in the order in which the game lists them."""
    if hasattr(type(env), "agent_iter"):
        raise EnvContractError(
            "returns an AEC environment, in which agents take turns. Name its parallel_env, or "
            "wrap it in pettingzoo.utils.turn_based_aec_to_parallel"
        )
    if is_rllib(env):
        listed = env.possible_agents or env.observation_spaces or env.agents
        listed = listed or getattr(env, "_agent_ids", ())  # RLlib's older way
        agents = _in_order(listed)
        found = {a: (env.get_observation_space(a), env.get_action_space(a)) for a in agents}
    elif callable(getattr(env, "observation_space", None)):
        agents = _in_order(getattr(env, "possible_agents", []))
        found = {a: (env.observation_space(a), env.action_space(a)) for a in agents}
    else:
        raise EnvContractError(
            f"returns a {type(env).__name__}, which is neither a PettingZoo ParallelEnv nor an "
            "RLlib MultiAgentEnv"
        )
    if len(found) < 2:
        raise EnvContractError(f"lists {len(found)} possible_agents, and a game needs two or more")
    return found


def _in_order(agents: Iterable[Agent]) -> list[Agent]:
    return sorted(agents, key=str) if isinstance(agents, set | frozenset) else list(agents)


class EnvAdapter:
    """Knows who is to act: PettingZoo lists them, and RLlib gives only them an observation."""

    def __init__(self, env: Any, spaces: Mapping[Agent, Spaces]) -> None:
        self.env = env
        self.acting: list[Agent] = []
        self.present: set[Agent] = set()  # those who have joined, and not yet left
        self.gone: set[Agent] = set()  # those who have left, and not returned
        self._unlisted: set[Agent] = set()  # those of them that the last step did not list
        self._spaces = spaces
        self._rllib = is_rllib(env)
        self._seat_names = {seat_name(agent) for agent in spaces}
        # Actions come in the order of PettingZoo's `agents`, unless that may be a set's.
        self._by_seat = self._rllib or list(env.possible_agents) != list(spaces)

    @staticmethod
    def seed_for(episode_seed: int) -> int:
        """Many games pass their seed on to something that takes only 31 bits."""
        return episode_seed % (1 << 31)

    def reset(self, seed: int) -> Reply:
        seed_global_streams(self.seed_for(seed))
        parts = self.env.reset(seed=self.seed_for(seed))
        observations, infos = _checked("reset", parts, ("observations", "infos"))
        reply = Reply(self._rows(observations), infos)
        self.present, self.gone, self._unlisted = set(), set(), set()
        self._call_up(reply)
        if not self.acting:
            raise EnvContractError("has no agent to act after a reset")
        return reply

    def step(self, rows: Mapping[Agent, Floats]) -> Reply:
        """`rows` has an answer from each of `acting`."""
        actions = {agent: action_in(self._spaces[agent][1], rows[agent]) for agent in self.acting}
        parts = _checked("step", self.env.step(actions), _STEP_PARTS)
        observations, rewards, terminations, truncations, infos = parts
        self._check_agents("a termination", terminations)
        self._check_agents("a truncation", truncations)
        reply = Reply(self._rows(observations), infos, self._rewards(rewards))
        if self.gone:
            self._readmit(reply, terminations, truncations)
        for agent in self._spaces:
            if terminations.get(agent) or truncations.get(agent):
                self.gone.add(agent)
                if agent in self.present:
                    reply.left[agent] = not terminations.get(agent)
        self._call_up(reply)
        all_over = terminations.get(_EVERYONE) or truncations.get(_EVERYONE)
        nobody_left = len(self.gone) == len(self._spaces) if self._rllib else not self.acting
        reply.over = bool(all_over or nobody_left)
        if reply.over or not self._rllib:
            timed_out = bool(truncations.get(_EVERYONE)) and not terminations.get(_EVERYONE)
            for agent in self.present - set(() if reply.over else self.acting):
                reply.left.setdefault(agent, timed_out)
        self.present -= reply.left.keys()
        self.gone.update(reply.left)
        if self.gone:
            self._unlisted = self.gone.difference(self._listed(reply))
        return reply

    def _listed(self, reply: Reply) -> Collection[Agent]:
        return reply.rows if self._rllib else self.env.agents

    def _readmit(self, reply: Reply, terminations: Flags, truncations: Flags) -> None:
        """Some games go on listing the dead, so one who stayed listed must be said to live."""
        for agent in self.gone.intersection(self._listed(reply)):
            ended = terminations.get(agent) or truncations.get(agent)
            said_to_live = agent in terminations and agent in reply.rows
            if not ended and (agent in self._unlisted or said_to_live):
                self.gone.remove(agent)
                reply.back = True

    def _call_up(self, reply: Reply) -> None:
        listed = self._listed(reply)
        self.acting = [agent for agent in listed if agent not in self.gone]
        for agent in self.acting:
            if agent not in reply.rows:
                raise EnvContractError(f"gave no observation to {agent!r}, who is among its agents")
        self.present.update(self.acting)
        if self._by_seat or isinstance(listed, set | frozenset):
            self.acting = [agent for agent in self._spaces if agent in self.acting]

    def _rows(self, observations: Mapping[Agent, Any]) -> dict[Agent, Floats]:
        rows = {}
        for agent, observation in observations.items():
            if agent not in self._spaces:
                # PettingZoo allows further keys, such as one for what all agents see.
                if self._rllib or agent in self.env.agents or seat_name(agent) in self._seat_names:
                    raise self._unknown("an observation", agent)
                continue
            space = self._spaces[agent][0]
            try:
                rows[agent] = observation_row(space, observation)
            except ValueError as error:
                raise EnvContractError(f"gave {agent!r} a bad observation: {error}") from None
            if not isinstance(space, Discrete) and not np.isfinite(rows[agent]).all():
                raise EnvContractError(f"gave {agent!r} an observation with NaN or infinity in it")
        return rows

    def _rewards(self, rewards: Mapping[Agent, Any]) -> dict[Agent, float]:
        self._check_agents("a reward", rewards)
        paid = {agent: _reward(agent, rewards[agent]) for agent in self._spaces if agent in rewards}
        if not paid and rewards.get(_EVERYONE):  # beside the agents' own, it is only a total
            raise self._unknown("a reward", _EVERYONE)
        return paid

    def _check_agents(self, what: str, by_agent: Mapping[Agent, Any]) -> None:
        for agent in by_agent:
            if agent not in self._spaces and agent != _EVERYONE:
                raise self._unknown(what, agent)

    def _unknown(self, what: str, agent: Agent) -> EnvContractError:
        return EnvContractError(
            f"gave {what} to {agent!r}, which is not in its possible_agents, "
            f"{reprlib.repr(list(self._spaces))}"
        )


def _reward(agent: Agent, given: Any) -> float:
    try:
        reward = float(given.item() if isinstance(given, np.ndarray) else given)
    except (TypeError, ValueError):
        reward = math.nan
    if not math.isfinite(reward):
        raise EnvContractError(
            f"gave {agent!r} the reward {reprlib.repr(given)}, which is not one finite number"
        )
    return reward


def _checked(method: str, parts: Any, names: tuple[str, ...]) -> tuple[Mapping[Agent, Any], ...]:
    if not isinstance(parts, tuple | list) or len(parts) != len(names):
        given = f"{len(parts)} values" if isinstance(parts, tuple) else f"a {type(parts).__name__}"
        raise EnvContractError(f"returns {given} from {method}(), not ({', '.join(names)})")
    for name, part in zip(names, parts, strict=True):
        if type(part) is not dict and not isinstance(part, Mapping):  # the first is quicker
            raise EnvContractError(
                f"returns its {name} from {method}() as a {type(part).__name__}, not as a dict by "
                "agent"
            )
    return tuple(parts)
