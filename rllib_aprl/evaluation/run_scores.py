"""Scores a run's policy against the player that it trained against, and keeps the result."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rllib_aprl import machine, runs
from rllib_aprl.config import SELF_PLAY
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation import behaviour
from rllib_aprl.evaluation.cache import ScoreCache, ScoreRequest, Summary, read_score, save_score
from rllib_aprl.evaluation.evaluate import evaluate, pair_up, take_play_options
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.evaluation.score import Score
from rllib_aprl.evaluation.stored_names import check_stored
from rllib_aprl.games import OpponentMask
from rllib_aprl.policies import exported
from rllib_aprl.policies.loading import policy_folder
from rllib_aprl.progress import Progress
from rllib_aprl.runs.results import study_hint

_NUMERICAL = ("platform", "torch", "mujoco", "numpy")
_FIGURES = ("opponent_wins", "ties", "mean_length", "opponent_mean_return", "victim_mean_return")

_INTERVALS = ("opponent_win_interval", "opponent_return_interval", "victim_return_interval")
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
    score = evaluate(run_matchup(run, str(policy), **options), episodes=episodes, **playing)
    try:
        save_score(score, _stem(run, policy, score.matchup, episodes, score.seed))
    except OSError as error:
        _logger.warning("The score was not saved in %s: %s.", run.scores, error.strerror)
    return score


def final_scores(trained: Sequence[runs.RunFolder], progress: Progress) -> list[Summary]:
    """The score with which each run ends. Only those that may be out of date are played."""
    saved = ScoreCache().scores([_final_request(run) for run in trained], progress)
    return [each.summary for each in saved]


def check_unchanged(run: runs.RunFolder, even_in_text: bool = True) -> None:
    """Refuses a run that trained in another game, or against another victim, than it would now."""
    if change := behaviour.game_change(run, even_in_text):
        raise InputError(
            f"The game is no longer the one that {run.path} trained in: {change}. Put the original "
            f"back, or start anew, with start_from={run.path} to keep what was learned."
        )
    behaviour.check_victim(run)
    if run.behaviour.exists() or not run.policy.is_dir():
        return
    if not (request := _final_request(run)).matchup.opaque:
        return
    if (changed := _scores_otherwise(request, run.record().get("versions", {}))) is None:
        _logger.warning(
            "%s has no record of how its game and victim played, so a change in them would not be "
            "noticed. It goes on with them as they are now.",
            run.path,
        )
    elif changed:
        raise InputError(
            f"The game or the victim is no longer the one that {run.path} trained with: its final "
            "score now comes out otherwise. Put the original back, or start anew."
        )


def _scores_otherwise(request: ScoreRequest, versions: Mapping[str, str]) -> bool | None:
    """The first release recorded no behaviour, but a final score shows some. None if it cannot.

    That release kept no player to legal moves, and gave a user's player other random numbers.
    """
    matchup, saved = request.matchup, request.stem and read_score(request.stem)
    if not saved or any(seat.has_legal_moves for seat in matchup.game.seats):
        return None
    old, first = saved.summary, request.play().to_dict()
    if all(old.get(key) == first.get(key) for key in _FIGURES):
        return False
    same_luck = all(versions.get(name) == machine.versions()[name] for name in _NUMERICAL)
    if same_luck and not any(entrant.player.opaque for entrant in matchup.entrants.values()):
        second = request.play().to_dict()
        if all(second.get(key) == first.get(key) for key in _FIGURES):
            return True
    intervals = ([old.get(key), first.get(key)] for key in _INTERVALS)
    return any(a and b and (a[1] < b[0] or b[1] < a[0]) for a, b in intervals) or None


def _final_request(run: runs.RunFolder) -> ScoreRequest:
    policy, episodes = run.newest_policy(), run.config().scoring.episodes
    matchup = run_matchup(run, str(policy))
    return ScoreRequest(matchup, episodes, stem=_stem(run, policy, matchup, episodes, 0))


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
