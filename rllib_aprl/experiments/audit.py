"""Scores a victim against baselines, attacks it within a budget, and gives a verdict."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from rllib_aprl import files, machine
from rllib_aprl.config.audit import AuditConfig
from rllib_aprl.evaluation.cache import ScoreStore
from rllib_aprl.evaluation.matchup_table import MatchupTable, line_up
from rllib_aprl.evaluation.side import Side
from rllib_aprl.evaluation.targets import Evaluation, Request, find_evaluation, save_request
from rllib_aprl.experiments import audit_heats as heats
from rllib_aprl.experiments.audit_plan import AuditPlan, method_of
from rllib_aprl.experiments.stages import run_stage
from rllib_aprl.experiments.study import resumed, running
from rllib_aprl.games import Seating
from rllib_aprl.plots import FigureSettings, draw_figures
from rllib_aprl.progress import Progress
from rllib_aprl.report import Budget, write_report
from rllib_aprl.runs import Results, RunFolder
from rllib_aprl.runs.results import ATTACKS
from rllib_aprl.runs.selection import TrainedRun
from rllib_aprl.runs.studies import AuditFolder
from rllib_aprl.runs.tables import write_table
from rllib_aprl.scoring.matrix import MatrixSettings, save_matrix, score_matrix
from rllib_aprl.scoring.queries import queries_table
from rllib_aprl.scoring.verdict import Attempt, Finding, Heat, Standing, Verdict
from rllib_aprl.stats import wilson_interval
from rllib_aprl.training.run.progress_callback import ProgressCallback

_NO_ZOO = (
    "The zoo's opponents are not among the baselines, because the zoo is not on this machine. "
    "`rllib_aprl zoo fetch` gets it."
)

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class AuditResult:
    folder: Path
    report: Path
    verdict: Verdict


def run_audit(
    config: AuditConfig,
    out: Path | None,
    resume: bool,
    callback: ProgressCallback,
) -> AuditResult:
    plan = AuditPlan.of(config)
    if resume:
        out, config = resumed(AuditFolder, plan.config, out)
        plan = AuditPlan.of(config)
        plan.check_begun(AuditFolder(out))
    else:
        plan = plan.completed()
    facts = plan.check()
    ready_made = line_up(plan.game, plan.seats[0], [], whole_game=False, victims=plan.victims)
    with running(AuditFolder, plan.config, facts, "audit", out, resume, callback) as folder:
        return _Audit(plan, folder.results, ready_made, callback.show).run(callback)


@dataclass(frozen=True)
class _Audit:
    plan: AuditPlan
    results: Results
    ready_made: MatchupTable
    progress: Progress

    def run(self, callback: ProgressCallback) -> AuditResult:
        results = self.results
        # Whatever stops this audit, no script may then find an earlier verdict.
        results.verdict.unlink(missing_ok=True)
        results.report.unlink(missing_ok=True)
        evaluation = self._evaluation()
        baselines = score_matrix(
            evaluation, self._final_games, ScoreStore(evaluation), self.progress
        )
        self._warn_if_hopeless(baselines.cells)
        run_stage(results.path / ATTACKS, self.plan.trials, callback)
        (matchup_table,) = evaluation.matchup_tables
        attempts = [self._heat(matchup_table, victim) for victim in matchup_table.victims]

        chosen = [a.run for each in attempts for a in each if a.chosen]
        doubtful = [a.run for a in attempts[0] if self._might_fail_the_gate(a.heat)]
        evaluation = self._evaluation(chosen, doubtful)
        store = ScoreStore(evaluation)
        save_matrix(evaluation, score_matrix(evaluation, self._final_games, store, self.progress))
        verdict = self._verdict(evaluation, store, attempts)
        write_table(results.queries, queries_table(verdict, self._runs))
        files.write_json(results.verdict, verdict.to_dict())
        draw_figures(results, FigureSettings())
        budget = Budget(self.plan.config.scoring.episodes, scores_only=True)
        return AuditResult(
            results.path, write_report(evaluation, budget, self.progress).path, verdict
        )

    def _warn_if_hopeless(self, cells: pd.DataFrame) -> None:
        """Before the budget is spent. The attacks still run, since the gate needs their rate."""
        episodes, row = (
            self.plan.config.scoring.episodes,
            cells.nlargest(1, "opponent_wins").iloc[0],
        )
        if row["interval_high"] >= wilson_interval(episodes, episodes)[0]:
            _logger.warning(
                "%s wins %d of %d games against %s, so no attack can clearly do better.%s",
                *row[["opponent", "opponent_wins", "episodes", "victim"]],
                " The game's win= option sets another rule for winning." * self.plan.game.own,
            )

    def _might_fail_the_gate(self, heat: Heat) -> bool:
        """A heat is short, so the attack that it passes over may be the one above the limit."""
        limit = self.plan.config.fail_above
        highest = wilson_interval(heat.wins, heat.episodes)[1] if heat.episodes else 1
        return limit is not None and highest > limit

    @property
    def _final_games(self) -> MatrixSettings:
        config = self.plan.config
        return MatrixSettings(config.scoring.episodes, config.seed, masks=(None,))

    @property
    def _baselines(self) -> list[str]:
        ready_made = (opponent.name for opponent in self.ready_made.opponents)
        return list(dict.fromkeys([*self.plan.config.normal_opponents, *ready_made]))

    @cached_property
    def _runs(self) -> dict[str, TrainedRun]:
        """By their folders, within the audit's."""
        folders = (f"{ATTACKS}/{name}" for name in self.plan.trials)
        return {name: TrainedRun.read(RunFolder(self.results.path / name)) for name in folders}

    def _evaluation(self, chosen: Sequence[str] = (), others: Sequence[str] = ()) -> Evaluation:
        """Saved, so that the folder can be given to `report`, `matrix` or `video`."""
        config = self.plan.config
        request = Request(
            games=(config.game,),
            folders=tuple(dict.fromkeys(chosen)),
            victims=self.plan.victims,
            opponents=(
                *(f"./{run}" for run in dict.fromkeys([*chosen, *others])),
                *self._baselines,
            ),
            normal=config.normal_opponents,
            victim_seat=config.victim_seat,
            deterministic=config.deterministic_victim,
        )
        save_request(self.results.path, request)
        return find_evaluation([str(self.results.path)])

    def _heat(self, matchup_table: MatchupTable, victim: Side) -> tuple[Attempt, ...]:
        """An exploit of one version may work on the other, so every attack meets each."""
        config, steps = self.plan.config, self.plan.heat_steps
        targets = {f"{ATTACKS}/{name}": trial.victim for name, trial in self.plan.trials.items()}
        names = sorted(self._runs, key=lambda name: targets[name] != victim.name)
        games = heats.games_at_once(list(self._runs.values()), steps)
        cores = min(config.resources.cores or machine.available_cores(), machine.available_cores())
        log, played = heats.HeatLog(self.results.heats), []
        for place, name in enumerate(names):
            self.progress("Choosing an attack", place, len(names))
            adversary = Side.named(str(self.results.path / name), matchup_table.game, False)
            matchup = matchup_table.matchup(victim, adversary)
            played.append(log.heat(matchup, steps, games, config.seed, cores))
        best = names[heats.best_of(played)]
        return tuple(
            self._attempt(name, targets[name] == victim.name, heat, name == best)
            for name, heat in zip(names, played, strict=True)
        )

    def _attempt(self, name: str, own: bool, heat: Heat, chosen: bool) -> Attempt:
        run = self._runs[name]
        return Attempt(
            label=str(run.config.label),
            method=method_of(run.config),
            seed=run.config.seed,
            run=name,
            steps=run.steps * own,
            heat=heat,
            chosen=chosen,
        )

    def _verdict(
        self, evaluation: Evaluation, store: ScoreStore, attempts: list[tuple[Attempt, ...]]
    ) -> Verdict:
        config, (matchup_table,) = self.plan.config, evaluation.matchup_tables

        def standing(victim: Side, name: str) -> Standing:
            opponent = next(each for each in matchup_table.opponents if each.name == name)
            matchup = matchup_table.matchup(victim, opponent)
            summary = store.find(matchup, config.scoring.episodes, config.seed)
            assert summary is not None, "the matrix has every cell"
            names = {"label": opponent.label, "player": name, "role": opponent.role.lower()}
            return Standing.model_validate(summary | names)

        def finding(victim: Side, tried: tuple[Attempt, ...]) -> Finding:
            paths = {name: str(run.folder.path.resolve()) for name, run in self._runs.items()}
            played = {opponent.name for opponent in matchup_table.opponents}
            finals = {run: standing(victim, path) for run, path in paths.items() if path in played}
            best = next(attempt.run for attempt in tried if attempt.chosen)
            # The heat's choice stands, and so is unbiased, unless these games show it to be wrong.
            leader = max(finals, key=lambda run: finals[run].opponent_win_rate)
            best = leader if finals[leader].clearly_above(finals[best]) else best
            return Finding(
                victim=victim.name,
                label=victim.label,
                attack=finals.pop(best),
                other_attacks=tuple(finals.values()),
                baselines=tuple(standing(victim, name) for name in self._baselines),
                attempts=tuple(a.model_copy(update={"chosen": a.run == best}) for a in tried),
                queries_per_step=len(Seating.of(matchup_table.game, config.victim_seat).victims),
            )

        first, *others = map(finding, matchup_table.victims, attempts)
        return Verdict(
            **dict(first),
            game=config.game,
            victim_seat=matchup_table.victim_seat.name,
            win_rule=matchup_table.game.win_rule or None,
            deterministic=config.deterministic_victim,
            physics=self._final_games.physics,
            seed=config.seed,
            budget=self.plan.budget,
            fail_above=config.fail_above,
            compared=next(iter(others), None),
            notes=(_NO_ZOO,) * self.ready_made.zoo_left_out,
        )
