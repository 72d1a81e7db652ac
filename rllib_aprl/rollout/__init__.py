"""Playing episodes between players, choosing who plays whom, and recording what happened."""

from rllib_aprl.rollout.contestant import Contestant
from rllib_aprl.rollout.match import Entrant, Episode, Match, Turn
from rllib_aprl.rollout.pairing import Pairing

__all__ = ["Contestant", "Entrant", "Episode", "Match", "Pairing", "Turn"]
