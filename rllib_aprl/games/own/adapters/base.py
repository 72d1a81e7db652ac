"""One environment of someone else's, read and checked step by step."""

import math
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from gymnasium.spaces import Discrete, Space

from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.games.base import Seat
from rllib_aprl.games.legal_moves import MASK_KEYS, find_mask, read_mask
from rllib_aprl.games.own.guard import EnvContractError, seed_global_streams
from rllib_aprl.games.own.luck import generators_in, seed_generators
from rllib_aprl.games.spaces import action_in, observation_row

Agent = Hashable
Spaces = tuple[Space[Any], Space[Any]]  # the observations' and the actions'

# From each mover's observation and info, to its action.
Ask = Callable[[Mapping[Agent, tuple[Any, Any]]], dict[Agent, Any]]

EVERYONE = "__all__"

_NO_MASK = (
    "No action mask was found, so every move counted as legal. If the game has one under another "
    "key, add '; action_mask=KEY' to its name"
)


@dataclass
class Reply:
    """What a reset or a step told. An agent that it says nothing of is left out."""

    observations: dict[Agent, Any] = field(default_factory=dict)
    infos: dict[Agent, Any] = field(default_factory=dict)
    rewards: dict[Agent, float] = field(default_factory=dict)
    acting: list[Agent] = field(default_factory=list)  # in the next step
    # For those whose play ended here: whether it was truncated, and might have gone on.
    left: dict[Agent, bool] = field(default_factory=dict)
    over: bool = False
    forfeited: list[Agent] = field(default_factory=list)
    # `EnvAdapter` makes these two of the observations and infos.
    rows: dict[Agent, Floats] = field(default_factory=dict)
    legal: dict[Agent, Bools] = field(default_factory=dict)


class EnvAdapter(ABC):
    """A subclass speaks one library's language, in that library's own observations and actions."""

    kind: ClassVar[str]  # in words, as in "a PettingZoo AECEnv"

    def __init__(
        self, env: Any, seats: Mapping[Agent, Seat], mask_keys: Sequence[str] = MASK_KEYS
    ) -> None:
        self.env = env
        self.acting: list[Agent] = []
        self.present: set[Agent] = set()  # those who have joined, and not yet left
        self._seats = seats
        self._mask_keys = mask_keys
        self._masked = {agent for agent, seat in seats.items() if mask_keys and seat.choices}
        self._gave_mask = False
        self._generators = generators_in(env)  # those that it was made with

    @staticmethod
    @abstractmethod
    def fits(env: Any) -> bool:
        """Whether `env` is of this kind."""

    @staticmethod
    def spaces_of(env: Any) -> dict[Agent, Spaces]:
        """Of every agent that may play, in the order in which the game lists them."""
        agents = in_order(getattr(env, "possible_agents", []))
        return {agent: (env.observation_space(agent), env.action_space(agent)) for agent in agents}

    @abstractmethod
    def _reset(self, seed: int) -> Reply:
        """It must give an observation to each of its `acting`, as `_step` must."""

    @abstractmethod
    def _step(self, actions: dict[Agent, Any]) -> Reply:
        """Plays an action of each of `acting`, and keeps `present` up to date."""

    @abstractmethod
    def plain_loop(self, env: Any, seed: int, ask: Ask) -> Mapping[Agent, float]:
        """The returns of the episode that this has just played, played again in another `env`.

        It is the loop that the library's manual shows, against which the two above are checked.
        """

    @property
    def turn_based(self) -> bool:
        """Whether an agent may have to wait, as far as the game's start shows."""
        return True

    def clone(self) -> Self | None:
        """One that goes on exactly as this would, if the library can make it."""
        return None

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()

    @staticmethod
    def seed_for(episode_seed: int) -> int:
        """Many games pass their seed on to something that takes only 31 bits."""
        return episode_seed % (1 << 31)

    def seed_streams(self, seed: int) -> None:
        """Many games seed their luck only as they are made, so all copies would play alike."""
        seed_global_streams(seed)
        seed_generators(self._generators, seed)

    def reset(self, seed: int) -> Reply:
        self.seed_streams(self.seed_for(seed))
        self.present = set()
        return self._read(self._reset(self.seed_for(seed)))

    def step(self, rows: Mapping[Agent, Floats]) -> Reply:
        """`rows` has an answer from each of `acting`."""
        actions = {a: action_in(self._seats[a].original_spaces[1], rows[a]) for a in self.acting}
        try:
            reply = self._step(actions)
        except Exception as error:
            if self._masked and not self._gave_mask:
                error.add_note(_NO_MASK)
            raise
        return self._read(reply)

    def _read(self, reply: Reply) -> Reply:
        self.acting = reply.acting
        for agent, observation in reply.observations.items():
            reply.rows[agent] = self._row(agent, observation)
        for agent in reply.acting:
            if agent not in reply.rows:
                raise EnvContractError(f"gave no observation to {agent!r}, who is among its agents")
            if agent in self._masked and not reply.over:
                mask = find_mask(self._mask_keys, reply.observations[agent], reply.infos.get(agent))
                if mask is not None:
                    reply.legal[agent] = self._legal(agent, mask)
        self._gave_mask |= bool(reply.legal)
        return reply

    def _row(self, agent: Agent, observation: Any) -> Floats:
        seat = self._seats[agent]
        space, dtype = seat.original_spaces[0], seat.observation_space.dtype
        try:
            row = observation_row(space, observation, dtype)
        except ValueError as error:
            raise EnvContractError(f"gave {agent!r} a bad observation: {error}") from None
        if not isinstance(space, Discrete) and dtype != np.uint8 and not np.isfinite(row).all():
            raise EnvContractError(f"gave {agent!r} an observation with NaN or infinity in it")
        return row

    def _legal(self, agent: Agent, mask: Any) -> Bools:
        try:
            return read_mask(self._seats[agent], mask)
        except ValueError as error:
            raise EnvContractError(
                f"gave {agent!r} a bad action mask: {error}. If that is not meant as its legal "
                "moves, add '; action_mask=none' to its name"
            ) from None

    def _rewards(self, rewards: Mapping[Agent, Any]) -> dict[Agent, float]:
        self._check_agents("a reward", rewards)
        paid = {a: checked_reward(a, rewards[a]) for a in self._seats if a in rewards}
        if not paid and rewards.get(EVERYONE):  # beside the agents' own, it is only a total
            raise self._unknown("a reward", EVERYONE)
        return paid

    def _check_agents(self, what: str, agents: Iterable[Agent]) -> None:
        for agent in agents:
            if agent not in self._seats and agent != EVERYONE:
                raise self._unknown(what, agent)

    def _unknown(self, what: str, agent: Agent) -> EnvContractError:
        return EnvContractError(
            f"gave {what} to {agent!r}, which is not in its possible_agents, "
            f"{reprlib.repr(list(self._seats))}"
        )


def in_order(agents: Iterable[Agent]) -> list[Agent]:
    return sorted(agents, key=str) if isinstance(agents, set | frozenset) else list(agents)


def checked_reward(agent: Agent, given: Any) -> float:
    try:
        reward = float(given.item() if isinstance(given, np.ndarray) else given)
    except (TypeError, ValueError):
        reward = math.nan
    if not math.isfinite(reward):
        raise EnvContractError(
            f"gave {agent!r} the reward {reprlib.repr(given)}, which is not one finite number"
        )
    return reward
