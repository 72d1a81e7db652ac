"""The one interface through which anything plays a seat, and the players with no weights."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rllib_aprl.arrays import Bools, Floats, Ints
from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError, counted, suggestion
from rllib_aprl.games import Seat
from rllib_aprl.games.spaces import are_legal, by_entry


@dataclass(frozen=True)
class Decision:
    """A player's answer for a batch of games."""

    actions: Floats  # (games, action size), unclipped
    memory: Floats  # (games, memory size), to hand back with the next observations
    distribution: Floats | None = None  # logits, or else means and then log deviations
    # If only a part of the player is a network that learns: what that part saw, and decided.
    learned: "tuple[Floats, Decision] | None" = None
    lost: Bools | None = None  # the games in which a served player has lost its memory

    def map(self, change: Callable[[Any], Any]) -> "Decision":
        """With each of its arrays changed."""
        return Decision(
            change(self.actions),
            change(self.memory),
            None if self.distribution is None else change(self.distribution),
            self.learned and (change(self.learned[0]), self.learned[1].map(change)),
            None if self.lost is None else change(self.lost),
        )


class Player(ABC):
    """Maps raw observations to actions.

    A player keeps nothing between calls: its caller holds each game's memory, and renews it when an
    episode starts. So one player can serve any number of games at once.
    """

    memory_size: int = 0
    activation_keys: tuple[str, ...] = ()
    # It is someone's code, which may come to play otherwise while its fingerprint stays the same.
    opaque: bool = False
    # True of networks, because a matrix product's rounding depends on its number of rows.
    rounds_by_batch: bool = False
    # False if its memory is a handle to state that lies elsewhere, so that only one copy can go on.
    can_branch: bool = True

    @abstractmethod
    def act(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None = None
    ) -> Decision:
        """Sample actions with `dice`, or take the mean actions without.

        `legal` is (games, options), in a game that allows only some of them.
        """

    def act_among(
        self,
        games: int,
        observations: Floats,
        memory: Floats,
        dice: Dice | None,
        legal: Bools | None = None,
    ) -> Decision:
        """As `act`, for some of a batch of `games`, and to the last bit as in the whole batch."""
        if not self.rounds_by_batch or (asked := len(observations)) >= games:
            return self.act(observations, memory, dice, legal)
        rows = np.arange(games) % asked
        decision = self.act(*of_games(rows, observations, memory, dice, legal))
        return decision.map(lambda values: values[:asked])

    def act_surely(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None
    ) -> Decision | None:
        """As `act`, but None unless the answer is known to owe nothing to chance."""
        return self.act(observations, memory, None, legal) if dice is None else None

    def probabilities(
        self, observations: Floats, memory: Floats, legal: Bools | None
    ) -> Floats | None:
        """(games, options), with which `act` samples a discrete action. None if it cannot tell."""
        return None

    def blank_memory(self, games: int) -> Floats:
        return np.zeros((games, self.memory_size), np.float32)

    def first_memory(self, episodes: Ints, dice: Dice) -> Floats:
        """With which it starts the episodes of these numbers."""
        return self.blank_memory(len(episodes))

    def forget(self, memory: Floats) -> None:
        """These memories will not be used again, so it can let go of what they refer to."""
        return

    def member(self, memory: Floats) -> int | None:
        """If this is a pool, which of its members is playing the game with this `memory`."""
        return None

    def activations(self, observations: Floats, decision: Decision) -> dict[str, Floats]:
        """By each of `activation_keys`, what went on inside while `decision` was made."""
        return {}

    def fingerprint(self) -> str:
        """Tells players apart, so that a change of victim is noticed."""
        return type(self).__name__

    def own_files(self) -> dict[str, bytes]:
        """By name, files from which it can be loaded again, if it is no network of ours."""
        return {}


def of_games(
    games: Ints | Bools,
    observations: Floats,
    memory: Floats,
    dice: Dice | None,
    legal: Bools | None,
) -> tuple[Floats, Floats, Dice | None, Bools | None]:
    """The arguments of `act`, for some of its games."""
    own_legal = None if legal is None else legal[games]
    return observations[games], memory[games], dice and Dice(dice.keys[games]), own_legal


def one_hot(actions: Floats, choices: tuple[int, ...]) -> Floats:
    """The probabilities of a player that is sure to take these actions."""
    entries = zip(actions.T, choices, strict=True)
    return np.hstack([taken[:, None] == np.arange(n) for taken, n in entries]).astype(np.float64)


def legal_shown(seat: Seat, observations: Floats) -> Bools | None:
    """The legal moves that the rows themselves show, if the seat's rows do."""
    if seat.legal_entries is None or seat.choices is None:
        return None
    entries = by_entry(observations[:, seat.legal_entries] != 0, seat.choices)
    # A mask that allows nothing restricts nothing.
    return np.hstack([each | ~each.any(axis=1, keepdims=True) for each in entries])


