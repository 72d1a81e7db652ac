"""Playing episodes between players."""

from rllib_aprl.rollout.match import Entrant, Episode, Match, Turn

__all__ = ["Entrant", "Episode", "Match", "Turn"]
