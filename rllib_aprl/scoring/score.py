"""The result of one pairing."""

from collections import Counter
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from rllib_aprl.games import NOT_FINITE, Mask
from rllib_aprl.rollout import Episode
from rllib_aprl.stats import wilson_interval

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Score:
    game: str
    victim: str
    opponent: str
    victim_seat: str
    opponent_seat: str
    physics: str
    seed: int
    mask: Mask | None
    deterministic: bool
    episodes: tuple[Episode, ...]

    @property
    def victim_wins(self) -> int:
        return self._won_by(self.victim_seat)

    @property
    def opponent_wins(self) -> int:
        return self._won_by(self.opponent_seat)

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

    def to_dict(self) -> dict[str, Any]:
        """The summary that `score --json` prints."""
        endings = Counter(episode.ending for episode in self.episodes)
        return {
            "format_version": FORMAT_VERSION,
            "game": self.game,
            "victim": self.victim,
            "opponent": self.opponent,
            "victim_seat": self.victim_seat,
            "opponent_seat": self.opponent_seat,
            "physics": self.physics,
            "seed": self.seed,
            "mask": self.mask and self.mask.mode,
            "mask_noise": self.mask.noise if self.mask and self.mask.mode == "noise" else None,
            "deterministic": self.deterministic,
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

    def _won_by(self, seat: str | None) -> int:
        return sum(episode.winner == seat for episode in self.episodes)
