"""Samples from outside simulators, which come, go and lag as they please."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.games import NOBODY
from rllib_aprl.games.outside import REWARD, SEAT
from rllib_aprl.rollout import Episode, Match, Turn
from rllib_aprl.serving.outside_batch import OutsideBatch
from rllib_aprl.training.callbacks import columnar
from rllib_aprl.training.fragment import Fragment
from rllib_aprl.training.runner import ColumnarRunner

Rows = dict[str, NDArray[Any]]  # one for each step of a slot


class OutsideRunner(ColumnarRunner):
    """Plays until as many steps have come as a full batch would give, and leaves out the pauses.

    The slots then differ in length, so they are laid end to end, in one column.
    """

    def _play(self, match: Match, turns: int) -> Fragment:
        games = match.batch
        assert isinstance(games, OutsideBatch)
        stale = games.awaited.copy()  # these actions came from the weights before the last update
        parts, episodes, steps = [], [], 0
        while steps < turns * games.size:
            turn = match.play_turn()
            for callback in columnar(self._callbacks).values():
                callback.on_turn_played(runner=self, match=match, turn=turn)
            episodes += turn.finished
            moved = turn.timesteps >= 0
            if (kept := moved & ~stale).any():
                parts.append(_played(turn, match.observe(SEAT), kept))
            steps += int(kept.sum())
            stale &= ~(moved | turn.step.ended)
        return _in_one_column(parts, episodes)


def _played(turn: Turn, following: Floats, slots: Bools) -> Rows:
    step, decision = turn.step, turn.decisions[SEAT]
    seen, decision = decision.learned or (turn.observations[SEAT], decision)
    assert decision.distribution is not None
    return {
        "slots": np.flatnonzero(slots),
        "seeds": turn.seeds[slots],
        "timesteps": turn.timesteps[slots],
        "observations": seen[slots],
        # A noise ball keeps its base's last proposal.
        "following": np.hstack([following[slots], seen[slots, following.shape[1] :]]),
        "actions": decision.actions[slots],
        "distributions": decision.distribution[slots],
        "rewards": step.terms[SEAT][REWARD][slots].astype(np.float32),
        "won": step.winner[slots] != NOBODY,
        "ended": step.ended[slots],
        "truncated": step.truncated[SEAT][slots],
    }


def _in_one_column(parts: list[Rows], episodes: list[Episode]) -> Fragment:
    """Where an episode goes on beyond its steps here, it counts as truncated."""
    rows = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    order = rows["slots"].argsort(kind="stable")
    column = {name: values[order, None] for name, values in rows.items()}
    followed = (np.diff(rows["slots"][order]) == 0) & (np.diff(rows["timesteps"][order]) == 1)
    broken_off = ~np.append(followed, False)[:, None] & ~column["ended"]
    ended, truncated = column["ended"] | broken_off, column["truncated"] | broken_off
    return Fragment(
        game_steps=len(order),
        observations=np.concatenate([column["observations"], column["following"][-1:]]),
        actions=column["actions"],
        distributions=column["distributions"],
        memory=np.zeros((1, 1, 0), np.float32),
        seeds=column["seeds"],
        starts=np.concatenate([[[True]], ended]),
        acted=np.ones_like(ended),
        left=ended,
        truncated=truncated,
        last_seen=column["following"][truncated],
        unresolved=np.zeros_like(ended),
        results=column["won"].astype(np.int64),
        terms={REWARD: column["rewards"]},
        episodes=episodes,
    )
