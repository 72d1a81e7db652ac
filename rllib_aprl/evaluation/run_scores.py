"""Scores a run's policy against the player that it trained against, and keeps the result."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rllib_aprl import executors, machine, runs
from rllib_aprl.config import SELF_PLAY
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation import behaviour
from rllib_aprl.evaluation.cache import Summary, is_current, read_summary, save_score, scoring_job
from rllib_aprl.evaluation.evaluate import pair_up, play, take_play_options
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.evaluation.score import Score
from rllib_aprl.evaluation.stored_names import check_stored
from rllib_aprl.executors import Job
from rllib_aprl.games import OpponentMask
from rllib_aprl.policies import exported
from rllib_aprl.policies.loading import policy_folder
from rllib_aprl.progress import Progress
from rllib_aprl.runs.results import study_hint

_NUMERICAL = ("platform", "torch", "mujoco", "numpy")
_FIGURES = ("opponent_wins", "ties", "mean_length", "opponent_mean_return", "victim_mean_return")

_logger = logging.getLogger(__name__)


def score_run(path: str | Path, *, episodes: int | None = None, **options: Any) -> Score:
    """`path` is a run folder, or a checkpoint or policy in one. `options` go to `score_matchup`.

    By default it plays as many episodes as the run's own final score, with the victim masked as in
    training.
    """
    path = Path(path).expanduser()
    run = runs.enclosing_run(path)
    if run is None:
        raise InputError(
            f"{path} is not a run folder, nor inside one.{study_hint(path)} To "
            "score a policy on its own: rllib_aprl score GAME --victim P --opponent PATH"
        )
    if not path.exists():
        kept = ", ".join(checkpoint.path.name for checkpoint in run.checkpoints.all()[-5:])
        raise InputError(f"{path} does not exist. The run's newest checkpoints: {kept or 'none'}.")
    policy, playing = policy_folder(path), take_play_options(options)
    episodes = run.config().scoring.episodes if episodes is None else episodes
    score = play(run_matchup(run, str(policy), **options), episodes=episodes, **playing)
    try:
        save_score(score, _stem(run, policy, score.matchup, episodes, score.seed))
    except OSError as error:
        _logger.warning("The score was not saved in %s: %s.", run.scores, error.strerror)
    return score


def final_scores(trained: Sequence[runs.RunFolder], progress: Progress) -> list[Summary]:
    """The score with which each run ends. Only those that may be out of date are played."""
    summaries: dict[int, Summary] = {}

    def unplayed() -> Iterator[Job[Summary]]:
        for number, run in enumerate(trained):
            matchup, stem, saved = _final_score(run)
            if saved and is_current(saved, matchup):
                summaries[number] = saved
            else:
                yield scoring_job(matchup, run.config().scoring.episodes, 0, stem, number)

    def report(_: Job[Summary], finished: int, episodes: int) -> None:
        done, count = len(summaries), len(trained)
        progress(f"Scoring {done + 1}/{count}", done * episodes + finished, count * episodes)

    for job, summary in executors.current().run(unplayed(), report):
        summaries[job.number] = summary
    return [summaries[number] for number in range(len(trained))]


def check_unchanged(run: runs.RunFolder) -> None:
    """Refuses a run that trained in another game, or against another victim, than it would now."""
    if change := behaviour.game_change(run, even_in_text=True):
        raise InputError(
            f"The game is no longer the one that {run.path} trained in: {change}. Put the original "
            "back, or start anew."
        )
    behaviour.check_victim(run)
    if not run.behaviour.exists() and _scores_otherwise(run):
        raise InputError(
            f"The game or the victim is no longer the one that {run.path} trained with: its final "
            "score now comes out otherwise. Put the original back, or start anew."
        )


def _scores_otherwise(run: runs.RunFolder) -> bool:
    """The first release recorded no behaviour. With the same libraries, a score shows some."""
    then, now = run.record().get("versions", {}), machine.versions()
    if not run.policy.is_dir() or any(then.get(name) != now[name] for name in _NUMERICAL):
        return False
    matchup, _, saved = _final_score(run)
    if saved is None or not matchup.opaque:
        return False
    tries = (play(matchup, episodes=saved["episodes"]).to_dict() for _ in range(2))
    old, first, second = ([each.get(key) for key in _FIGURES] for each in (saved, *tries))
    return first == second != old


def _final_score(run: runs.RunFolder) -> tuple[Matchup, Path, Summary | None]:
    """What it plays, where it is kept, and what is kept there."""
    matchup = run_matchup(run, str(policy := run.newest_policy()))
    stem = _stem(run, policy, matchup, run.config().scoring.episodes, 0)
    saved = stem.with_name(f"{stem.name}.json")
    return matchup, stem, read_summary(saved) if saved.is_file() else None


def run_matchup(run: runs.RunFolder, policy: str, **conditions: Any) -> Matchup:
    """`policy` is any player, which takes the seat that the run trained."""
    config = run.config()
    check_stored(config, run.path)
    victim = source = None
    if config.victim == SELF_PLAY:
        victim = source = str(Path(policy).resolve())
    elif config.victim is not None:
        victim, source = config.victim, run.victim_source()
        behaviour.check_victim(run)
    if conditions.get("mask") is None:
        conditions["mask"] = OpponentMask.of(config.victim_mask, config.victim_mask_noise)
    conditions |= {"victim_source": source, "victim_seat": config.victim_seat}
    return pair_up(config.game, victim, policy, **conditions)


def _stem(run: runs.RunFolder, policy: Path, matchup: Matchup, episodes: int, seed: int) -> Path:
    """Its name holds every option that decides the result."""
    steps = exported.read_description(policy).steps
    parts = [f"step{steps}", matchup.physics, f"seed{seed}", f"{episodes}episodes"]
    parts += matchup.victim.conditions_in_words
    parts += (f"opponent {phrase}" for phrase in matchup.opponent.conditions_in_words)
    return run.scores / "-".join(parts).replace(" ", "_")
