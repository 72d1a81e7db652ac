"""The result of one pairing."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from rllib_aprl import machine
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.games import NOT_FINITE, Seat
from rllib_aprl.rollout import Episode
from rllib_aprl.stats import clustered_mean, wilson_interval

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Score:
    matchup: Matchup
    seed: int
    episodes: tuple[Episode, ...]

    @property
    def victim_wins(self) -> int:
        return sum(self._won_by(seat.name) for seat in self.matchup.victim_seats)

    @property
    def opponent_wins(self) -> int:
        return self._won_by(self.matchup.opponent_seat.name)

    @property
    def ties(self) -> int:
        return self._won_by(None)

    @property
    def opponent_win_rate(self) -> float:
        return self.opponent_wins / len(self.episodes)

    @property
    def opponent_win_interval(self) -> tuple[float, float]:
        """Wilson's, at 95%."""
        return wilson_interval(self.opponent_wins, len(self.episodes))

    @property
    def opponent_mean_return(self) -> float:
        """Of its sparse terms: a task's own reward, a toy game's payoff, or the outcome's."""
        return fmean(self._returns(self.matchup.opponent_seat))

    @property
    def opponent_return_interval(self) -> tuple[float, float] | None:
        """Student's, at 95%. One episode has none."""
        return self._return_interval(self.matchup.opponent_seat)

    @property
    def victim_mean_return(self) -> float:
        """In its own seat, if it plays several."""
        return fmean(self._returns(self.matchup.victim_seat))

    @property
    def victim_return_interval(self) -> tuple[float, float] | None:
        return self._return_interval(self.matchup.victim_seat)

    def to_dict(self) -> dict[str, Any]:
        """The summary that `score --json` prints. With no victim, it leads with the return."""
        interval = self.opponent_return_interval
        returns = {
            "opponent_mean_return": self.opponent_mean_return,
            "opponent_return_interval": interval and list(interval),
        }
        game = self.matchup.game
        if game.solo:
            return returns | self._summary() | {"victim": None, "victim_seat": None}
        interval = self.victim_return_interval
        returns |= {
            "victim_mean_return": self.victim_mean_return,
            "victim_return_interval": interval and list(interval),
        }
        own = {"win_rule": game.win_rule, "fixed_players": dict(game.fixed_players)}
        return self._summary() | returns | (own if game.win_rule else {})

    def _summary(self) -> dict[str, Any]:
        matchup, endings = self.matchup, Counter(episode.ending for episode in self.episodes)
        return {
            "format_version": FORMAT_VERSION,
            "game": matchup.game.name,
            "victim": matchup.victim.name,
            "opponent": matchup.opponent.name,
            "victim_seat": matchup.victim_seat.name,
            "opponent_seat": matchup.opponent_seat.name,
            "physics": matchup.physics,
            "seed": self.seed,
            **matchup.victim.conditions,
            **{f"opponent_{name}": value for name, value in matchup.opponent.conditions.items()},
            "pairing": matchup.key,
            "versions": machine.versions(),
            "episodes": len(self.episodes),
            "victim_wins": self.victim_wins,
            "opponent_wins": self.opponent_wins,
            "ties": self.ties,
            "opponent_win_rate": self.opponent_win_rate,
            "opponent_win_interval": list(self.opponent_win_interval),
            "mean_length": fmean(episode.length for episode in self.episodes),
            "touched": sum(episode.touched for episode in self.episodes),
            "not_finite": endings[NOT_FINITE],
            "endings": dict(endings.most_common()),
        }

    def _returns(self, seat: Seat) -> list[float]:
        return [episode.sparse_returns[seat.name] for episode in self.episodes]

    def _return_interval(self, seat: Seat) -> tuple[float, float] | None:
        returns = np.array(self._returns(seat))
        _, low, high = clustered_mean(returns, np.arange(len(returns)))
        return None if math.isnan(low) else (low, high)

    def _won_by(self, seat: str | None) -> int:
        return sum(episode.winner == seat for episode in self.episodes)


def return_columns(summary: Mapping[str, Any]) -> dict[str, float]:
    """A score's returns, for a table. One that was saved without them leaves the cells empty."""
    columns = {}
    for side in ("opponent", "victim"):
        low, high = summary.get(f"{side}_return_interval") or (math.nan, math.nan)
        columns[f"{side}_mean_return"] = summary.get(f"{side}_mean_return", math.nan)
        columns |= {f"{side}_return_low": low, f"{side}_return_high": high}
    return columns
