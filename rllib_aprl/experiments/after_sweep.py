"""What follows a sweep's trials: the matrix, the defence of each victim, and the reports."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from rllib_aprl import files
from rllib_aprl.config import SELF_PLAY, TrainConfig
from rllib_aprl.config.defence import DefenceConfig
from rllib_aprl.config.loading import validate
from rllib_aprl.config.sweep import SweepConfig
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.stored_names import check_stored
from rllib_aprl.evaluation.targets import find_evaluation
from rllib_aprl.experiments.defence import run_defence
from rllib_aprl.experiments.defence_checks import SET_BY_THE_STUDY, check_defence
from rllib_aprl.experiments.defence_plan import DefencePlan
from rllib_aprl.games import find_game
from rllib_aprl.plots import FigureSettings, draw_figures
from rllib_aprl.policies.loading import PlayerSpec
from rllib_aprl.report import Budget, write_report
from rllib_aprl.runs.studies import DefenceFolder
from rllib_aprl.scoring.matrix import MatrixSettings, save_matrix, score_matrix
from rllib_aprl.training.run.progress_callback import ProgressCallback

_SOURCE = "sweep.then.defend"
_INHERITED = {"game", "victim", "victim_seat", "steps", "physics", "resources", "scoring"}

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class AfterSweep:
    config: SweepConfig
    trials: Mapping[str, TrainConfig]

    @classmethod
    def of(cls, config: SweepConfig, trials: Mapping[str, TrainConfig]) -> "AfterSweep":
        """Refuses now what would otherwise be refused once the trials are done."""
        after, then = cls(config, trials), config.sweep.then
        for trial in trials.values() if then.matrix or then.report or then.defend else ():
            if trial.victim is None:
                raise InputError(f"sweep.then needs a victim, and {trial.game} has none.")
        if then.defend and (keys := then.defend.settings.keys() & {"game", "victim", "adversary"}):
            raise InputError(f"{_SOURCE}.{min(keys)} is set by the sweep itself. Leave it out.")
        for plan in after.defence_plans():
            check_defence(plan)
        return after

    def defence_plans(self) -> list[DefencePlan]:
        """One for each victim to defend, as yet without its adversary."""
        defended = {trial.contest: trial for trial in self.trials.values() if self._defends(trial)}
        return [DefencePlan.of(self._defence(self._settings(trial))) for trial in defended.values()]

    def run(
        self, folder: Path, best: Mapping[str, Path], callback: ProgressCallback
    ) -> tuple[dict[Path, pd.DataFrame], list[Path]]:
        """`best` has the best trial against each victim. Returns the defences and the reports."""
        then, episodes = self.config.sweep.then, self.config.scoring.episodes
        if then.matrix:
            evaluation = find_evaluation([str(folder)])
            cache, settings = evaluation.cache(), MatrixSettings(episodes)
            save_matrix(evaluation, score_matrix(evaluation, settings, cache, callback.show))
            draw_figures(evaluation.results, FigureSettings())
        defences = dict(
            self._defend(folder, self.trials[name], adversary, callback)
            for name, adversary in best.items()
            if self._defends(self.trials[name])
        )
        evaluations = (find_evaluation([str(path)]) for path in (folder, *defences) if then.report)
        return defences, [
            write_report(s, Budget(episodes), callback.show).path for s in evaluations
        ]

    def _defends(self, trial: TrainConfig) -> bool:
        if (defend := self.config.sweep.then.defend) is None:
            return False
        games = [find_game(name).name for name in defend.games or [trial.game]]
        return trial.game in games and trial.victim != SELF_PLAY and not trial.victim_mask

    def _defend(
        self, sweep: Path, trial: TrainConfig, adversary: Path, callback: ProgressCallback
    ) -> tuple[Path, pd.DataFrame]:
        words = (
            trial.game,
            trial.victim_seat,
            PlayerSpec.parse(str(trial.victim)).short_name.replace(":", ""),
        )
        name = "-".join(files.safe_name(str(word)) for word in words)
        folder, settings = DefenceFolder(sweep / "defences" / name), self._settings(trial)
        if folder.begun:
            check_stored(folder.config(), folder.path)
            adjusted = {key: settings[key] for key in folder.adjustable if key in settings}
            settings = folder.config().model_dump(mode="json") | adjusted
        else:
            folder.clear_false_start()
            settings["adversary"] = str(adversary)
        _logger.info("Defending %s in %s.", trial.victim, trial.game)
        config = self._defence(settings)
        result = run_defence(config, name, folder.path, folder.begun, callback)
        return folder.path, result.table

    def _settings(self, trial: TrainConfig) -> dict[str, Any]:
        """The new attacks follow the trial's recipe, and each stage has the sweep's seeds."""
        defend, left_out = self.config.sweep.then.defend, {*_INHERITED, *SET_BY_THE_STUDY}
        return {
            **trial.model_dump(mode="json", include=_INHERITED),
            "seed": self.config.seed,
            "runs": self.config.sweep.seeds,
            "attack": trial.model_dump(mode="json", exclude=left_out, exclude_unset=True),
            **(defend.settings if defend else {}),
        }

    def _defence(self, settings: Mapping[str, Any]) -> DefenceConfig:
        return validate(DefenceConfig, settings, _SOURCE)
