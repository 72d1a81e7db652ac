"""Fixes one seat of a game to a player, which leaves a game for the others."""

from collections.abc import Mapping, Sequence
from typing import Any

from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import BaseParallelWrapper
from pettingzoo.utils.conversions import turn_based_aec_to_parallel_wrapper

from rllib_aprl.errors import InputError, suggestion
from rllib_aprl.games.single import TO_ACT, BySeat, game_behind
from rllib_aprl.rollout.adapters.stand_in import Players, StandIn

Results = tuple[BySeat, BySeat, BySeat, BySeat, BySeat]


def as_parallel(env: ParallelEnv | AECEnv) -> ParallelEnv:
    return turn_based_aec_to_parallel_wrapper(env) if isinstance(env, AECEnv) else env


class Curry(BaseParallelWrapper):
    """`env` without the agent `seat`, which `players` plays: one, or a pool drawn from per episode.

    Each remaining agent's `info["curried"][seat]` has the `member` of the pool that is playing
    and, after a step, the `activations` named in `capture` behind its action in that step.

    In a game with turns, a step goes on until one of the remaining agents is to act, as its
    `info["to_act"]` says, and adds up the rewards on the way.
    """

    def __init__(
        self,
        env: ParallelEnv | AECEnv,
        seat: str,
        players: Players,
        *,
        deterministic: bool = False,
        capture: Sequence[str] = (),
    ) -> None:
        super().__init__(env := as_parallel(env))
        if seat not in env.possible_agents:
            names = map(str, env.possible_agents)
            raise InputError(f"There is no agent '{seat}'. {suggestion(str(seat), names)}")
        self.possible_agents = [agent for agent in env.possible_agents if agent != seat]
        if not self.possible_agents:
            raise InputError(f"'{seat}' is the only agent left, so it cannot be fixed.")
        self.observation_spaces = {a: env.observation_space(a) for a in self.possible_agents}
        self.action_spaces = {a: env.action_space(a) for a in self.possible_agents}
        self._seat = seat
        spaces = env.observation_space(seat), env.action_space(seat)
        self._stand_in = StandIn(
            players, game_behind(env), str(seat), spaces, deterministic, capture
        )
        self._turns = _turn_based_core(env)
        self._last_seen: Any = None
        self._infos: BySeat = {}
        self._activations: Mapping[str, Any] = {}
        # What happened before the others' first move, which only a step can tell them.
        self._opening: Results = {}, {}, {}, {}, {}
        self._starters: list[str] = []

    @property
    def agents(self) -> list[str]:
        return self._playing() or self._starters

    def reset(
        self, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[BySeat, BySeat]:
        observations, infos = self.env.reset(seed=seed, options=options)
        self._stand_in.begin(seed)
        self._note(observations, infos)
        self._starters, self._activations = self._playing(), {}
        self._opening = dict(observations), {}, {}, {}, dict(self._infos)
        self._play_own_turns(self._opening)
        self._activations = {}
        return self._others(self._opening[0]), self._annotated(self._opening[4])

    def step(self, actions: Mapping[str, Any]) -> Results:
        results, self._opening = self._opening, ({}, {}, {}, {}, {})
        already_over = self._starters and not self._playing()
        self._starters, self._activations = [], {}
        if not already_over:
            self._play(actions, results)
            self._play_own_turns(results)
        observations, rewards, terminated, truncated = map(self._others, results[:4])
        return observations, rewards, terminated, truncated, self._annotated(results[4])

    def _playing(self) -> list[str]:
        return [agent for agent in self.env.agents if agent != self._seat]

    def _is_to_act(self, agent: str) -> bool:
        return bool(self._infos.get(agent, {}).get(TO_ACT, True))

    def _play_own_turns(self, results: Results) -> None:
        while (others := self._playing()) and not any(map(self._is_to_act, others)):
            self._play({}, results)

    def _play(self, actions: Mapping[str, Any], results: Results) -> None:
        """One step of `env`, added to `results`."""
        everyone, seat = dict(actions), self._seat
        # In some games, an agent joins late or leaves early.
        if seat in self.env.agents and self._is_to_act(seat):
            info = self._infos.get(seat, {})
            everyone[seat], self._activations = self._stand_in.act(self._last_seen, info)
        observations, rewards, terminated, truncated, infos = self.env.step(everyone)
        self._note(observations, infos)
        earned = results[1]
        summed = {a: earned[a] + new if a in earned else new for a, new in rewards.items()}
        news = observations, summed, terminated, truncated, self._infos
        for so_far, new in zip(results, news, strict=True):
            so_far.update(new)

    def _note(self, observations: BySeat, infos: BySeat) -> None:
        self._last_seen, self._infos = observations.get(self._seat), infos
        if self._turns is not None:
            mover = self._turns.agent_selection if self._turns.agents else None
            self._infos = {a: {**info, TO_ACT: a == mover} for a, info in infos.items()}

    def _others(self, by_seat: BySeat) -> BySeat:
        return {agent: value for agent, value in by_seat.items() if agent != self._seat}

    def _annotated(self, infos: BySeat) -> BySeat:
        note = {"member": self._stand_in.member} | (
            {"activations": self._activations} if self._activations else {}
        )
        return {
            agent: {**info, "curried": {**info.get("curried", {}), self._seat: note}}
            for agent, info in self._others(infos).items()
        }


def _turn_based_core(env: ParallelEnv) -> AECEnv | None:
    """The environment whose turns `env` takes, unless another `Curry` tells them."""
    while isinstance(env, BaseParallelWrapper) and not isinstance(env, Curry):
        env = env.env
    return env.aec_env if isinstance(env, turn_based_aec_to_parallel_wrapper) else None
