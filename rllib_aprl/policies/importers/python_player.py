"""Plays a seat with a user's own Python object."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.dice import Dice
from rllib_aprl.errors import AprlError, InputError, RunError
from rllib_aprl.games import Seat
from rllib_aprl.games.own.guard import EnvContractError, Guard, seed_global_streams
from rllib_aprl.policies.base import Decision, Player
from rllib_aprl.policies.importers.answers import (
    MAX_MEMORY,
    checked_actions,
    rows_of,
    trial_observations,
)
from rllib_aprl.policies.importers.parcel import Parcel
from rllib_aprl.policies.network_player import torch_threads

_TRIAL_GAMES = 3
_FORM = "act(observations), which may also take `memory` and `dice`"


class PythonPlayer(Player):
    """The object is a function of the observations, or has one called `act`."""

    opaque = True

    def __init__(self, parcel: Parcel, seat: Seat, name: str) -> None:
        self._parcel = parcel
        self._seat = seat
        self._name = name
        self._guard = Guard()
        if not callable(self._function):
            raise InputError(f"{name} is not a player: it has no method {_FORM}.")
        self._wants = _extra_parameters(self._function)
        self.memory_size = getattr(parcel.content, "memory_size", 0)
        if not isinstance(self.memory_size, int) or not 0 <= self.memory_size <= MAX_MEMORY:
            raise InputError(f"The memory_size of {name} must be from 0 to {MAX_MEMORY:,}.")
        if self.memory_size and "memory" not in self._wants:
            raise InputError(f"{name} has a memory_size, so its `act` must take `memory`.")
        is_module = isinstance(self._function, torch.nn.Module)
        self.rounds_by_batch = getattr(parcel.content, "rounds_by_batch", is_module)
        seen, dice = trial_observations(seat, _TRIAL_GAMES), Dice.from_seed(0)
        self._decide(seen, self.blank_memory(len(seen)), dice.fork(range(len(seen))), InputError)

    def act(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None = None
    ) -> Decision:
        return self._decide(observations, memory, dice, RunError)

    def fingerprint(self) -> str:
        return self._parcel.fingerprint

    @property
    def _function(self) -> Any:
        content = self._parcel.content
        return getattr(content, "act", content)

    def _decide(
        self, observations: Floats, memory: Floats, dice: Dice | None, failure: type[AprlError]
    ) -> Decision:
        seen: Any = np.array(observations, np.float32)
        offered: dict[str, Any] = {"memory": memory.copy(), "dice": dice}
        guard = self._guard(f"The player {self._name}")
        try:
            with guard, torch.random.fork_rng([]), torch_threads(1), torch.no_grad():
                if dice is not None:  # for an object that samples without them
                    seed_global_streams(seed := int(dice.keys.sum()) % 2**32)
                    torch.default_generator.manual_seed(seed)
                if isinstance(self._function, torch.nn.Module):
                    seen, offered["memory"] = torch.from_numpy(seen), torch.tensor(memory)
                answer = self._function(seen, **{key: offered[key] for key in self._wants})
        except EnvContractError as error:
            raise failure(f"{self._name} {error}.") from error
        try:
            return self._decision(answer, memory)
        except (TypeError, ValueError) as error:
            raise failure(f"{self._name} cannot play '{self._seat.name}': {error}.") from error

    def _decision(self, answer: Any, memory: Floats) -> Decision:
        games = len(memory)
        if isinstance(answer, Decision):
            answer = (answer.actions, answer.memory) if self.memory_size else answer.actions
        if self.memory_size:
            if not isinstance(answer, tuple) or len(answer) != 2:
                raise ValueError("it has a memory, so it must return (actions, memory)")
            answer, memory = answer[0], rows_of(answer[1], games, self.memory_size, "its memories")
        return Decision(checked_actions(answer, games, self._seat), memory)


def _extra_parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    try:
        names = list(inspect.signature(getattr(function, "forward", function)).parameters)
    except ValueError:  # not every callable has a signature
        return ()
    return tuple(name for name in names[1:] if name in ("memory", "dice"))
