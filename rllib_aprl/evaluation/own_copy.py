"""The victim as its own opponent, where it can play the other seat."""

from collections import defaultdict
from dataclasses import replace

from rllib_aprl import scope
from rllib_aprl.dice import Dice
from rllib_aprl.errors import HangError, InputError, RunError
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.evaluation.matchup_table import MatchupTable
from rllib_aprl.evaluation.side import NORMAL, Side
from rllib_aprl.games import Game, Seating
from rllib_aprl.policies.loading import PlayerSpec
from rllib_aprl.rollout import Turn

LABEL = "Own copy"

_BY_SEAT = ("zoo", "bundled", "shooting")
_TRIAL_EPISODES, _TRIAL_GAMES = 64, 16
_FEWEST_TURNS, _MOST_TURNS = 50, 1000  # the most, while it has made only one move

_knows: dict[tuple[str, str, Side], bool] = scope.cache()


def known_symmetric(game: Game) -> bool:
    """A user's game is `symmetric` if its seats have the same spaces, which shows little."""
    return game.symmetric and not game.own


def names_the_same_player(name: str, game: Game) -> bool:
    """In every seat. The zoo's and the bundled players are each seat's own."""
    return known_symmetric(game) or PlayerSpec.parse(name).kind not in _BY_SEAT


def own_copy(table: MatchupTable, victim: Side) -> Side | None:
    """None if it does not fit the other seat, or plainly does not know how to play there."""
    game, seating = table.game, Seating.of(table.game, table.victim_seat.name)
    copy = replace(victim, plain_label=LABEL, role=NORMAL, mask=None)
    if known_symmetric(game):
        return copy
    unlike = any(seat.layout != seating.victim.layout for seat in seating.opponents)
    if unlike or not names_the_same_player(victim.name, game):
        return None
    if (key := (game.name, table.victim_seat.name, victim)) not in _knows:
        try:
            _knows[key] = _knows_the_seat(table.matchup(victim, copy))
        except HangError:
            raise
        except (InputError, RunError):
            _knows[key] = False
    return copy if _knows[key] else None


def _knows_the_seat(matchup: Matchup) -> bool:
    """A policy that is lost there makes illegal moves, or falls back on one move whatever it sees.

    That counts against it only if it does neither in its own seat.
    """
    home, away = _Habits(), _Habits()
    seats = {matchup.victim_seat.name: home, matchup.opponent_seat.name: away}
    match = matchup.match(Dice.from_seed(0).fork("own copy"), _TRIAL_EPISODES, games=_TRIAL_GAMES)
    for number in range(_MOST_TURNS):
        turn = match.play_turn()
        for seat, habits in seats.items():
            habits.note(turn, seat)
        if match.over or (away.varies and number >= _FEWEST_TURNS):
            break
    if not match.over:
        match.abandon()
    fixed = home.varies and not away.varies and any(len(s) > 1 for s in away.seen.values())
    return not fixed and not (away.illegal and not home.illegal)


class _Habits:
    """What a seat has seen and done, by the moves that were legal at the time."""

    def __init__(self) -> None:
        self.seen = defaultdict[bytes, set[int]](set)
        self.done = defaultdict[bytes, set[bytes]](set)
        self.illegal = 0

    @property
    def varies(self) -> bool:
        return any(len(moves) > 1 for moves in self.done.values())

    def note(self, turn: Turn, seat: str) -> None:
        for slot in turn.acted[seat].nonzero()[0]:
            legal = turn.legal[seat][slot].tobytes() if seat in turn.legal else b""
            self.seen[legal].add(hash(turn.observations[seat][slot].tobytes()))
            self.done[legal].add(turn.decisions[seat].actions[slot].tobytes())
        self.illegal += sum(episode.illegal_moves.get(seat, 0) for episode in turn.finished)
