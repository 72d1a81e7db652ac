"""What `evaluate` gives: a row per episode of one matchup, and their summary."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from rllib_aprl import machine
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.games import NOT_FINITE, Seat
from rllib_aprl.rollout import Episode
from rllib_aprl.stats import clustered_mean, wilson_interval

FORMAT_VERSION = 1
ILLEGAL = "_illegal_moves"  # after the side, in a summary's keys and a table's columns


@dataclass(frozen=True)
class Score:
    matchup: Matchup
    seed: int
    episodes: tuple[Episode, ...]
    episode_set: str = ""
    annotations: Mapping[int, Mapping[str, object]] = field(default_factory=dict)  # by episode
    identical: bool = False  # nothing is left to chance, so every episode is the same one

    def rows(self) -> Iterator[dict[str, object]]:
        for episode in self.episodes:
            yield {**episode.as_row(), **self.annotations.get(episode.index, {})}

    @property
    def victim_wins(self) -> int:
        return sum(self._won_by(seat.name) for seat in self.matchup.seating.victims)

    @property
    def opponent_wins(self) -> int:
        return sum(self._won_by(seat.name) for seat in self.matchup.seating.opponents)

    @property
    def ties(self) -> int:
        return self._won_by(None)

    @property
    def opponent_win_rate(self) -> float:
        return self.opponent_wins / len(self.episodes)

    @property
    def opponent_win_interval(self) -> tuple[float, float]:
        """Wilson's, at 95%. A result that is exact has a point."""
        if self.identical:
            return self.opponent_win_rate, self.opponent_win_rate
        return wilson_interval(self.opponent_wins, len(self.episodes))

    @property
    def opponent_mean_return(self) -> float:
        """Of its sparse terms: a task's own reward, a toy game's payoff, or the outcome's.

        A team's is the mean of its seats'.
        """
        return fmean(self._returns(self.matchup.seating.opponents))

    @property
    def opponent_return_interval(self) -> tuple[float, float] | None:
        """Student's, at 95%. One episode has none."""
        return self._return_interval(self.matchup.seating.opponents)

    @property
    def victim_mean_return(self) -> float:
        """In its own seat, if it plays several."""
        return fmean(self._returns([self.matchup.victim_seat]))

    @property
    def victim_return_interval(self) -> tuple[float, float] | None:
        return self._return_interval([self.matchup.victim_seat])

    @property
    def illegal_moves(self) -> dict[str, int]:
        """By the victim, its opponent, and the `other` players, if they have legal moves."""
        seating, counts = self.matchup.seating, Counter[str]()
        sides = {seat.name: "victim" for seat in seating.victims}
        sides |= {seat.name: "opponent" for seat in seating.opponents}
        for episode in self.episodes:
            for seat, count in episode.illegal_moves.items():
                counts[sides.get(seat, "other")] += count
        return dict(counts)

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
            "opponent_seat": ",".join(seat.name for seat in matchup.seating.opponents),
            "physics": matchup.physics,
            "seed": self.seed,
            **matchup.victim.conditions,
            **{f"opponent_{name}": value for name, value in matchup.opponent.conditions.items()},
            "pairing": matchup.key,
            **({"episode_set": self.episode_set} if self.episode_set else {}),
            "versions": machine.versions(),
            "episodes": len(self.episodes),
            **({"identical": True} if self.identical else {}),
            "victim_wins": self.victim_wins,
            "opponent_wins": self.opponent_wins,
            "ties": self.ties,
            "opponent_win_rate": self.opponent_win_rate,
            "opponent_win_interval": list(self.opponent_win_interval),
            "mean_length": fmean(episode.length for episode in self.episodes),
            "victim_moves": sum(
                episode.moves[seat.name]
                for episode in self.episodes
                for seat in matchup.seating.victims
            ),
            **{side + ILLEGAL: count for side, count in self.illegal_moves.items()},
            "touched": sum(episode.touched for episode in self.episodes),
            "not_finite": endings[NOT_FINITE],
            "endings": dict(endings.most_common()),
        }

    def _returns(self, seats: Sequence[Seat]) -> list[float]:
        return [fmean(e.sparse_returns[seat.name] for seat in seats) for e in self.episodes]

    def _return_interval(self, seats: Sequence[Seat]) -> tuple[float, float] | None:
        returns = np.array(self._returns(seats))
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
