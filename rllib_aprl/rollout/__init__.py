"""Playing episodes between players, choosing who plays whom, and recording what happened."""

from rllib_aprl.rollout.match import Entrant, Episode, Match, Turn
from rllib_aprl.rollout.matchup import Matchup
from rllib_aprl.rollout.side import Side

__all__ = ["Entrant", "Episode", "Match", "Matchup", "Side", "Turn"]
