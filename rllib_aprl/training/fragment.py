"""What a runner returns: columns of steps, with no episode objects."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from rllib_aprl.arrays import Bools, Floats, Ints
from rllib_aprl.rollout import Episode
from rllib_aprl.rollout.trajectories import Arrays
from rllib_aprl.training.randomising.curriculum import Returns

# The streams of rewards. Only the value-difference attack has the last two.
OWN, VICTIMS, DIFFERENCE = "own", "victim", "difference"
# Entries of `info`, beside the victim's activations: its whole observation, and chosen parts.
VICTIM_OBSERVATION, VICTIM_INPUTS = "victim observation", "victim inputs"


@dataclass
class OwnTurns:
    """The learner's `Turns`, in a game whose seats may wait, join late or finish early."""

    acted: Bools  # (T, N)
    left: Bools  # (T, N)
    last_seen: Floats  # (T, N, size); filled only where it was cut short


@dataclass
class Fragment:
    """T steps of the learner in N columns: one per game, and per seat that it plays.

    Where there is a row more, it is for the state in which the next fragment starts.
    """

    game_steps: int
    observations: Floats  # (T + 1, N, size), raw
    actions: Floats  # (T, N, action size), unclipped
    distributions: Floats  # (T, N, parameters)
    memory: Floats  # (1, N, size): the policy's, before the first step
    starts: Bools  # (T + 1, N): the first steps of episodes
    truncated: Bools  # (T, N): where the learner's play was stopped from outside the rules
    results: Ints  # (T, N): 1 where the learner won, -1 where it lost, and otherwise 0
    terms: Arrays  # (T, N) each
    rewards: Arrays  # (T, N) for each stream; `OWN` is zero until callbacks add to it
    episodes: list[Episode]  # those that ended here
    turns: OwnTurns | None = None
    last_actions: list[Floats] = field(default_factory=list)  # of `episodes`, in one seat
    # These are empty unless a callback fills them.
    victim_terms: Arrays = field(default_factory=dict)  # (T, N) each
    info: Arrays = field(default_factory=dict)  # (T + 1, N, size) each; never shown to the policy
    captures: list[Arrays] = field(default_factory=list)
    randomised: list[Returns] = field(default_factory=list)  # one from each runner

    @property
    def ended(self) -> Bools:
        return self.starts[1:]

    @classmethod
    def join(cls, fragments: Sequence["Fragment"]) -> "Fragment":
        """Side by side."""
        joined: Fragment = _join(list(fragments))
        return joined


def _join(parts: list[Any]) -> Any:
    first = parts[0]
    if first is None:
        return None
    if isinstance(first, Fragment | OwnTurns):
        return type(first)(*(_join([getattr(p, f.name) for p in parts]) for f in fields(first)))
    if isinstance(first, dict):
        return {key: _join([part[key] for part in parts]) for key in first}
    if isinstance(first, np.ndarray):
        # What comes from a remote runner is read-only.
        return first if len(parts) == 1 and first.flags.writeable else np.concatenate(parts, axis=1)
    return sum(parts[1:], start=first)
