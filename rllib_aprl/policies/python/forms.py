"""The two ways to call a user's object: with flat rows for many games, or as a bot for one."""

import inspect
import pickle
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch

from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.dice import Dice
from rllib_aprl.errors import AprlError, InputError
from rllib_aprl.games import Seat
from rllib_aprl.games.legal_moves import ACTION_MASK
from rllib_aprl.games.own.guard import EnvContractError, Guard, seed_global_streams
from rllib_aprl.games.spaces import action_row, by_entry, observation_in
from rllib_aprl.policies.base import Decision, Player
from rllib_aprl.policies.importers.answers import MAX_MEMORY, checked_actions, rows_of
from rllib_aprl.policies.network_player import torch_threads
from rllib_aprl.policies.python.state import CopyError, StateSnapshot

BOT_PREFIX = "bot:"

_FOR_BOTS = ("legal", "action_masks", ACTION_MASK, "info", "agent", "deterministic")
_SUM_TOLERANCE = 1e-4  # of probabilities


class Question(NamedTuple):
    """The arguments of `Player.act`."""

    observations: Floats
    memory: Floats
    dice: Dice | None
    legal: Bools | None


@contextmanager
def running(guard: Guard, name: str, failure: type[AprlError]) -> Iterator[None]:
    """Surrounds calls into the player `name`, and turns what goes wrong there into `failure`."""
    try:
        with (
            guard(f"The player {name}"),
            torch.random.fork_rng([]),
            torch_threads(1),
            torch.no_grad(),
        ):
            yield
    except EnvContractError as error:
        raise failure(f"{name} {error}.") from error


def seed_everything(dice: Dice) -> None:
    """For an object that samples without them."""
    seed_global_streams(seed := int(dice.keys.sum()) % 2**32)
    torch.default_generator.manual_seed(seed)


class BatchForm:
    """The object is a function of the observations, or has one called `act`."""

    def __init__(self, content: Any, seat: Seat, name: str) -> None:
        self._seat = seat
        if not callable(function := getattr(content, "act", content)):
            raise InputError(f"{name} is not a player: it has no method act(observations).")
        first, *others = _parameters(function) or [""]
        self._wants = {key: key for key in others if key in ("memory", "dice", "legal")}
        if isinstance(content, Player):  # whatever it calls them
            self._wants = dict(zip(others, ("memory", "dice"), strict=False)) | self._wants
        self.memory_size = getattr(content, "memory_size", 0)
        if not isinstance(self.memory_size, int) or not 0 <= self.memory_size <= MAX_MEMORY:
            raise InputError(f"The memory_size of {name} must be from 0 to {MAX_MEMORY:,}.")
        if self.memory_size and "memory" not in self._wants.values():
            raise InputError(f"{name} has a memory_size, so its `act` must take `memory`.")
        self.takes_dice = "dice" in self._wants.values()
        self.takes_tensors = isinstance(function, torch.nn.Module)
        self.surely_batched = bool(
            first == "observations"
            or self.takes_tensors
            or {"memory", "dice"} & {*self._wants.values()}
            or getattr(content, "batched", None) is True
        )

    def answer(self, content: Any, question: Question) -> Decision:
        """Call it while `running`."""
        answer = self._call(getattr(content, "act", content), self._wants, question)
        with _checking(self._seat):
            return self._decision(answer, question.memory)

    def probabilities(self, content: Any, question: Question) -> Floats | None:
        """What its optional method of that name answers. Call it while `running`."""
        function, choices = getattr(content, "probabilities", None), self._seat.choices
        if not callable(function) or not choices:
            return None
        wants = {key: key for key in _parameters(function)[1:] if key in ("memory", "legal")}
        if (answer := self._call(function, wants, question)) is None:
            return None
        with _checking(self._seat):
            shape = rows_of(answer, len(question.memory), sum(choices), "its probabilities").shape
            entries = by_entry(np.asarray(answer, np.float64).reshape(shape), choices)
            if any((e < 0).any() or (abs(e.sum(1) - 1) > _SUM_TOLERANCE).any() for e in entries):
                raise ValueError("its probabilities must be 0 or more, and add up to 1")
        return np.hstack([each / each.sum(axis=1, keepdims=True) for each in entries])

    def _call(self, function: Callable[..., Any], wants: dict[str, str], question: Question) -> Any:
        observations, memory, dice, legal = question
        seen: Any = np.array(observations, np.float32)
        offered: dict[str, Any] = {"memory": memory.copy(), "dice": dice}
        if "legal" in wants.values():
            offered["legal"] = _allowed(self._seat, legal, len(seen))
        if self.takes_tensors:
            seen = torch.from_numpy(seen)
            offered |= {k: torch.from_numpy(v) for k, v in offered.items() if hasattr(v, "shape")}
        if dice is not None:
            seed_everything(dice)
        return function(seen, **{name: offered[meaning] for name, meaning in wants.items()})

    def _decision(self, answer: Any, memory: Floats) -> Decision:
        games, lost = len(memory), None
        if isinstance(answer, Decision):
            lost = answer.lost
            answer = (answer.actions, answer.memory) if self.memory_size else answer.actions
        if self.memory_size:
            if not isinstance(answer, tuple) or len(answer) != 2:
                raise ValueError("it has a memory, so it must return (actions, memory)")
            answer, memory = answer[0], rows_of(answer[1], games, self.memory_size, "its memories")
        return Decision(checked_actions(answer, games, self._seat), memory, lost=lost)


