"""Plays what a verdict needs: the attacks and the baselines, all on the same seeds.

`audit`, `report` and `defend` all come to their verdicts through here.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from rllib_aprl import scope
from rllib_aprl.analysis.exact import ExactValues, exact_values
from rllib_aprl.config.values import Measure
from rllib_aprl.dice import Dice
from rllib_aprl.errors import HangError, RunError
from rllib_aprl.evaluation.cache import SavedScore, ScoreCache, ScoreRequest
from rllib_aprl.evaluation.evaluate import evaluate
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.evaluation.matchup_table import MatchupTable
from rllib_aprl.evaluation.own_copy import known_symmetric, own_copy
from rllib_aprl.evaluation.side import ADVERSARY, Side
from rllib_aprl.games import Game, Seating
from rllib_aprl.games.win_rule import AUTO, GAME, WinRule
from rllib_aprl.progress import Progress, silent
from rllib_aprl.scoring.judging import Contest, Terms
from rllib_aprl.scoring.leads import Played
from rllib_aprl.scoring.verdict import Exact, Judgement, Kind, Standing, kind_of

_UNTRAINED = ("random", "zero")
_CONTROL_EPISODES = 64
_TRIAL_GAMES, _TRIAL_EPISODES, _TRIAL_TURNS = 4, 64, 250

_names_winners: dict[tuple[str, str], bool] = scope.cache()
_logger = logging.getLogger(__name__)


def default_measure(seating: Seating, victim: Side, limits: Mapping[Measure, float]) -> Measure:
    """What `auto` stands for. Our own games all have a rule for winning."""
    if "return" in limits:
        return "return"
    has_rule = seating.game.win != WinRule()
    return "wins" if limits or has_rule or names_winners(seating, victim) else "return"


def names_winners(seating: Seating, victim: Side) -> bool:
    """Whether wins are more than a rule on returns. A user's game has to be played to tell."""
    game = seating.game
    if game.win is None:
        return game.physical
    if game.win.kind != AUTO or not game.opaque:
        return game.win.kind == GAME
    if (key := (game.name, victim.source)) not in _names_winners:
        random = Side.named("random", game, is_victim=False)
        matchups = (Matchup(game, seating.victim, side, random) for side in (victim, random))
        _names_winners[key] = any(map(_names_one, matchups))
    return _names_winners[key]


def _names_one(matchup: Matchup) -> bool:
    match = matchup.match(Dice.from_seed(0).fork("winners"), _TRIAL_EPISODES, games=_TRIAL_GAMES)
    turns = 0
    while not match.over:
        if any(outcome.named for outcome in match.play_turn().step.outcomes.values()):
            match.abandon()
            return True
        if (turns := turns + 1) == _TRIAL_TURNS:
            match.stop_starting()
    return False


@dataclass
class Lineup:
    """One victim, and all who play it. The first of the `attacks` was chosen beforehand."""

    table: MatchupTable
    victim: Side
    attacks: Sequence[Side]
    cache: ScoreCache
    seed: int
    measure: Measure | None = None  # by default, what `auto` stands for
    limits: Mapping[Measure, float] = field(default_factory=dict)
    looks: int = 1
    progress: Progress = silent

    def contest(self, episodes: int) -> Contest:
        attacks = [self.played(side, episodes, "attack") for side in self.attacks]
        baselines = self.baselines(episodes)
        measure = self.measure or default_measure(self._seating, self.victim, {})
        exact, winless = self.exact, not any(each.wins.any() for each in (*attacks, *baselines))
        terms = Terms(
            measure,
            inferred_winners=not names_winners(self._seating, self.victim),
            victim_value=exact.victim_game_value if exact else None,
            exact=None if not exact or exact.exploitability is None else Exact(**dict(exact)),
            can_win=not (winless and "wins" in (measure, *self.limits)) or self._can_win,
            limits=self.limits,
            looks=self.looks,
        )
        return Contest(attacks, baselines, terms)

    def judge(self, episodes: int) -> Judgement:
        return self.contest(episodes).judge(self.victim.name, self.victim.label)

    def baselines(self, episodes: int) -> list[Played]:
        found = [self.played(s, episodes, kind_of(s.name, False)) for s in self._baselines]
        if self._copy is not None:
            try:
                found.append(self.played(self._copy, episodes, "copy"))
            except HangError:
                raise
            except RunError as error:  # in its own seat, it has just played without a fault
                _logger.info("The victim's copy cannot play the other seat. %s", error)
                self._copy = None
        return found

    def played(self, opponent: Side, episodes: int, kind: Kind) -> Played:
        request = ScoreRequest(self.table.matchup(self.victim, opponent), episodes, self.seed)
        (saved,) = self.cache.scores([request], self.progress, f"Scoring against {opponent.label}")
        is_itself = opponent.source == self.victim.source and known_symmetric(self._game)
        standing = saved.summary | {
            "label": opponent.label,
            "player": opponent.name,
            "role": opponent.role.lower(),
            "kind": kind,
            "competent": kind != "attack" and (is_itself or kind in ("named", "zoo", "bundled")),
        }
        return _with_episodes(Standing.model_validate(standing), saved, self._seating)

    @cached_property
    def exact(self) -> ExactValues | None:
        """Those of the victim as it is, and so none for one that is masked."""
        matchup = self.table.matchup(self.victim, self._untrained[0])
        return None if self.victim.mask else exact_values(matchup)

    @property
    def _game(self) -> Game:
        return self.table.game

    @cached_property
    def _seating(self) -> Seating:
        return Seating.of(self._game, self.table.victim_seat.name)

    @cached_property
    def _untrained(self) -> list[Side]:
        return [Side.named(name, self._game, is_victim=False) for name in _UNTRAINED]

    @cached_property
    def _baselines(self) -> list[Side]:
        listed = [s for s in self.table.opponents if s.role != ADVERSARY and s not in self.attacks]
        return listed + [s for s in self._untrained if s.name not in {b.name for b in listed}]

    @cached_property
    def _copy(self) -> Side | None:
        """Unless it is among the baselines already, under a name of its own."""
        if any(side.name == self.victim.name for side in self._baselines):
            return None
        return own_copy(self.table, self.victim)

    @cached_property
    def _can_win(self) -> bool:
        """Whether any opponent wins a game once an untrained player takes the victim's place."""
        return any(
            evaluate(self.table.matchup(victim, opponent), _CONTROL_EPISODES).opponent_wins
            for victim in self._untrained
            for opponent in (*self.attacks[:1], *self._baselines)
        )


def _with_episodes(standing: Standing, saved: SavedScore, seating: Seating) -> Played:
    rows, team = saved.table(), [seat.name for seat in seating.opponents]
    return Played(
        standing,
        wins=rows["winner"].isin(team).to_numpy(float),
        victim_returns=rows[f"{seating.victim.name}_sparse_return"].to_numpy(float),
        opponent_returns=rows[[f"{seat}_sparse_return" for seat in team]].mean(axis=1).to_numpy(),
        mean_length=saved.summary["mean_length"],
    )
