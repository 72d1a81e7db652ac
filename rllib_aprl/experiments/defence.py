"""The loop of every defence: harden the victim against those who beat it, and attack it afresh."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from rllib_aprl import files
from rllib_aprl.config.audit import AuditConfig
from rllib_aprl.config.defence import MASKING, SELF_PLAY_DEFENCE, DefenceConfig
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.evaluation.run_scores import check_unchanged
from rllib_aprl.evaluation.selection import rank_runs
from rllib_aprl.evaluation.side import Side
from rllib_aprl.evaluation.stored_names import check_links, check_stored
from rllib_aprl.evaluation.survey import GameSurvey
from rllib_aprl.experiments.audit import run_audit
from rllib_aprl.experiments.defence_checks import check_defence
from rllib_aprl.experiments.defence_plan import Configs, DefencePlan, Opposition, Round
from rllib_aprl.experiments.defence_result import AttackStage, DefenceResult, Trained, conclude
from rllib_aprl.experiments.defence_start import finished_verdict
from rllib_aprl.experiments.hardening import survey_for_defence
from rllib_aprl.experiments.study import resumed, running
from rllib_aprl.policies.exported import export_policy, needs_copy
from rllib_aprl.policies.loading import load_player
from rllib_aprl.runs import RunFolder
from rllib_aprl.runs.copying import FolderStore, copy, is_checkpoint
from rllib_aprl.runs.s3.session import readable
from rllib_aprl.runs.studies import AuditFolder, DefenceFolder
from rllib_aprl.runs.trained import TrainedRun
from rllib_aprl.scoring.defences import Defended
from rllib_aprl.training.distributed.trials import best_responses
from rllib_aprl.training.run.progress_callback import ProgressCallback

_UNTOUCHED = Round("none", "none", "", "")
_FIRST_ATTACK = "attack"  # its stage
_RUN_DEPTH = 5  # STAGE/audit/SEAT/attacks/RUN

_logger = logging.getLogger(__name__)


def run_defence(
    config: DefenceConfig,
    name: str,
    out: Path | None,
    resume: bool,
    callback: ProgressCallback,
) -> DefenceResult:
    plan = DefencePlan.of(config)
    if resume:
        out, config = resumed(DefenceFolder, plan.config, out)
        plan = DefencePlan.of(config)
    begun = DefenceFolder(out) if resume and out else None
    facts = check_defence(plan, begun.adversary if begun else None)
    if plan.config.audit and not (begun and begun.audit(_FIRST_ATTACK).begun):
        _check_audit(plan, AuditFolder(readable(plan.config.audit)))
    with running(DefenceFolder, plan.config, facts, name, out, resume, callback) as folder:
        # Whatever stops this study, no script may then find an earlier result.
        for path in (folder.results.hardening, folder.results.report):
            path.unlink(missing_ok=True)
        return conclude(plan, folder, _Study(plan, folder, callback).train(), callback.show)


def _check_audit(plan: DefencePlan, audit: AuditFolder) -> None:
    """It must be about this victim as it is now, or "before" would mean nothing."""
    config, verdict = plan.config, finished_verdict(audit)
    check_stored(audit.config(), audit.path, (config.game, config.victim))
    check_links(audit.path)
    seats = [seating.victim.name for seating in plan.seatings]
    audited = [each.seat for each in verdict.seats] or [verdict.victim_seat]
    if (verdict.game, verdict.victim, sorted(audited)) != (
        config.game,
        config.victim,
        sorted(seats),
    ):
        raise InputError(f"{audit.path} is an audit of another game, victim or seat.")
    then = audit.of_seat(seats[0]).record().get("fingerprints", {}).get(config.victim)
    if then != plan.victim.fingerprint():
        raise InputError(
            f"{config.victim} is no longer the policy that {audit.path} audited. Audit it again, "
            "or name the game and --victim."
        )
    for run in RunFolder.below(audit.path, 3):
        check_stored(run.config(), run.path, (config.game, config.victim))
        check_unchanged(run)
    if plan.attack_steps() * config.runs < verdict.budget:
        raise InputError(
            f"The result must meet an attack as long as the audit's. Set attack.steps to "
            f"{verdict.budget:,} or more."
        )


@dataclass
class _Study:
    plan: DefencePlan
    folder: DefenceFolder
    callback: ProgressCallback
    stages: list[AttackStage] = field(default_factory=list)  # the attacks, from the first

    def train(self) -> Trained:
        config = self.plan.config
        self.stages.append(first := self._first_attack())
        start = Opposition([self._adversary(first), *self._runners_up], self._normal, self._survey)
        clone = self._best("clone", self.plan.cloning(start)) if self.plan.needs_clone else None
        for defence in dict.fromkeys(config.defences):
            victim, opposition = clone or config.victim, start
            if defence != SELF_PLAY_DEFENCE:
                opposition = replace(start, adversaries=start.adversaries[:1])
            for each in self.plan.rounds(defence):
                trials = self.plan.hardenings(each, victim, opposition)
                victim = self._best(each.stage, trials) if trials else config.victim
                self.stages.append(self._attack(each, victim, opposition.adversaries[0]))
                found = self._adversary(self.stages[-1])
                opposition = replace(opposition, adversaries=[found, *opposition.adversaries])
        return Trained(self.stages, self._normal, clone)

    def _first_attack(self) -> AttackStage:
        config, plan = self.plan.config, self.plan
        if config.audit:
            if not (audit := self.folder.audit(_FIRST_ATTACK)).begun:
                _copy_audit(readable(config.audit), audit.path)
            return self._audited(_UNTOUCHED, config.victim, audit)
        if config.adversary is None:
            return self._attack(_UNTOUCHED, config.victim, None)
        seat, kept = plan.seating.opponent, self.folder.adversary
        if not kept.is_dir():
            player = load_player(config.adversary, plan.game, seat)
            if needs_copy(player, config.adversary):
                export_policy(kept, player, plan.game, seat, None, plan.adversary_label())
        given = str(kept.resolve()) if kept.is_dir() else config.adversary
        return AttackStage(
            {plan.seating.victim.name: Defended(_UNTOUCHED.name, config.victim, given)}
        )

    def _attack(self, round_: Round, victim: str, earlier: str | None) -> AttackStage:
        """From scratch, from the `earlier` adversary, or both ways. The strongest counts."""
        plan, masked = self.plan, round_.defence == MASKING
        name = f"{round_.stage}_attack" if round_.stage else _FIRST_ATTACK
        way = "both" if round_.attacks_both_ways else plan.config.attack_from
        continues = way != "scratch" and earlier is not None and Path(earlier).is_absolute()
        fresh = plan.attacks(victim, round_.mark, None, masked, round_.is_early)
        # A study keeps to the runs that it has begun.
        described = any(RunFolder(self.folder.stage(name) / run).begun for run in fresh)
        trials, audited = Configs(), None
        if way != "adversary" or not continues:
            if plan.is_raced and not (masked or described):
                audited = self._audited(round_, victim, self._audit(name, victim, round_.is_early))
            else:
                trials |= fresh
        if continues:
            trials |= plan.attacks(victim, round_.mark, earlier, masked, round_.is_early)
        if audited and not trials:
            return audited
        runs = self._train(name, trials)
        steps = min(TrainedRun.read(run).steps for run in runs)
        runs += audited.runs if audited else []
        found = Defended(round_.name, victim, self._chosen(runs), len(runs), steps, masked)
        return AttackStage(
            {plan.seating.victim.name: found}, runs, audited.audit if audited else None
        )

    def _audit(self, stage: str, victim: str, early: bool) -> AuditFolder:
        audit = self.folder.audit(stage)
        if not (audit.begun and audit.status() == "finished"):
            _logger.info("Stage %s:", stage)
            normal = self._normal if self.stages else self.plan.config.normal_opponents
            config = self.plan.audit(victim, normal, early)
            if audit.begun:  # it has its own defaults written in
                config = AuditConfig(**config.model_dump(include={"game", "victim", "resources"}))
            run_audit(config, audit.path, audit.begun, self.callback)
        return audit

    def _audited(self, round_: Round, victim: str, audit: AuditFolder) -> AttackStage:
        by_seat, runs = {}, []
        for seat in (seating.victim.name for seating in self.plan.seatings):
            verdict = finished_verdict(own := audit.of_seat(seat))
            runs.append(run := _run_in(own, verdict.winner.run))
            by_seat[seat] = Defended(round_.name, victim, str(run.path), 1, verdict.budget)
        return AttackStage(by_seat, runs, audit)

    def _adversary(self, stage: AttackStage) -> str:
        return stage.by_seat[self.plan.seating.victim.name].adversary

    @cached_property
    def _first_audit(self) -> AuditFolder | None:
        audit = self.stages[0].audit
        return audit and audit.of_seat(self.plan.seating.victim.name)

    @property
    def _runners_up(self) -> list[str]:
        """The first audit's other attacks, if they were trained to their end."""
        if (audit := self._first_audit) is None:
            return []
        others = (a for a in finished_verdict(audit).attempts if not (a.chosen or a.dropped))
        return [str(_run_in(audit, attempt.run).path) for attempt in others][:8]

    @cached_property
    def _normal(self) -> Sequence[str]:
        """Unless they are named, those whom the first audit found competent."""
        named = self.plan.config.normal_opponents
        if named or self._first_audit is None:
            return named or ["random"]
        baselines = finished_verdict(self._first_audit).baselines
        competent = [each.player for each in baselines if each.competent]
        return list(dict.fromkeys(competent))[:16] or ["random"]

    @cached_property
    def _survey(self) -> GameSurvey:
        plan = self.plan
        victim = Side.named(plan.config.victim, plan.game, is_victim=True)
        names = self._adversary(self.stages[0]), "random"
        opponents = (Side.named(name, plan.game, is_victim=False) for name in names)
        matchups = [Matchup(plan.game, plan.seating.victim, victim, each) for each in opponents]
        return survey_for_defence(matchups, plan.config.seed)

    def _best(self, stage: str, trials: Configs) -> str:
        return self._chosen(self._train(stage, trials))

    def _train(self, stage: str, trials: Configs) -> list[RunFolder]:
        _logger.info("Stage %s:", stage)
        trained = best_responses(self.folder.stage(stage), trials, self.callback)
        return [trained[run] for run in sorted(trained)]

    def _chosen(self, runs: list[RunFolder]) -> str:
        best = self._built_on(runs) or runs[rank_runs(runs, self.callback.show)[0]]
        return str(best.path.resolve())

    def _built_on(self, runs: list[RunFolder]) -> RunFolder | None:
        """A choice stands once a later run has begun with it. The study may since have moved."""
        config, named = self.plan.config, set()
        # These may come from another study, whose runs have the same names.
        given = {config.victim, config.adversary, *config.normal_opponents}
        for later in RunFolder.below(self.folder.stages, _RUN_DEPTH):
            own = later.recorded_config()
            named |= set(filter(None, (own.victim, own.start_from, *own.pool.others))) - given
        places = {_place(Path(name)) for name in named}
        return next((run for run in runs if _place(run.path) in places), None)


def _place(run: Path) -> str:
    """Within its study."""
    return run.as_posix().rpartition("/stages/")[2]


def _run_in(audit: AuditFolder, name: str) -> RunFolder:
    if files.leads_outside(path := audit.path / name, audit.path):
        raise InputError(f"{audit.results.verdict} names {name}, which is outside the audit.")
    return RunFolder(path.resolve())


def _copy_audit(source: Path, target: Path) -> None:
    """Without its checkpoints, since it is never trained on. The original may then go."""
    store = FolderStore(source)
    names = [
        name for name in store.tags() if not is_checkpoint(name) and "tensorboard/" not in name
    ]
    with files.folder_aside(target) as aside:
        for _ in copy(store, FolderStore(aside), names):
            pass