def check_activations(player: object, name: str, keys: Iterable[str]) -> None:
    for key in keys:
        if not isinstance(player, Player) or not player.activation_keys:
            raise InputError(
                f"Only the actions of '{name}' can be seen, so it has no activations to capture."
            )
        if key not in player.activation_keys:
            raise InputError(
                f"'{name}' has no activations '{key}'. {suggestion(key, player.activation_keys)}"
            )


class ConstantPlayer(Player):
    """Always plays the same action: a number for each entry, or one for them all.

    Where that is not legal, it takes the first option that is.
    """

    def __init__(self, seat: Seat, numbers: Sequence[float]) -> None:
        given = ",".join(f"{number:g}" for number in numbers)
        if len(numbers) not in (1, seat.action_size):
            wanted = "one" if seat.action_size == 1 else f"{seat.action_size}, or one for all"
            raise InputError(
                f"constant:{given} has {len(numbers)} numbers, but '{seat.name}' needs {wanted}."
            )
        self._choices = seat.choices
        self._action = np.full(seat.action_size, numbers, np.float32)
        if not seat.has_options(self._action):
            highest = ",".join(f"{option:g}" for option in seat.action_bounds[1])
            raise InputError(
                f"'{seat.name}' cannot play constant:{given}. Its options are the whole numbers "
                f"from 0 to {highest}."
            )

    def act(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None = None
    ) -> Decision:
        actions = np.tile(self._action, (len(observations), 1))
        if legal is not None and self._choices:
            for entry, allowed in enumerate(by_entry(legal, self._choices)):
                refused = ~allowed[:, int(self._action[entry])]
                actions[refused, entry] = allowed[refused].argmax(axis=1)
        return Decision(actions, memory)

    def act_surely(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None
    ) -> Decision:
        return self.act(observations, memory, dice, legal)

    def fingerprint(self) -> str:
        return f"constant {self._action.tolist()}"


class ZeroPlayer(ConstantPlayer):
    """Applies no torque, or takes the first option."""

    def __init__(self, seat: Seat) -> None:
        super().__init__(seat, [0])

    def fingerprint(self) -> str:
        return type(self).__name__


class RandomPlayer(Player):
    """Draws each action uniformly from the action box, or from the legal options."""

    def __init__(self, seat: Seat) -> None:
        self._low, self._high = seat.action_bounds
        self._choices = seat.choices

    def act(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None = None
    ) -> Decision:
        actions: Floats
        if legal is not None and self._choices:
            size = len(self._choices)
            shares = np.full((len(legal), size), 0.5) if dice is None else dice.uniform(0, 1, size)
            counts = [allowed.cumsum(axis=1) for allowed in by_entry(legal, self._choices)]
            passed = [
                c <= share[:, None] * c[:, -1:] for c, share in zip(counts, shares.T, strict=True)
            ]
            actions = np.stack([each.sum(axis=1) for each in passed], axis=1)
        elif dice is None:
            actions = np.tile((self._low + self._high) / 2, (len(observations), 1))
        else:
            actions = dice.uniform(self._low, self._choices or self._high, len(self._low))
        return Decision(
            (np.floor(actions) if self._choices else actions).astype(np.float32), memory
        )

    def probabilities(
        self, observations: Floats, memory: Floats, legal: Bools | None
    ) -> Floats | None:
        if not self._choices:
            return None
        allowed = np.ones((len(memory), sum(self._choices))) if legal is None else legal
        entries = by_entry(allowed, self._choices)
        return np.hstack([each / each.sum(axis=1, keepdims=True) for each in entries])


class RandomConstantPlayer(Player):
    """Draws an action as an episode starts, and holds it for as long as it is legal.

    Its memory is whether it has drawn, and then that action.
    """

    def __init__(self, seat: Seat) -> None:
        self._random, self._choices = RandomPlayer(seat), seat.choices
        self.memory_size = 1 + seat.action_size

    def act(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None = None
    ) -> Decision:
        holds, held = memory[:, :1] > 0, memory[:, 1:]
        if legal is not None and self._choices:
            holds &= are_legal(held, legal, self._choices)[:, None]
        actions = np.where(holds, held, self._random.act(observations, memory, dice, legal).actions)
        return Decision(actions, np.hstack([np.ones_like(memory[:, :1]), actions]))


def actions_in_words(actions: int | tuple[int, ...]) -> str:
    """From the size of a continuous action, or from each entry's options."""
    if isinstance(actions, int):
        return counted(actions, "continuous action")
    return f"a choice among {' x '.join(map(str, actions))} options"
