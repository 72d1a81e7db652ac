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

LABEL = "Own copy"

_TRIAL_EPISODES, _TRIAL_TURNS = 64, 50

_knows: dict[tuple[str, str, Side], bool] = scope.cache()


def known_symmetric(game: Game) -> bool:
    """A user's game is `symmetric` if its seats have the same spaces, which shows little."""
    return game.symmetric and not game.own


def own_copy(table: MatchupTable, victim: Side) -> Side | None:
    """None if it does not fit the other seat, or plainly does not know how to play there."""
    game, seating = table.game, Seating.of(table.game, table.victim_seat.name)
    copy = replace(victim, plain_label=LABEL, role=NORMAL, mask=None)
    if known_symmetric(game):
        return copy
    # In the other seat, these names stand for other players.
    by_seat = victim.spec.kind in ("zoo", "bundled", "shooting")
    if by_seat or any(seat.layout != seating.victim.layout for seat in seating.opponents):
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
    seats = matchup.victim_seat.name, matchup.opponent_seat.name
    moves = {seat: defaultdict[bytes, set[bytes]](set) for seat in seats}  # by the legal ones
    illegal = dict.fromkeys(seats, 0)
    match = matchup.match(Dice.from_seed(0).fork("own copy"), _TRIAL_EPISODES)
    for _ in range(_TRIAL_TURNS):
        turn = match.play_turn()
        for seat in seats:
            for slot in turn.acted[seat].nonzero()[0]:
                legal = turn.legal[seat][slot].tobytes() if seat in turn.legal else b""
                moves[seat][legal].add(turn.decisions[seat].actions[slot].tobytes())
            illegal[seat] += sum(each.illegal_moves.get(seat, 0) for each in turn.finished)
        if match.over:
            break
    else:
        match.abandon()
    at_home, away = (any(len(made) > 1 for made in moves[seat].values()) for seat in seats)
    # On a board, the legal moves may show all that there is to see. Then it is not one move.
    highest = max(matchup.opponent_seat.choices or (0,))
    fixed = at_home and not away and len(moves[seats[1]]) <= max(highest, 1)
    return not fixed and not (illegal[seats[1]] and not illegal[seats[0]])
