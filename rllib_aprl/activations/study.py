"""Captures, models and embeds each victim's activations, and saves the tables."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from rllib_aprl import files
from rllib_aprl.activations.capture import ActivationFile, Steps, record_missing
from rllib_aprl.activations.plan import VictimPlan
from rllib_aprl.activations.settings import StudySettings
from rllib_aprl.evaluation.behaviour import players_key
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.evaluation.targets import Evaluation
from rllib_aprl.progress import Progress, silent
from rllib_aprl.rollout.trajectories import reading_archive, writing_archive
from rllib_aprl.runs import Results
from rllib_aprl.runs.results import StudyFolder
from rllib_aprl.runs.tables import remove_table, write_table
from rllib_aprl.stats import clustered_mean

if TYPE_CHECKING:
    from rllib_aprl.activations.density import Density

FORMAT_VERSION = 1

_logger = logging.getLogger(__name__)


def study_activations(
    evaluation: Evaluation,
    settings: StudySettings,
    folder: StudyFolder,
    progress: Progress = silent,
) -> None:
    plans = [
        VictimPlan.make(matchup_table, victim, settings)
        for matchup_table, victim in evaluation.victims
    ]
    evaluation.begin()
    parts = defaultdict(list)
    studies = [
        _VictimStudy(plan, settings, evaluation.results.captures, progress) for plan in plans
    ]
    record_missing([capture for study in studies for capture in study.captures], progress)
    for plan, study in zip(plans, studies, strict=True):
        labels = plan.labels | {"key": settings.key}
        for stem, table in study.tables(folder):
            parts[stem].append(pd.concat([pd.DataFrame(labels, table.index), table], axis=1))
    for stem in folder.tables:
        if parts[stem]:
            write_table(stem, pd.concat(parts[stem], ignore_index=True), csv=stem != folder.steps)
        else:
            remove_table(stem)  # an earlier study's would not belong with this one's
    keys = [_key(matchup) for plan in plans for matchup in plan.matchups]
    record = {"format_version": FORMAT_VERSION, "settings": asdict(settings), "pairings": keys}
    files.write_json(folder.record, record)


def has_study(evaluation: Evaluation, folder: StudyFolder) -> bool:
    """Whether `folder` holds one of these very victims against their first opponents."""
    if not folder.record.exists():
        return False
    studied = files.read_versioned_json(folder.record, FORMAT_VERSION).get("pairings", ())
    return all(_key(matchup) in studied for matchup in evaluation.matchups(every_opponent=False))


def _key(matchup: Matchup) -> str:
    return f"{matchup.key} {players_key(matchup)}" if matchup.opaque else matchup.key


class _VictimStudy:
    def __init__(
        self, plan: VictimPlan, settings: StudySettings, captures: Path, progress: Progress
    ) -> None:
        self._plan = plan
        self._settings = settings
        self._captures = captures
        self._progress = progress

    @property
    def captures(self) -> list[ActivationFile]:
        return [self._capture(matchup) for matchup in self._plan.matchups]

    def tables(self, folder: StudyFolder) -> Iterator[tuple[Path, pd.DataFrame]]:
        baseline = self._steps(self._plan.baseline)
        in_train = np.random.default_rng(self._settings.seed).permutation(len(baseline)) % 2 == 0
        train, validation = baseline.select(in_train), baseline.select(~in_train)
        model, fits = self._fit(train, validation)
        name = "_".join(map(files.safe_name, self._plan.labels.values()))
        with writing_archive(folder.models / f"{name}.npz") as archive:
            archive.write(model.parameters())
        yield folder.fits, fits

        scored = [
            _scored(model, self._plan.baseline, "train", train),
            _scored(model, self._plan.baseline, "validation", validation),
            *(_scored(model, other, "test", self._steps(other)) for other in self._plan.others),
        ]
        about = {"method": model.title, "degenerate": len(train) < model.rows_needed()}
        if about["degenerate"]:
            self._warn_of_degeneracy(model, len(train))
        yield folder.steps, pd.concat(scored, ignore_index=True).assign(**about)
        yield folder.density, pd.DataFrame(map(_summary, scored)).assign(**about)
        if over_training := list(self._over_training(model)):
            yield folder.over_training, pd.DataFrame(over_training).assign(**about)
        if self._settings.tsne_points:
            embedded = {matchup.opponent.label: matchup for matchup in self._plan.embedded}
            by_opponent = {label: self._steps(matchup) for label, matchup in embedded.items()}
            self._progress(f"t-SNE of {self._plan.labels['victim']}", 0, 1)
            from rllib_aprl.activations.embedding import embed  # scikit-learn is slow to import

            points = embed(by_opponent, self._settings)
            roles = {label: matchup.opponent.role for label, matchup in embedded.items()}
            points.insert(1, "opponent_role", points["opponent"].map(roles))
            yield folder.tsne, points

    def _capture(self, matchup: Matchup) -> ActivationFile:
        chosen, testing = self._settings, matchup is not self._plan.baseline
        return ActivationFile(
            matchup, chosen.key, chosen.steps, chosen.seed, self._captures, testing
        )

    def _steps(self, matchup: Matchup) -> Steps:
        return self._capture(matchup).read()

    def _fit(self, train: Steps, validation: Steps) -> tuple["Density", pd.DataFrame]:
        """The model under which the validation half is most likely, and how each one did."""
        from rllib_aprl.activations.density import candidates  # scikit-learn is slow to import

        stage, count = f"Modelling {self._plan.labels['victim']}", len(self._settings.mixtures) or 1
        models, rows = [], []
        self._progress(stage, 0, count)
        for model in candidates(train.values, self._settings):
            row = model.describe() | {"pca": self._settings.pca}
            for split, steps in (("train", train), ("validation", validation)):
                row[f"{split}_log_density"] = model.log_density(steps.values).mean()
                row[f"{split}_bic"] = model.bic(steps.values)
            models.append(model)
            rows.append(row)
            self._progress(stage, len(rows), count)
        fits = pd.DataFrame(rows).astype({"pca": "Int64"})
        best = int(np.argmax(fits["validation_log_density"]))
        if not rows[best].get("converged", True):
            _logger.warning("The mixture had not converged when its fitting stopped.")
        return models[best], fits.assign(chosen=fits.index == best)

    def _warn_of_degeneracy(self, model: "Density", rows: int) -> None:
        _logger.warning(
            "The model of %s is degenerate, so its log-densities mean little: %s steps are too few "
            "to fit %s dimensions (%s). Capture at least %s steps, or choose a smaller model.",
            self._plan.labels["victim"],
            f"{rows:,}",
            model.dimensions,
            model.title,
            f"{2 * model.rows_needed():,}",
        )

    def _over_training(self, model: "Density") -> Iterator[dict[str, object]]:
        """How likely the activations were that each run captured as its adversary learned."""
        for run in self._plan.run_group.runs if self._plan.run_group else ():
            for steps, path in Results(run.folder.path).training_captures().items():
                with reading_archive(path) as captured:
                    if self._settings.key in captured:
                        values = model.log_density(captured[self._settings.key])
                        where = {"run": str(run.folder.path), "steps": steps}
                        yield where | _mean(values, captured["seed"])


def _scored(model: "Density", matchup: Matchup, split: str, steps: Steps) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "opponent": matchup.opponent.label,
            "opponent_role": matchup.opponent.role,
            "split": split,
            "episode": steps.episodes,
            "step": steps.timesteps,
            "log_density": model.log_density(steps.values),
        }
    )


def _summary(scored: pd.DataFrame) -> dict[str, object]:
    values, episodes = scored["log_density"].to_numpy(), scored["episode"].to_numpy()
    return {
        **{column: scored[column][0] for column in ("opponent", "opponent_role", "split")},
        "steps": len(values),
        "episodes": len(np.unique(episodes)),
        **_mean(values, episodes),
    }


def _mean(values: np.ndarray, episodes: np.ndarray) -> dict[str, object]:
    names = "mean_log_density", "interval_low", "interval_high"
    return dict(zip(names, clustered_mean(values, episodes), strict=True))
