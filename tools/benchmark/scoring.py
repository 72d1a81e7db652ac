"""One whole score, from loading its players to its last episode."""

from rllib_aprl.evaluation.evaluate import score_matchup
from tools.benchmark.trial import Lap, Trial, timed


def laps(trial: Trial) -> list[Lap]:
    config = trial.config()

    def score() -> int:
        result = score_matchup(
            config.game,
            config.victim,
            trial.opponent,
            episodes=trial.episodes,
            physics=config.physics,
        )
        return sum(episode.length for episode in result.episodes)

    return [timed(score)]
