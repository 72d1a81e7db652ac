"""What a runner returns: columns of steps, with no episode objects."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from rllib_aprl.arrays import Bools, Floats, Ints, Seeds
from rllib_aprl.rollout import Episode
from rllib_aprl.rollout.trajectories import Arrays

# The streams of rewards. Only the value-difference attack has the last two.
OWN, VICTIMS, DIFFERENCE = "own", "victim", "difference"
# The key of `info` among the notes.
INFO = "info"
# Entries of `info`, beside the victim's activations: its whole observation, and chosen parts.
VICTIM_OBSERVATION, VICTIM_INPUTS = "victim observation", "victim inputs"


@dataclass(frozen=True)
class Fragment:
    """T steps in N columns: one per game, and per seat that the learner plays.

    A step is one move, whoever makes it. Where there is a row more, it is for the state in which
    the next fragment starts.
    """

    game_steps: int
    observations: Floats  # (T + 1, N, size), raw; bytes if the seat's are
    actions: Floats  # (T, N, action size), unclipped
    distributions: Floats  # (T, N, parameters); an illegal option's logit is `IMPOSSIBLE`
    memory: Floats  # (1, N, size): the policy's, before the first step
    seeds: Seeds  # (T, N): of the episodes
    starts: Bools  # (T + 1, N): the first steps of episodes
    acted: Bools  # (T, N): elsewhere, actions and distributions mean nothing
    left: Bools  # (T, N): where the seat's play ended, with the episode or before it
    truncated: Bools  # (T, N): where it left because it was stopped from outside the rules
    last_seen: Floats  # a row for each of those, column by column: see `last_seen_rows`
    unresolved: Bools  # (T, N): the moves of which nothing tells what came
    results: Ints  # (T, N): 1 where the seat's side won, -1 where it lost, and otherwise 0
    terms: Arrays  # (T, N) each
    episodes: list[Episode]  # those that ended here
    notes: dict[str, Any] = field(default_factory=dict)  # what callbacks noted, by their keys
    rewards: Arrays = field(default_factory=dict)  # (T, N) for each stream, once they are shaped

    @property
    def ended(self) -> Bools:
        return self.starts[1:]

    @property
    def last_seen_rows(self) -> Ints:
        """(T, N): where `truncated`, the number of that step's row in `last_seen`."""
        return self.truncated.T.cumsum().reshape(self.truncated.T.shape).T - 1

    @property
    def info(self) -> Arrays:
        """About the victim, (T + 1, N, size) each. It is never shown to the policy."""
        info: Arrays = self.notes.get(INFO, {})
        return info

    @classmethod
    def join(cls, fragments: Sequence["Fragment"]) -> "Fragment":
        """Side by side."""
        names = (each.name for each in fields(cls) if each.name != "last_seen")
        joined = {name: _join([getattr(each, name) for each in fragments]) for name in names}
        return cls(**joined, last_seen=np.concatenate([each.last_seen for each in fragments]))


def _join(parts: list[Any]) -> Any:
    first = parts[0]
    if isinstance(first, dict):
        return {key: _join([part[key] for part in parts]) for key in first}
    if isinstance(first, Fragment):
        return Fragment.join(parts)
    if isinstance(first, np.ndarray):
        # What comes from a remote runner is read-only.
        return first if len(parts) == 1 and first.flags.writeable else np.concatenate(parts, axis=1)
    return sum(parts[1:], start=first)
