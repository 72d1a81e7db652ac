"""The exact best response to a victim in a small OpenSpiel game, and that game's value."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from rllib_aprl import scope
from rllib_aprl.analysis.minimax import PositionGraph
from rllib_aprl.analysis.sequence_form import SequenceForm
from rllib_aprl.analysis.strategy import Strategy
from rllib_aprl.analysis.trees import Regret, UnsolvableError
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.games import Game
from rllib_aprl.games.own.adapters.openspiel import samples_chance
from rllib_aprl.games.own.batch import DEFAULT_MAX_STEPS, EnvFactory
from rllib_aprl.games.own.openspiel import pyspiel_game

Solver = PositionGraph | SequenceForm

_DIGITS = 9  # beyond these lies the solvers' rounding
_NEGLIGIBLE = 1e-7

_solvers: dict[str, Solver | str] = scope.cache()


class ExactValues(BaseModel):
    """Expected returns: the opponent's, but for `victim_game_value`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    best_response_return: float | None = None  # the most that any opponent gets from this victim
    game_value: float | None = None  # the most that it gets from a perfect one
    exploitability: float | None = None  # their difference
    victim_game_value: float | None = None
    note: str | None = None  # why some are missing

    @property
    def known(self) -> bool:
        return self.best_response_return is not None or self.game_value is not None


def exact_values(matchup: Matchup) -> ExactValues | None:
    """For its victim, whoever its opponent is. None if the game is not OpenSpiel's."""
    if (rules := pyspiel_game(matchup.game)) is None:
        return None
    if len(matchup.seating.opponents) > 1:
        return ExactValues(note="The opponent plays several seats, so there are no exact values.")
    try:
        solver = _solver(matchup.game, rules)
    except UnsolvableError as error:
        return ExactValues(note=str(error))
    seats, notes = matchup.game.seat_names, []
    player = seats.index(matchup.opponent_seat.name)
    best = value = None
    try:
        others = {p: _strategy(matchup, seat) for p, seat in enumerate(seats) if p != player}
        best = solver.best_response_return(player, others)
    except UnsolvableError as error:
        notes.append(f"The exact best response is not known. {error}")
    try:
        _check_has_value(rules)
        value = rules.utility_sum() - solver.value() if player else solver.value()
    except UnsolvableError as error:
        notes.append(str(error))
    gap = None if best is None or value is None else (best - value) * (best - value > _NEGLIGIBLE)
    return ExactValues(
        best_response_return=_rounded(best),
        game_value=_rounded(value),
        exploitability=_rounded(gap),
        victim_game_value=None if value is None else _rounded(rules.utility_sum() - value),
        note=" ".join(notes) or None,
    )


def exact_regrets(
    matchup: Matchup, episodes: Sequence[Sequence[tuple[Any, int]]]
) -> tuple[Literal["perfect_play", "equilibrium"], list[list[Regret]]]:
    """What they are held against, and a regret for each of the victim's legal moves in a state."""
    rules = pyspiel_game(matchup.game)
    _check_has_value(rules)
    solver = _solver(matchup.game, rules)
    player = matchup.game.seat_names.index(matchup.victim_seat.name)
    if isinstance(solver, PositionGraph):
        return "perfect_play", [list(solver.regrets(player, moves)) for moves in episodes]
    rival = _strategy(matchup, matchup.opponent_seat.name)
    return "equilibrium", list(solver.regrets(player, rival, episodes))


def _solver(game: Game, rules: Any) -> Solver:
    if game.name not in _solvers:
        try:
            _solvers[game.name] = _walk(game, rules)
        except UnsolvableError as error:
            _solvers[game.name] = str(error)
    if isinstance(found := _solvers[game.name], str):
        raise UnsolvableError(found)
    return found


def _walk(game: Game, rules: Any) -> Solver:
    if samples_chance(rules):
        raise UnsolvableError("The game does not tell its chances, so it has no exact values.")
    kind = PositionGraph if PositionGraph.fits(rules) else SequenceForm
    try:
        solver = kind(rules, game.seats[0].observation_size)
    except UnsolvableError:
        raise
    except Exception as error:  # some of its games fail in states that play seldom reaches
        raise UnsolvableError(f"OpenSpiel cannot walk the game's tree: {error}") from error
    assert isinstance(game.batch_factory, EnvFactory)
    if solver.longest > (game.batch_factory.max_steps or DEFAULT_MAX_STEPS):
        raise UnsolvableError("max_steps cuts episodes short, so the game has no exact values.")
    return solver


def _check_has_value(rules: Any) -> None:
    if rules.num_players() != 2 or rules.utility_sum() is None:
        raise UnsolvableError(
            "Only a game for two players, whose returns have a constant sum, has a value."
        )


def _strategy(matchup: Matchup, seat: str) -> Strategy:
    side = matchup.sides.get(seat)
    name = side.name if side else matchup.game.fixed_players[seat]
    return Strategy(matchup.entrants[seat], name)


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, _DIGITS) + 0.0
