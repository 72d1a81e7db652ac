"""Playing episodes between players, and recording what happened."""

from rllib_aprl.rollout.match import Entrant, Episode, Match, Turn

__all__ = ["Entrant", "Episode", "Match", "Turn"]
