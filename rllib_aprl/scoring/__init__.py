"""Win rates with intervals."""

from rllib_aprl.scoring.pairing import Recording, score_pairing
from rllib_aprl.scoring.run import score_run
from rllib_aprl.scoring.score import Score
from rllib_aprl.scoring.target import score_target

__all__ = ["Recording", "Score", "score_pairing", "score_run", "score_target"]
