"""PettingZoo's `ParallelEnv` and RLlib's `MultiAgentEnv`, whose steps take and give dicts."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from pettingzoo.utils.conversions import turn_based_aec_to_parallel_wrapper

from rllib_aprl.games.base import seat_name
from rllib_aprl.games.own.adapters.base import (
    EVERYONE,
    Agent,
    Ask,
    EnvAdapter,
    Reply,
    Spaces,
    in_order,
)
from rllib_aprl.games.own.guard import EnvContractError
from rllib_aprl.games.spaces import action_in

Flags = Mapping[Agent, Any]

_STEP_PARTS = ("observations", "rewards", "terminations", "truncations", "infos")
_MOST_WRAPPERS = 50


class ParallelAdapter(EnvAdapter):
    """It lists those who are to act, as its `agents`."""

    kind = "a PettingZoo ParallelEnv"

    def __init__(self, env: Any, *args: Any) -> None:
        super().__init__(env, *args)
        self._called: list[Agent] = []  # those from whom the next step expects an action
        self._gone: set[Agent] = set()  # those who have left, and not returned
        self._unlisted: set[Agent] = set()  # those of them that the last step did not list
        self._seat_names = {seat.name for seat in self._seats.values()}
        self._turns = _turn_based_game_in(env)

    @staticmethod
    def fits(env: Any) -> bool:
        return callable(getattr(env, "observation_space", None))

    @property
    def turn_based(self) -> bool:
        return self._turns is not None

    def plain_loop(self, env: Any, seed: int, ask: Ask) -> Mapping[Agent, float]:
        observations, infos = env.reset(seed=seed)
        returns, done = defaultdict[Agent, float](float), dict[Agent, bool]()
        while not done.get(EVERYONE) and (live := [a for a in env.agents if not done.get(a)]):
            turn = _turn_based_game_in(env)
            movers = live if turn is None else [turn.agent_selection]
            asked = ask({agent: (observations[agent], infos.get(agent)) for agent in movers})
            actions = {a: asked[a] if a in asked else self._any_action(a) for a in live}
            observations, rewards, *flags, infos = env.step(actions)
            for agent, reward in self._rewards(rewards).items():
                returns[agent] += reward
            done = {a: ended for a, ended in (done | _ended(*flags)).items() if a in env.agents}
            done[EVERYONE] = _ended(*flags).get(EVERYONE, False)
        return returns

    def _reset(self, seed: int) -> Reply:
        reply = self._reply(
            *_checked("reset", self.env.reset(seed=seed), ("observations", "infos"))
        )
        self._gone, self._unlisted = set(), set()
        self._call_up(reply)
        if not reply.acting:
            raise EnvContractError("has no agent to act after a reset")
        return reply

    def _step(self, actions: dict[Agent, Any]) -> Reply:
        if self._turns is not None:  # the wrappers around it expect an action from each
            actions = {agent: self._any_action(agent) for agent in self._called} | actions
        parts = _checked("step", self.env.step(actions), _STEP_PARTS)
        observations, rewards, terminations, truncations, infos = parts
        self._check_agents("a termination", terminations)
        self._check_agents("a truncation", truncations)
        reply = self._reply(observations, infos)
        reply.rewards = self._rewards(rewards)
        if self._gone:
            self._readmit(reply, terminations, truncations)
        for agent in self._seats:
            if terminations.get(agent) or truncations.get(agent):
                self._gone.add(agent)
                if agent in self.present:
                    reply.left[agent] = not terminations.get(agent)
        self._call_up(reply)
        reply.over = bool(terminations.get(EVERYONE) or truncations.get(EVERYONE) or self._empty())
        timed_out = bool(truncations.get(EVERYONE)) and not terminations.get(EVERYONE)
        for agent in self.present if reply.over else self._dropped():
            reply.left.setdefault(agent, timed_out)
        self.present -= reply.left.keys()
        self._gone.update(reply.left)
        if self._gone:
            self._unlisted = self._gone.difference(self._listed(reply))
        return reply

    def _listed(self, reply: Reply) -> Collection[Agent]:
        """In the order in which their actions are given: the game's, unless that may be a set's."""
        agents: Collection[Agent] = self.env.agents
        if isinstance(agents, set | frozenset) or list(self.env.possible_agents) != [*self._seats]:
            return [agent for agent in self._seats if agent in agents]
        return agents

    def _empty(self) -> bool:
        return not self._called

    def _dropped(self) -> Collection[Agent]:
        return self.present.difference(self._called)

    def _may_add(self, key: Agent) -> bool:
        """PettingZoo allows further observations, such as one for what all agents see."""
        return key not in self.env.agents and seat_name(key) not in self._seat_names

    def _reply(self, observations: Mapping[Agent, Any], infos: Mapping[Agent, Any]) -> Reply:
        for key in observations:
            if key not in self._seats and not self._may_add(key):
                raise self._unknown("an observation", key)
        return Reply({a: seen for a, seen in observations.items() if a in self._seats}, dict(infos))

    def _readmit(self, reply: Reply, terminations: Flags, truncations: Flags) -> None:
        """Some games go on listing the dead, so one who stayed listed must be said to live."""
        for agent in self._gone.intersection(self._listed(reply)):
            ended = terminations.get(agent) or truncations.get(agent)
            said_to_live = agent in terminations and agent in reply.observations
            if not ended and (agent in self._unlisted or said_to_live):
                self._gone.remove(agent)

    def _call_up(self, reply: Reply) -> None:
        reply.acting = self._called = [a for a in self._listed(reply) if a not in self._gone]
        self.present.update(self._called)
        if self._turns is not None and self._called:
            reply.acting = [self._turns.agent_selection]

    def _any_action(self, agent: Agent) -> Any:
        seat = self._seats[agent]
        return action_in(seat.original_spaces[1], np.zeros(seat.action_size))


class RllibAdapter(ParallelAdapter):
    """It gives an observation only to those who are to act."""

    kind = "an RLlib MultiAgentEnv"

    @staticmethod
    def fits(env: Any) -> bool:
        """By its interface, since this layer does not import Ray."""
        return hasattr(type(env), "get_observation_space") and not callable(env.observation_space)

    @staticmethod
    def spaces_of(env: Any) -> dict[Agent, Spaces]:
        listed = env.possible_agents or env.observation_spaces or env.agents
        agents = in_order(listed or getattr(env, "_agent_ids", ()))  # RLlib's older way
        return {a: (env.get_observation_space(a), env.get_action_space(a)) for a in agents}

    @property
    def turn_based(self) -> bool:
        return len(self.acting) < len(self._seats)

    def plain_loop(self, env: Any, seed: int, ask: Ask) -> Mapping[Agent, float]:
        if self._turns is not None:
            return super().plain_loop(getattr(env, "par_env", env), seed, ask)
        observations, infos = env.reset(seed=seed)
        returns, done = defaultdict[Agent, float](float), dict[Agent, bool]()
        while not done.get(EVERYONE) and not all(map(done.get, self._seats)):
            movers = [agent for agent in self._seats if agent in observations]
            actions = ask({a: (observations[a], infos.get(a)) for a in movers if not done.get(a)})
            observations, rewards, *flags, infos = env.step(actions)
            for agent, reward in self._rewards(rewards).items():
                returns[agent] += reward
            done = {a: ended for a, ended in done.items() if a in movers or a not in observations}
            done |= _ended(*flags)
        return returns

    def _listed(self, reply: Reply) -> Collection[Agent]:
        return [agent for agent in self._seats if agent in reply.observations]

    def _empty(self) -> bool:
        return len(self._gone) == len(self._seats)

    def _dropped(self) -> Collection[Agent]:
        return ()

    def _may_add(self, key: Agent) -> bool:
        return False


def _ended(terminations: Flags, truncations: Flags) -> dict[Agent, bool]:
    told = (*terminations, *truncations)
    return {agent: bool(terminations.get(agent) or truncations.get(agent)) for agent in told}


def _turn_based_game_in(env: Any) -> Any | None:
    """If `turn_based_aec_to_parallel` lies under other wrappers, only that game knows the mover."""
    for _ in range(_MOST_WRAPPERS):
        if isinstance(env, turn_based_aec_to_parallel_wrapper):
            return env.aec_env
        own = getattr(env, "__dict__", {})
        env = own.get("env", own.get("par_env"))
    return None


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
