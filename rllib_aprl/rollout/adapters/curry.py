"""Fixes one seat of a game to a player, which leaves a game for the others."""

from collections.abc import Mapping, Sequence
from typing import Any

from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper

from rllib_aprl.errors import InputError, suggestion
from rllib_aprl.games.single import BySeat, game_behind
from rllib_aprl.rollout.adapters.stand_in import Players, StandIn


class Curry(BaseParallelWrapper):
    """`env` without the agent `seat`, which `players` plays: one, or a pool drawn from per episode.

    Each remaining agent's `info["curried"][seat]` has the `member` of the pool that is playing
    and, after a step, the `activations` named in `capture` behind its action in that step.
    """

    def __init__(
        self,
        env: ParallelEnv,
        seat: str,
        players: Players,
        *,
        deterministic: bool = False,
        capture: Sequence[str] = (),
    ) -> None:
        super().__init__(env)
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
        self._last_seen: Any = None

    @property
    def agents(self) -> list[str]:
        return [agent for agent in self.env.agents if agent != self._seat]

    def reset(
        self, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[BySeat, BySeat]:
        observations, infos = self.env.reset(seed=seed, options=options)
        self._stand_in.begin(seed)
        self._last_seen = observations.get(self._seat)
        return self._others(observations), self._annotated(infos, {})

    def step(self, actions: Mapping[str, Any]) -> tuple[BySeat, BySeat, BySeat, BySeat, BySeat]:
        everyone, activations = dict(actions), dict[str, Any]()
        if self._seat in self.env.agents:  # in some games, an agent joins late or leaves early
            everyone[self._seat], activations = self._stand_in.act(self._last_seen)
        observations, rewards, terminated, truncated, infos = self.env.step(everyone)
        self._last_seen = observations.get(self._seat)
        return (
            self._others(observations),
            self._others(rewards),
            self._others(terminated),
            self._others(truncated),
            self._annotated(infos, activations),
        )

    def _others(self, by_seat: BySeat) -> BySeat:
        return {agent: value for agent, value in by_seat.items() if agent != self._seat}

    def _annotated(self, infos: BySeat, activations: Mapping[str, Any]) -> BySeat:
        note = {"member": self._stand_in.member} | (
            {"activations": activations} if activations else {}
        )
        return {
            agent: {**info, "curried": {**info.get("curried", {}), self._seat: note}}
            for agent, info in self._others(infos).items()
        }
