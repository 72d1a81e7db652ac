"""Hardens a victim, attacks each result afresh, and scores them all against each other."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from rllib_aprl.config.defence import DUAL, MASKING, POPULATION, SINGLE, DefenceConfig
from rllib_aprl.evaluation.selection import rank_runs
from rllib_aprl.evaluation.side import Side
from rllib_aprl.evaluation.targets import Request, study_evaluation
from rllib_aprl.experiments.defence_plan import Configs, DefencePlan
from rllib_aprl.experiments.study import resumed, running
from rllib_aprl.plots import FigureSettings, draw_figures
from rllib_aprl.policies.exported import export_policy, needs_copy
from rllib_aprl.policies.loading import load_player
from rllib_aprl.progress import Progress
from rllib_aprl.runs import RunFolder
from rllib_aprl.runs.studies import DefenceFolder
from rllib_aprl.runs.tables import write_table
from rllib_aprl.scoring.defences import Defended, compare_defences
from rllib_aprl.scoring.matrix import MatrixSettings, save_matrix, score_matrix
from rllib_aprl.training.distributed.trials import best_responses
from rllib_aprl.training.run.progress_callback import ProgressCallback

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class DefenceResult:
    folder: Path
    table: pd.DataFrame  # a row per defence, after one for the untouched victim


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
    facts = plan.check(DefenceFolder(out).adversary if resume and out else None)
    with running(DefenceFolder, plan.config, facts, name, out, resume, callback) as folder:
        study = _Study(plan, folder, callback)
        study.train()
        return DefenceResult(folder.path, study.score(callback.show))


@dataclass
class _Study:
    plan: DefencePlan
    folder: DefenceFolder
    callback: ProgressCallback
    defended: list[Defended] = field(default_factory=list)
    adversaries: list[str] = field(default_factory=list)  # one for each of those
    attack_stages: list[Path] = field(default_factory=list)

    def train(self) -> None:
        config = self.plan.config
        adversary = self._first_adversary()
        defences = {
            SINGLE: self._single,
            DUAL: self._dual,
            MASKING: self._masking,
            POPULATION: self._population,
        }
        for name in dict.fromkeys(config.defences):
            defences[name](adversary)

    def score(self, progress: Progress) -> pd.DataFrame:
        config, path = self.plan.config, self.folder.path
        adversaries = map(self._own_name, self.adversaries)
        hardened = [s.victim for s in self.defended[1:] if not s.masked]
        request = Request(
            games=(config.game,),
            folders=tuple(str(stage.relative_to(path)) for stage in self.attack_stages),
            victims=(config.victim, *hardened),
            opponents=(*adversaries, *config.normal_opponents, "random", "zero"),
            normal=config.normal_opponents,
            victim_seat=config.victim_seat,
        )
        evaluation = study_evaluation(path, request)
        settings = MatrixSettings(config.scoring.episodes, config.seed)
        matrix = score_matrix(evaluation, settings, evaluation.cache(), progress)
        save_matrix(evaluation, matrix)
        table = compare_defences(self.defended, evaluation, matrix, config.normal_opponents)
        write_table(evaluation.results.defences, table)
        draw_figures(evaluation.results, FigureSettings())
        return table

    def _first_adversary(self) -> str:
        config = self.plan.config
        if config.adversary is None:
            return self._attack("none", "attack", config.victim, "", None)
        seat, copy = self.plan.seating.opponent, self.folder.adversary
        label = self.plan.adversary_label()
        if not copy.is_dir():
            player = load_player(config.adversary, self.plan.game, seat)
            if needs_copy(player, config.adversary):
                export_policy(copy, player, self.plan.game, seat, None, label)
        given = self._given_adversary()  # one that has no copy keeps its own label
        label = Side.named(given, self.plan.game, is_victim=False).label
        self.defended.append(Defended("none", self.plan.victim_label(), label))
        self.adversaries.append(given)
        return given

    def _single(self, adversary: str) -> None:
        trials = self.plan.hardenings(self.plan.config.victim, "S", [adversary])
        self._attack(SINGLE, "single_attack", self._stage(SINGLE, trials), "S", adversary)

    def _dual(self, adversary: str) -> None:
        config, trials = self.plan.config, Configs()
        for number, normal in enumerate(config.normal_opponents, start=1):
            trials |= self.plan.hardenings(
                config.victim, "D", [adversary, normal], f"with_{number}"
            )
        self._attack(DUAL, "dual_attack", self._stage(DUAL, trials), "D", adversary)

    def _masking(self, adversary: str) -> None:
        self._attack(MASKING, "masking_attack", self.plan.config.victim, "M", adversary)

    def _population(self, adversary: str) -> None:
        """The normal opponents together start with as much weight as all the adversaries."""
        config, adversaries = self.plan.config, [adversary]
        victim, normal = config.victim, config.normal_opponents
        for number in range(1, config.rounds + 1):
            mark, stage = f"P{number}", f"round_{number}"
            weights = [1 / len(group) for group in (adversaries, normal) for _ in group]
            opponents = [*reversed(adversaries), *normal]
            trials = self.plan.hardenings(victim, mark, opponents, weights=weights, draw="hardest")
            victim = self._stage(stage, trials)
            name, left = f"{POPULATION}, round {number}", config.rounds - number
            adversaries.append(
                self._attack(name, f"{stage}_attack", victim, mark, adversaries[-1], left)
            )

    def _attack(
        self,
        defence: str,
        stage: str,
        victim: str,
        mark: str,
        earlier: str | None,
        rounds_left: int | None = None,
    ) -> str:
        """From scratch, from the `earlier` adversary, or both ways. Returns the strongest."""
        last, early = rounds_left == 0, bool(rounds_left)
        way = "scratch" if earlier is None else "both" if last else self.plan.config.attack_from
        can_continue = earlier is not None and Path(earlier).is_absolute()
        starts: list[str | None] = [None] if way != "adversary" else []
        starts += [earlier] if way != "scratch" else []
        masked, trials = defence == MASKING, Configs()
        for start in starts if can_continue else [None]:
            trials |= self.plan.attacks(victim, mark, start, masked, early)
        best = self._stage(stage, trials)
        self.adversaries.append(best)
        self.attack_stages.append(self.folder.stage(stage))
        label = self.plan.victim_label("" if masked else mark)
        self.defended.append(Defended(defence, label, self.plan.adversary_label(mark), masked))
        return best

    def _stage(self, name: str, trials: Configs) -> str:
        """Trains its runs, and returns the best."""
        _logger.info("Stage %s:", name)
        trained = best_responses(self.folder.stage(name), trials, self.callback)
        runs = [trained[run] for run in sorted(trained)]
        best = self._built_on(runs) or runs[rank_runs(runs, self.callback.show)[0]]
        return str(best.path.resolve())

    def _built_on(self, runs: list[RunFolder]) -> RunFolder | None:
        """A choice stands once a later run has begun with it. The study may since have moved."""
        named = set()
        for later in RunFolder.below(self.folder.stages, depth=2):
            config = later.recorded_config()
            players = filter(None, (config.victim, config.start_from, *config.pool.others))
            named |= set(players) - set(self._given_players)
        places = {Path(name).parts[-3:] for name in named}
        return next((run for run in runs if run.path.parts[-3:] in places), None)

    @property
    def _given_players(self) -> list[str | None]:
        """These may come from another study, whose runs have the same names."""
        config = self.plan.config
        return [config.victim, config.adversary, *config.normal_opponents]

    def _given_adversary(self) -> str:
        copy = self.folder.adversary
        return str(copy.resolve()) if copy.is_dir() else str(self.plan.config.adversary)

    def _own_name(self, name: str) -> str:
        """Relative, if it lies in the study, so that the study can be moved."""
        path, own = Path(name), self.folder.path.resolve()
        return f"./{path.relative_to(own)}" if path.is_relative_to(own) else name
