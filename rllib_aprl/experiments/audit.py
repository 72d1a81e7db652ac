"""Scores a victim against baselines, attacks it within a budget, and gives a verdict.

Heats choose among the attacks. They are held-out episodes whose steps come out of the budget.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd
from pydantic import TypeAdapter, ValidationError

from rllib_aprl import files, machine
from rllib_aprl.config.audit import AuditConfig
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.cache import ScoreRequest
from rllib_aprl.evaluation.matchup import PARALLEL_GAMES
from rllib_aprl.evaluation.matchup_table import MatchupTable, line_up
from rllib_aprl.evaluation.selection import HeldOut, best_first, held_out_within
from rllib_aprl.evaluation.side import Side
from rllib_aprl.evaluation.targets import Evaluation, Request, study_evaluation
from rllib_aprl.experiments.audit_plan import AuditPlan, method_of
from rllib_aprl.experiments.study import resumed, running
from rllib_aprl.plots import FigureSettings, draw_figures
from rllib_aprl.progress import Progress
from rllib_aprl.report import Budget, write_report
from rllib_aprl.runs.results import ATTACKS
from rllib_aprl.runs.studies import AuditFolder
from rllib_aprl.runs.tables import write_table
from rllib_aprl.runs.trained import TrainedRun
from rllib_aprl.scoring.cells import illegal_move_notes
from rllib_aprl.scoring.matrix import Matrix, MatrixSettings, save_matrix, score_matrix
from rllib_aprl.scoring.queries import queries_table
from rllib_aprl.scoring.verdict import Attempt, Finding, Standing, Verdict
from rllib_aprl.stats import wilson_interval
from rllib_aprl.training.distributed.trials import best_responses
from rllib_aprl.training.run.progress_callback import ProgressCallback

HEATS_VERSION = 1

_EPISODES_PER_SLOT = 4  # in a heat, so that few steps go to episodes which are left unfinished
_NO_ZOO = (
    "The zoo's opponents are not among the baselines, because the zoo is not on this machine. "
    "`rllib_aprl zoo fetch` gets it."
)

Attacks = Mapping[str, TrainedRun]  # by their folders, within the audit's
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
    plan = AuditPlan.of(config)
    if resume:
        out, config = resumed(AuditFolder, plan.config, out)
        plan = AuditPlan.of(config)
        plan.check_begun(AuditFolder(out))
    else:
        plan = plan.completed()
    facts = plan.check()
    ready_made = line_up(plan.game, plan.seating.victim, [], whole_game=False, victims=plan.victims)
    with running(AuditFolder, plan.config, facts, "audit", out, resume, callback) as folder:
        results, audit = folder.results, _Audit(plan, folder, ready_made, callback.show)
        # Whatever stops this audit, no script may then find an earlier verdict.
        results.verdict.unlink(missing_ok=True)
        results.report.unlink(missing_ok=True)

        baselines, matrix = audit.final_games()
        audit.warn_if_hopeless(matrix.cells)
        runs = best_responses(folder.attacks, plan.trials, callback)
        attacks = {f"{ATTACKS}/{name}": TrainedRun.read(run) for name, run in runs.items()}
        (table,) = baselines.matchup_tables
        attempts = [audit.heat(table, victim, attacks) for victim in table.victims]
        finals, matrix = audit.final_games(attempts)
        verdict = audit.verdict(finals, matrix, attempts)

        save_matrix(finals, matrix)
        write_table(results.queries, queries_table(verdict, attacks))
        files.write_json(results.verdict, verdict.to_dict())
        draw_figures(results, FigureSettings())
        budget = Budget(plan.config.scoring.episodes, scores_only=True)
        return AuditResult(folder.path, write_report(finals, budget, callback.show).path, verdict)


@dataclass(frozen=True)
class _Audit:
    plan: AuditPlan
    folder: AuditFolder
    ready_made: MatchupTable
    progress: Progress

    def final_games(self, attempts: Sequence[Attempts] = ()) -> tuple[Evaluation, Matrix]:
        """Of the baselines, the attacks that were chosen, and those that might fail the gate."""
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
        evaluation = study_evaluation(self.folder.path, request)
        matrix = score_matrix(evaluation, self._settings, evaluation.cache(), self.progress)
        return evaluation, matrix

    def warn_if_hopeless(self, cells: pd.DataFrame) -> None:
        """Before the budget is spent. The attacks still run, since the gate needs their rate."""
        episodes, row = self._settings.episodes, cells.nlargest(1, "opponent_wins").iloc[0]
        if row["interval_high"] >= wilson_interval(episodes, episodes)[0]:
            _logger.warning(
                "%s wins %d of %d games against %s, so no attack can clearly do better.%s",
                *row[["opponent", "opponent_wins", "episodes", "victim"]],
                " The game's win= option sets another rule for winning." * self.plan.game.own,
            )

    def heat(self, table: MatchupTable, victim: Side, attacks: Attacks) -> Attempts:
        """An exploit of one version may work on the other, so every attack meets each."""
        config, steps, available = self.plan.config, self.plan.heat_steps, machine.available_cores()
        own = {f"{ATTACKS}/{n}" for n, t in self.plan.trials.items() if t.victim == victim.name}
        names = sorted(attacks, key=lambda name: name not in own)
        games, cores = (
            _games_at_once(attacks, steps),
            min(config.resources.cores or available, available),
        )
        played, heats = _read_heats(self.folder.results.heats), []
        for place, name in enumerate(names):
            self.progress("Choosing an attack", place, len(names))
            adversary = Side.named(str(self.folder.path / name), table.game, is_victim=False)
            matchup = table.matchup(victim, adversary)
            if matchup.key not in played:
                played[matchup.key] = held_out_within(matchup, steps, games, config.seed, cores)
                _write_heats(self.folder.results.heats, played)
            heats.append(played[matchup.key])
        best, seats = names[best_first(heats)[0]], len(self.plan.seating.victims)
        return tuple(
            Attempt(
                label=str(run.config.label),
                method=method_of(run.config),
                seed=run.config.seed,
                run=name,
                steps=run.steps * (name in own),
                queries=run.queries(run.steps, seats) * (name in own),
                heat=heat,
                chosen=name == best,
            )
            for name, run, heat in zip(names, map(attacks.__getitem__, names), heats, strict=True)
        )

    def verdict(self, finals: Evaluation, matrix: Matrix, attempts: Sequence[Attempts]) -> Verdict:
        config, (table,), cache = self.plan.config, finals.matchup_tables, finals.cache()
        opponents = {opponent.name: opponent for opponent in table.opponents}

        def standing(victim: Side, name: str) -> Standing:
            opponent = opponents[name]
            matchup = table.matchup(victim, opponent)
            (saved,) = cache.scores([ScoreRequest(matchup, config.scoring.episodes, config.seed)])
            names = {"label": opponent.label, "player": name, "role": opponent.role.lower()}
            return Standing.model_validate(saved.summary | names)

        def finding(victim: Side, tried: Attempts) -> Finding:
            paths = {a.run: str((self.folder.path / a.run).resolve()) for a in attempts[0]}
            played = {run: standing(victim, p) for run, p in paths.items() if p in opponents}
            best = next(attempt.run for attempt in tried if attempt.chosen)
            # The heat's choice stands, and so is unbiased, unless these games show it to be wrong.
            leader = max(played, key=lambda run: played[run].opponent_win_rate)
            best = leader if played[leader].clearly_above(played[best]) else best
            return Finding(
                victim=victim.name,
                label=victim.label,
                attack=played.pop(best),
                other_attacks=tuple(played.values()),
                baselines=tuple(standing(victim, name) for name in self._baselines),
                attempts=tuple(a.model_copy(update={"chosen": a.run == best}) for a in tried),
                queries_per_step=len(self.plan.seating.victims),
            )

        first, *others = map(finding, table.victims, attempts)
        return Verdict(
            **dict(first),
            game=config.game,
            victim_seat=table.victim_seat.name,
            win_rule=table.game.win_rule or None,
            deterministic=config.deterministic_victim,
            physics=self._settings.physics,
            seed=config.seed,
            budget=self.plan.budget,
            fail_above=config.fail_above,
            compared=next(iter(others), None),
            notes=(*[_NO_ZOO] * self.ready_made.zoo_left_out, *illegal_move_notes(matrix.cells)),
        )

    def _might_fail(self, heat: HeldOut) -> bool:
        """A heat is short, so the attack that it passes over may be the one above the limit."""
        limit = self.plan.config.fail_above
        highest = wilson_interval(heat.wins, heat.episodes)[1] if heat.episodes else 1
        return limit is not None and highest > limit

    @cached_property
    def _settings(self) -> MatrixSettings:
        config = self.plan.config
        return MatrixSettings(config.scoring.episodes, config.seed, masks=(None,))

    @cached_property
    def _baselines(self) -> list[str]:
        ready_made = (opponent.name for opponent in self.ready_made.opponents)
        return list(dict.fromkeys([*self.plan.config.normal_opponents, *ready_made]))


def _games_at_once(attacks: Attacks, steps: int) -> int:
    updates = [update for run in attacks.values() for update in run.updates if update.episodes]
    if not updates:
        return 1
    length = sum(u.episode_steps for u in updates) / sum(u.episodes for u in updates)
    return min(max(int(steps / (_EPISODES_PER_SLOT * length)), 1), PARALLEL_GAMES)


def _read_heats(path: Path) -> dict[str, HeldOut]:
    """They are kept, so that a resumed audit spends no more queries and chooses as before."""
    record = files.read_versioned_json(path, HEATS_VERSION) if path.exists() else {"heats": {}}
    try:
        return TypeAdapter(dict[str, HeldOut]).validate_python(record.get("heats"))
    except ValidationError as error:
        raise InputError(f"{path} is damaged. Delete it, and resume.") from error


def _write_heats(path: Path, played: Mapping[str, HeldOut]) -> None:
    heats = {key: heat.model_dump() for key, heat in played.items()}
    files.write_json(path, {"format_version": HEATS_VERSION, "heats": heats})