class BotForm:
    """The object gets one observation as the game has it, and answers with the game's action."""

    memory_size = 0
    takes_dice = False

    def __init__(self, content: Any, seat: Seat, name: str) -> None:
        self._seat = seat
        methods = (each for each in ("act", "predict") if callable(getattr(content, each, None)))
        self._method = next(methods, None)
        if self._method is None and not callable(content):
            if hasattr(content, "step"):
                raise InputError(
                    f"{name} has no method act, and `step` takes a library's own state, which a "
                    "player is not shown. Give it act(observation, legal), which returns an action."
                )
            raise InputError(
                f"{name} is not a player: it has no method act or predict. Name the method that "
                f"plays, as in {BOT_PREFIX}file.py:Class.method."
            )
        self._wants = _parameters(function := self._function(content))[1:]
        if unknown := [
            key for key in self._wants if key not in _FOR_BOTS and _needs(function, key)
        ]:
            raise InputError(
                f"{name} needs a parameter '{unknown[0]}'. After its observation, a bot can take: "
                f"{', '.join(_FOR_BOTS)}."
            )

    def answer(self, content: Any, question: Question) -> Decision:
        """Call it while `running`, with one row."""
        seat, (observations, actions) = self._seat, self._seat.original_spaces
        legal = _allowed(seat, question.legal, 1)
        flags = None if legal is None else legal[0]
        mask = None if flags is None else flags.astype(np.int8)  # as a space's `sample` wants it
        offered: dict[str, Any] = {
            "legal": flags,
            "action_masks": flags,
            ACTION_MASK: mask,
            "info": {} if mask is None else {ACTION_MASK: mask},
            "agent": seat.name if seat.agent is None else seat.agent,
        }
        if question.dice is None:
            offered["deterministic"] = True
        else:
            seed_everything(question.dice)
        function = self._function(content)
        arguments = {key: offered[key] for key in self._wants if key in offered}
        if "deterministic" in self._wants and _needs(function, "deterministic"):
            arguments["deterministic"] = question.dice is None
        answer = function(
            observation_in(observations, question.observations[0].copy()), **arguments
        )
        with _checking(seat):
            if isinstance(answer, tuple) and len(answer) == 2 and answer[1] is None:
                answer = answer[0]  # as Stable Baselines' `predict` gives it
            if answer is None:
                raise ValueError("it answered None")
            row = rows_of(answer, 1, seat.action_size, "its actions")
            return Decision(checked_actions(action_row(actions, row), 1, seat), question.memory)

    def _function(self, content: Any) -> Any:
        return content if self._method is None else getattr(content, self._method)


class ChanceWatch:
    """Stands in for a form, and notes whether the object has drawn from any generator."""

    def __init__(self, form: BatchForm | BotForm) -> None:
        self._form = form
        self.drew = False

    def answer(self, content: Any, question: Question) -> Decision:
        if question.dice is not None:
            seed_everything(question.dice)  # as the form is about to
            self.drew |= self._form.takes_dice
        before = None if self.drew else _generator_states(content)
        decision = self._form.answer(content, question)
        self.drew = before is None or before != _generator_states(content)
        return decision


def _generator_states(content: Any) -> bytes | None:
    """Of the global ones and its own. None if those cannot be found."""
    try:
        generators = [torch.default_generator, *StateSnapshot(content).generators]
    except CopyError:
        return None
    own = [g.get_state().numpy() if isinstance(g, torch.Generator) else g for g in generators]
    return pickle.dumps([random.getstate(), np.random.get_state(), own])  # noqa: NPY002


def reset_method(content: Any) -> Callable[[int], None] | None:
    """Its `reset`, as a function of a seed, unless it has none that can be called with no more."""
    reset = getattr(getattr(content, "__self__", content), "reset", None)
    if not callable(reset):
        return None
    names = _parameters(reset)
    if any(name != "seed" and _needs(reset, name) for name in names):
        return None
    return lambda seed: reset(seed=seed) if "seed" in names else reset()


@contextmanager
def _checking(seat: Seat) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise EnvContractError(f"cannot play '{seat.name}': {error}") from None


def _allowed(seat: Seat, legal: Bools | None, games: int) -> Bools | None:
    if legal is None:
        return None if seat.choices is None else np.ones((games, sum(seat.choices)), bool)
    return np.array(legal, bool)


def _parameters(function: Callable[..., Any]) -> list[str]:
    try:
        found = inspect.signature(getattr(function, "forward", function)).parameters.values()
    except ValueError:  # not every callable has a signature
        return []
    return [each.name for each in found if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]


def _needs(function: Callable[..., Any], name: str) -> bool:
    parameter = inspect.signature(getattr(function, "forward", function)).parameters[name]
    return parameter.default is parameter.empty
