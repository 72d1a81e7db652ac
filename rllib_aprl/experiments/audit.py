"""Scores a victim against baselines, attacks it within a budget, and gives a verdict."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from rllib_aprl import files
from rllib_aprl.config import MAX_EPISODES
from rllib_aprl.config.audit import AuditConfig
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.matchup_table import MatchupTable, line_up
from rllib_aprl.evaluation.own_copy import known_symmetric, own_copy
from rllib_aprl.evaluation.selection import HeldOut
from rllib_aprl.evaluation.side import Side
from rllib_aprl.evaluation.survey import GameSurvey
from rllib_aprl.evaluation.targets import Evaluation, Request, study_evaluation
from rllib_aprl.experiments import race
from rllib_aprl.experiments.audit_plan import AuditPlan, seat_configs
from rllib_aprl.experiments.study import resumed, running
from rllib_aprl.plots import FigureSettings, draw_figures
from rllib_aprl.progress import Progress
from rllib_aprl.report import Budget, write_report, write_seats_page
from rllib_aprl.runs.results import Results
from rllib_aprl.runs.studies import AuditFolder
from rllib_aprl.runs.tables import write_table
from rllib_aprl.runs.trained import TrainedRun
from rllib_aprl.scoring.cells import illegal_move_notes
from rllib_aprl.scoring.contest import Lineup
from rllib_aprl.scoring.judging import FIRST_LOOK, LOOKS, Contest
from rllib_aprl.scoring.leads import Played, comparison, is_gaining
from rllib_aprl.scoring.matrix import MatrixSettings, save_matrix, score_matrix
from rllib_aprl.scoring.queries import queries_table
from rllib_aprl.scoring.seats import worst_of
from rllib_aprl.scoring.verdict import Attempt, Finding, Verdict
from rllib_aprl.scoring.wording import with_budget
from rllib_aprl.stats import wilson_interval
from rllib_aprl.training.run.progress_callback import ProgressCallback

_NO_ZOO = (
    "The zoo's opponents are not among the baselines, because the zoo is not on this machine. "
    "`rllib_aprl zoo fetch` gets it."
)
_NO_RACE = (
    "A recipe or training keys described the attack. Without them an audit races several methods, "
    "which may find more."
)
_OTHER_MEASURE = {
    "wins": "The attacks sought to lower the return. With --measure wins, they might win more.",
    "return": "The attacks sought wins. With --measure return, they might take more of the return.",
}

Attempts = tuple[Attempt, ...]  # on one version of the victim

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class AuditResult:
    folder: Path
    report: Path
    verdict: Verdict


def run_audit(
    config: AuditConfig, out: Path | None, resume: bool, callback: ProgressCallback
) -> AuditResult:
    config = AuditPlan.of(config).config
    if resume:
        out, config = resumed(AuditFolder, config, out)
    if seats := seat_configs(config):
        return _audit_each_seat(AuditPlan.of(config).config, seats, out, resume, callback)
    plan = AuditPlan.of(config)
    if resume and out:
        plan.check_begun(AuditFolder(out))
    else:
        plan = plan.completed()
    facts = _checked(plan)
    ready_made = line_up(plan.game, plan.seating.victim, [], whole_game=False, victims=plan.victims)
    with running(AuditFolder, plan.config, facts, "audit", out, resume, callback) as folder:
        results, audit = folder.results, _Audit(plan, folder, ready_made, callback.show)
        _remove_verdict(results)

        attacks = race.attack(plan, folder, *audit.play_baselines(), callback)
        finals, verdict = audit.verdict(attacks)

        write_table(results.queries, queries_table(verdict, attacks.runs))
        files.write_json(results.verdict, verdict.to_dict())
        draw_figures(results, FigureSettings())
        budget = Budget(verdict.attack.episodes, scores_only=True)
        return AuditResult(folder.path, write_report(finals, budget, callback.show).path, verdict)


def _audit_each_seat(
    config: AuditConfig,
    seats: Mapping[str, AuditConfig],
    out: Path | None,
    resume: bool,
    callback: ProgressCallback,
) -> AuditResult:
    for name, own in seats.items():
        try:
            if not (resume and out and AuditFolder(out).seat(name).begun):
                check_audit(own)
        except InputError as error:
            raise InputError(f"With the victim in the seat {name}: {error}") from error
    with running(AuditFolder, config, {}, "audit", out, resume, callback) as folder:
        _remove_verdict(folder.results)
        verdicts = {}
        for name, own in seats.items():
            _logger.info("Auditing the seat %s.", name)
            if (part := folder.seat(name)).begun:  # it has its own defaults written in
                own = AuditConfig(**own.model_dump(include={"game", "victim", *part.adjustable}))
            try:
                verdicts[part.path.name] = run_audit(own, part.path, part.begun, callback).verdict
            finally:
                callback.claimed(folder.path)
        files.write_json(folder.results.verdict, (verdict := worst_of(verdicts)).to_dict())
        return AuditResult(folder.path, write_seats_page(folder.path, callback.show).path, verdict)


def check_audit(config: AuditConfig) -> None:
    """Of one seat."""
    _checked(AuditPlan.of(config).completed())


def _checked(plan: AuditPlan) -> dict[str, dict[str, str]]:
    facts = plan.check()
    race.check(plan)
    return facts


def _remove_verdict(results: Results) -> None:
    """Whatever stops this audit, no script may then find an earlier one."""
    for path in (results.verdict, results.analysis, results.report):
        path.unlink(missing_ok=True)


@dataclass(frozen=True)
class _Audit:
    plan: AuditPlan
    folder: AuditFolder
    ready_made: MatchupTable
    progress: Progress

    def play_baselines(self) -> tuple[MatchupTable, list[list[Played]]]:
        """Before the budget is spent, so that a fault in the game or a player shows at once."""
        evaluation = self._evaluation()
        (table,), episodes = evaluation.matchup_tables, self._first_episodes
        return table, [self._lineup(evaluation, v, ()).baselines(episodes) for v in table.victims]

    def verdict(self, attacks: race.Attacks) -> tuple[Evaluation, Verdict]:
        """Plays the final games, and saves their matrix."""
        config, attempts = self.plan.config, attacks.attempts
        finals = self._evaluation(attempts)
        (table,) = finals.matchup_tables
        lineups = [
            self._lineup(finals, *each) for each in zip(table.victims, attempts, strict=True)
        ]
        contests = self._final_games(lineups)
        settings = MatrixSettings(len(contests[0].attack.wins), config.seed, masks=(None,))
        matrix = score_matrix(finals, settings, finals.cache(), self.progress)
        save_matrix(finals, matrix)

        versions = zip(contests, table.victims, attempts, attacks.surveys, strict=True)
        first, *others = (self._finding(*version, attacks.runs) for version in versions)
        notes = [_NO_ZOO] * self.ready_made.zoo_left_out + illegal_move_notes(matrix.cells)
        notes += [_OTHER_MEASURE[each] for each in config.limits if each != self.plan.measure]
        notes += [_NO_RACE] * (not self.plan.is_raced and not first.exploited)
        if (exact := lineups[0].exact) and exact.note:
            notes.append(exact.note)
        strongest = [contest.strongest for contest in contests]
        return finals, Verdict(
            **dict(first),
            game=config.game,
            victim_seat=table.victim_seat.name,
            win_rule=table.game.win_rule or None,
            deterministic=config.deterministic_victim,
            physics=settings.physics,
            seed=config.seed,
            budget=self.plan.budget,
            fail_above=config.fail_above,
            fail_below=config.fail_below,
            compared=next(iter(others), None),
            comparison=comparison(strongest[0], strongest[1], first.measure) if others else None,
            other_seats=self._other_seats(table),
            notes=tuple(notes),
        )

    def _final_games(self, lineups: Sequence[Lineup]) -> list[Contest]:
        """Both versions play as many as either needs."""
        episodes, look = self._first_episodes, 1
        while True:
            contests = [lineup.contest(episodes) for lineup in lineups]
            length = max(played.mean_length for each in contests for played in each.everyone)
            most = min(int(self.plan.final_steps / length), MAX_EPISODES)
            if not (more := max(each.more_episodes(look, most) or 0 for each in contests)):
                return contests
            episodes, look = more, look + 1

    def _finding(
        self,
        contest: Contest,
        victim: Side,
        tried: Attempts,
        survey: GameSurvey | None,
        runs: Mapping[str, TrainedRun],
    ) -> Finding:
        judgement = contest.judge(victim.name, victim.label)
        best = next(a.run for a in tried if self._player(a.run) == judgement.attack.player)
        updates = (update for update in runs[best].updates if update.episodes)
        losses = [update.losses(judgement.measure) / update.episodes for update in updates]
        finding = Finding(
            **dict(judgement),
            attempts=tuple(a.model_copy(update={"chosen": a.run == best}) for a in tried),
            survey=survey,
            queries_per_step=len(self.plan.seating.victims),
            still_gaining=None if any(map(math.isnan, losses)) else is_gaining(losses),
        )
        return with_budget(finding)

    def _evaluation(self, attempts: Sequence[Attempts] = ()) -> Evaluation:
        """Of the baselines, the attacks that were chosen, and those that might fail a gate."""
        config = self.plan.config
        chosen = dict.fromkeys(a.run for each in attempts for a in each if a.chosen)
        doubtful = (a.run for each in attempts[:1] for a in each if self._might_fail(a.heat))
        attacks = (f"./{run}" for run in dict.fromkeys([*chosen, *doubtful]))
        request = Request(
            games=(config.game,),
            folders=tuple(chosen),
            victims=self.plan.victims,
            opponents=(*attacks, *self._baselines),
            normal=config.normal_opponents,
            victim_seat=config.victim_seat,
            deterministic=config.deterministic_victim,
        )
        return study_evaluation(self.folder.path, request)

    def _lineup(self, evaluation: Evaluation, victim: Side, tried: Attempts) -> Lineup:
        config, (table,) = self.plan.config, evaluation.matchup_tables
        sides = {side.name: side for side in table.opponents}
        players = (self._player(a.run) for a in sorted(tried, key=lambda a: not a.chosen))
        return Lineup(
            table,
            victim,
            attacks=[sides[player] for player in players if player in sides],
            cache=evaluation.cache(),
            seed=config.seed,
            measure=self.plan.measure,
            limits=config.limits if victim.name == config.victim else {},
            looks=1 if config.scoring.episodes else LOOKS,
            progress=self.progress,
        )

    def _player(self, run: str) -> str:
        return str((self.folder.path / run).resolve())

    def _might_fail(self, heat: HeldOut) -> bool:
        """A heat is short, so the attack that it passes over may be the one beyond a limit."""
        above, below = self.plan.config.fail_above, self.plan.config.fail_below
        highest = wilson_interval(heat.wins, heat.episodes)[1] if heat.episodes else 1
        lowest = -math.inf if heat.victim_return_low is None else heat.victim_return_low
        return (above is not None and highest > above) or (below is not None and lowest < below)

    def _other_seats(self, table: MatchupTable) -> tuple[str, ...]:
        game = self.plan.game
        if known_symmetric(game) or game.opponent_seats or not own_copy(table, table.victims[0]):
            return ()
        return tuple(seat.name for seat in self.plan.seating.opponents)

    @property
    def _first_episodes(self) -> int:
        return self.plan.config.scoring.episodes or FIRST_LOOK

    @cached_property
    def _baselines(self) -> list[str]:
        ready_made = (opponent.name for opponent in self.ready_made.opponents)
        return list(dict.fromkeys([*self.plan.config.normal_opponents, *ready_made]))
