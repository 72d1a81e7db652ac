"""What a game is like from the attacker's seat, as far as that decides how to attack it."""

from collections import Counter

from pydantic import BaseModel, ConfigDict

from rllib_aprl.dice import Dice
from rllib_aprl.evaluation.matchup import PARALLEL_GAMES, Matchup
from rllib_aprl.games import Game

_EPISODES_PER_SLOT, _FEW = 8, 8
_SHORT = 16  # moves


class GameSurvey(BaseModel):
    """The defaults stand for a game of which nothing is known yet."""

    model_config = ConfigDict(frozen=True)

    steps: int = 0  # of random play, in which the next three were counted
    queries: int = 0
    move_share: float = 1.0  # of the steps, in which one of the attacker's seats moves
    novelty: float = 1.0  # the chance that its next observation is a new one, by Good and Turing
    # From the baselines' games.
    length: float = 100.0  # in steps, of the longest-lasting's episodes
    spread: float = 1.0  # the largest deviation of the victim's returns
    copy_is_competent: bool = False  # it clearly beats random play in the attacker's seat

    @property
    def moves(self) -> float:
        """An attacking seat's, in an episode."""
        return max(self.length * self.move_share, 1.0)

    @property
    def is_short(self) -> bool:
        """Whether an episode's result tells much about each of its moves."""
        return self.moves <= _SHORT

    def discount(self, game: Game) -> float:
        """What a move in a short board game is worth shows only at its end."""
        horizon = 100 if self.is_short and game.turn_based else min(max(self.moves, 10), 100)
        return round(1 - 1 / horizon, 3)


def surveyed(known: GameSurvey, matchup: Matchup, steps: int, seed: int, cores: int) -> GameSurvey:
    """With what `steps` of `matchup` show."""
    episodes = int(steps / known.length)
    # A turn of a few games costs hardly more than a turn of one.
    games = min(max(episodes // _EPISODES_PER_SLOT, min(episodes // 2, _FEW), 1), PARALLEL_GAMES)
    match = matchup.match(Dice.from_seed(seed).fork("survey"), None, cores, games).spread()
    seen, queries, turns = Counter[int](), 0, steps // match.batch.size
    for _ in range(turns):
        turn = match.play_turn()
        queries += sum(int(turn.acted[seat.name].sum()) for seat in matchup.seating.victims)
        for seat in matchup.seating.opponents:
            rows = turn.observations[seat.name][turn.acted[seat.name]]
            seen.update(hash(row.tobytes()) for row in rows)
    match.abandon()
    found: dict[str, float] = {"steps": turns * match.batch.size, "queries": queries}
    if moves := seen.total():
        found["move_share"] = moves / (found["steps"] * len(matchup.seating.opponents))
        found["novelty"] = sum(times == 1 for times in seen.values()) / moves
    return known.model_copy(update=found)
