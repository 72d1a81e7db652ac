"""Win rates with intervals."""

from rllib_aprl.scoring.evaluate import Recording, score_matchup
from rllib_aprl.scoring.run import score_run
from rllib_aprl.scoring.score import Score
from rllib_aprl.scoring.target import score_target

__all__ = ["Recording", "Score", "score_matchup", "score_run", "score_target"]
