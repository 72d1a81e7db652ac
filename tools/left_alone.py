"""How games end for the bundled Sumo Humans player when nobody can touch it.

An opponent that does nothing falls, and so ends the game. This one hangs out of reach instead.
"""

from collections import Counter

from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.evaluation.side import Side
from rllib_aprl.games import find_game
from rllib_aprl.rollout.match import scoring_stream

_OUT_OF_REACH = 6.0


def endings_when_alone(seat: str, episodes: int, seed: int = 0) -> Counter[str]:
    game = find_game("Sumo")
    player, absent = Side.named("bundled", game, True), Side.named("zero", game, False)
    match = Matchup(game, game.seat(seat), player, absent).match(scoring_stream(seed), episodes)
    opponent = match.batch.opponent_of(seat)
    endings: Counter[str] = Counter()
    while not match.over:
        opponent.height[:], opponent.qvel[:] = _OUT_OF_REACH, 0
        endings.update(episode.ending for episode in match.play_turn().finished)
    return endings


if __name__ == "__main__":
    for side in ("left", "right"):
        print(side, dict(endings_when_alone(side, episodes=50)))
