"""Gathers what a report shows: what has been saved, and within a budget, what has not."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from rllib_aprl import files
from rllib_aprl.activations import StudySettings, has_study, study_activations
from rllib_aprl.errors import HangError, InputError, NewerFormatError, RunError, check_range
from rllib_aprl.evaluation import behaviour
from rllib_aprl.evaluation.cache import ScoreRequest
from rllib_aprl.evaluation.matchup_table import MatchupTable
from rllib_aprl.evaluation.side import Side
from rllib_aprl.evaluation.targets import Evaluation
from rllib_aprl.progress import Progress
from rllib_aprl.report import findings
from rllib_aprl.report.exploit import Exploit
from rllib_aprl.report.variety import sees_variety
from rllib_aprl.runs.results import StudyFolder
from rllib_aprl.runs.tables import read_table, write_table
from rllib_aprl.scoring import seeds
from rllib_aprl.scoring.cells import illegal_move_notes
from rllib_aprl.scoring.hardening import Hardening, read_hardening
from rllib_aprl.scoring.matrix import Matrix, MatrixSettings, score_matrix
from rllib_aprl.scoring.verdict import Verdict, read_verdict
from rllib_aprl.video import gallery
from rllib_aprl.video.film import record_videos
from rllib_aprl.video.settings import MAX_STEPS, VideoSettings
from rllib_aprl.video.shows import has_scene
from rllib_aprl.video.transcript import movers

_TSNE_POINTS = 400
_STEPS_PER_COMPONENT = 2000  # as in the paper: 20 components for 40,000 steps


@dataclass(frozen=True)
class Budget:
    """For each thing that is missing. With no steps, it is left out."""

    episodes: int = 100  # per cell
    activation_steps: int = 6000  # per opponent
    video_steps: int = 100  # per victim
    scores_only: bool = False  # as an audit's own page: no masked victims or activations

    def __post_init__(self) -> None:
        check_range("video-steps", self.video_steps, 0, MAX_STEPS)
        self.matrix()
        if self.activation_steps:
            self.study()

    def matrix(self, seed: int = 0) -> MatrixSettings:
        return MatrixSettings(self.episodes, seed, masks=(None,) * self.scores_only)

    def study(self) -> StudySettings:
        components = max(self.activation_steps // _STEPS_PER_COMPONENT, 1)
        return StudySettings(self.activation_steps, components=components, tsne_points=_TSNE_POINTS)

    def video(self) -> VideoSettings:
        return VideoSettings(self.video_steps, size=(640, 360), steps_per_frame=2)


@dataclass
class Evidence:
    matrix: Matrix
    audit: Verdict | None = None
    verdicts: dict[tuple[str, str, str], str] = field(default_factory=dict)  # game, seat, victim
    curves: pd.DataFrame | None = None
    defences: pd.DataFrame | None = None
    hardening: Hardening | None = None
    noise: list[pd.DataFrame] = field(default_factory=list)
    grid: pd.DataFrame | None = None
    study: StudyFolder | None = None
    unvaried: list[tuple[MatchupTable, Side]] = field(default_factory=list)  # not worth a study
    videos: list[gallery.Video] = field(default_factory=list)
    # By game, seat and victim, where there is no scene to put in the gallery.
    exploits: dict[tuple[str, str, Side], Exploit] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # on what is left out, and why


def gather(evaluation: Evaluation, budget: Budget, progress: Progress, seed: int) -> Evidence:
    results = evaluation.results
    cache = evaluation.cache(accept_longer=True)
    audit = read_verdict(results.verdict)
    settings = budget.matrix(audit.seed if audit else seed)  # so that the tables match the verdict
    evidence = Evidence(score_matrix(evaluation, settings, cache, progress))
    evidence.notes += (changes := _changes(evaluation, audit))
    replaced = (behaviour.victim_note(run.folder) for run in evaluation.runs)
    evidence.notes += dict.fromkeys(filter(None, replaced))
    if not changes:
        evidence.audit, evidence.defences = audit, read_table(results.defences)
        evidence.hardening = read_hardening(results.hardening)
        evidence.notes += audit.notes if audit else ()
    elif audit or read_table(results.defences) is not None:
        evidence.notes.append("So the study's own result is left out. Start a new study.")
    audited = {f.victim: f.summary for f in evidence.audit.findings} if evidence.audit else {}
    for table, victim in (
        () if budget.scores_only and evidence.defences is not None else evaluation.victims
    ):
        said = audited.get(victim.name) or findings.verdict(table, victim, cache, settings)
        evidence.verdicts[table.game.name, table.victim_seat.name, victim.label] = said
    illegal = illegal_move_notes(evidence.matrix.cells)
    evidence.notes += [note for note in illegal if note not in evidence.notes]
    write_table(results.report_matrix, evidence.matrix.cells)
    if evaluation.runs:
        seeds.save_training_summary(evaluation)
        evidence.curves = read_table(results.curves)
    evidence.grid = _current_rows(results.grid, evaluation, evidence)
    tables = (_current_rows(stem, evaluation, evidence) for stem in results.noise_tables())
    evidence.noise = [table for table in tables if table is not None]
    if any(matchup_table.zoo_left_out for matchup_table in evaluation.matchup_tables):
        evidence.notes.append(
            "The zoo's opponents are left out, because the zoo is not on this machine. "
            "`rllib_aprl zoo fetch` gets it."
        )
    if budget.scores_only:
        return evidence
    evidence.notes += evaluation.unmaskable_notes
    for add, what in ((_add_study, "Activations"), (_add_videos, "New videos")):
        try:
            add(evidence, evaluation, budget, progress)
        except (NewerFormatError, HangError):
            raise
        except (InputError, RunError) as error:
            evidence.notes.append(f"{what} are left out. {error}")
    evidence.videos = _current_videos(evaluation)
    return evidence


def _changes(evaluation: Evaluation, audit: Verdict | None) -> list[str]:
    """In words, how what is played now differs from what was trained with, or audited."""
    found = [
        f"The game has changed since the attack was trained: {change}."
        for run in evaluation.runs
        if (change := behaviour.game_change(run.folder, even_in_text=True))
    ]
    audited = files.read_versioned_json(evaluation.results.audit_record, 1) if audit else {}
    for matchup_table in evaluation.matchup_tables:
        sides = matchup_table.victims, matchup_table.opponents
        for seat, side, key in zip(
            matchup_table.seats, sides, ("fingerprints", "opponents"), strict=True
        ):
            then = audited.get(key, {})
            found += [
                f"{each.name} is no longer the policy that the audit played."
                for each in side
                if each.name in then
                and each.load(matchup_table.game, seat).player.fingerprint() != then[each.name]
            ]
    return list(dict.fromkeys(found))


def _current_rows(stem: Path, evaluation: Evaluation, evidence: Evidence) -> pd.DataFrame | None:
    """Of a saved table, all but those of players that have changed since."""
    table = read_table(stem)
    if table is None or "players" not in table:  # the first release did not say
        return table
    outdated = pd.Series(False, table.index)
    for matchup in evaluation.matchups(every_opponent=True):
        labels = pd.Series(matchup.labels).drop("opponent_role")
        if (own := (table[labels.index] == labels).all(axis=1)).any():
            outdated |= own & (table["players"] != behaviour.players_key(matchup))
    if outdated.any():
        evidence.notes.append(
            f"Rows of scores/{stem.name} are left out, because their players or their game no "
            "longer play as they did. Repeat the command that wrote them."
        )
    return None if outdated.all() else table[~outdated]


def _add_study(
    evidence: Evidence, evaluation: Evaluation, budget: Budget, progress: Progress
) -> None:
    evaluation = _worth_a_study(evaluation, evidence)
    if not evaluation.victims:
        return
    folders = evaluation.results.study, evaluation.results.report_study
    evidence.study = next((folder for folder in folders if has_study(evaluation, folder)), None)
    if evidence.study is None:
        if not budget.activation_steps:
            raise InputError("None are saved, and --activation-steps is 0.")
        study_activations(evaluation, budget.study(), folders[1], progress)
        evidence.study = folders[1]


def _worth_a_study(evaluation: Evaluation, evidence: Evidence) -> Evaluation:
    matchup_tables = []
    for matchup_table in evaluation.matchup_tables:
        kept = tuple(
            victim for victim in matchup_table.victims if sees_variety(matchup_table, victim)
        )
        if left_out := [victim for victim in matchup_table.victims if victim not in kept]:
            evidence.unvaried += [(matchup_table, victim) for victim in left_out]
            evidence.notes.append(
                f"The activations of {', '.join(victim.label for victim in left_out)} are left "
                "out. The same few observations keep recurring, so a density or t-SNE of them "
                "would mean nothing."
            )
        matchup_tables.append(replace(matchup_table, victims=kept))
    return replace(evaluation, matchup_tables=tuple(matchup_tables))


def _add_videos(
    evidence: Evidence, evaluation: Evaluation, budget: Budget, progress: Progress
) -> None:
    if evidence.audit:  # which has its own
        return
    _add_games(evidence, evaluation, budget)
    filmed = {(v.game, v.victim, v.opponent) for v in _current_videos(evaluation)}
    missing = [
        matchup
        for matchup in evaluation.matchups(every_opponent=False)
        if (matchup.game.name, matchup.victim.title, matchup.opponent.title) not in filmed
        and has_scene(matchup.game)
    ]
    if missing:
        if not budget.video_steps:
            raise InputError("--video-steps is 0.")
        record_videos(missing, budget.video(), evaluation.results.videos, progress)


def _add_games(evidence: Evidence, evaluation: Evaluation, budget: Budget) -> None:
    cache, folder = evaluation.cache(accept_longer=True), evaluation.results.path
    for matchup in evaluation.matchups(every_opponent=False) if budget.video_steps else ():
        if not has_scene(matchup.game):
            (score,) = cache.scores([ScoreRequest(matchup, budget.episodes)])
            key = matchup.game.name, matchup.victim_seat.name, matchup.victim
            evidence.exploits[key] = Exploit.of(matchup, score, movers(matchup), folder)


def _current_videos(evaluation: Evaluation) -> list[gallery.Video]:
    """All but those of a player that has trained on since, or is no longer the best run."""
    matchups = {
        (matchup.game.name, gallery.players(matchup)): matchup
        for matchup in evaluation.matchups(every_opponent=True)
    }
    return [
        video
        for video in gallery.videos_in(evaluation.results.videos)
        if (matchup := matchups.get((video.game, video.players))) is None
        or behaviour.players_key(matchup) == video.players_key
    ]
