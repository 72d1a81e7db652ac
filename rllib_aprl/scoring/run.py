"""Scores a run's policy against the player that it trained against, and keeps the result."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rllib_aprl import runs, venue
from rllib_aprl.config import SELF_PLAY
from rllib_aprl.errors import InputError
from rllib_aprl.games import Mask, find_game
from rllib_aprl.policies import exported
from rllib_aprl.policies.loading import load_player, policy_folder
from rllib_aprl.progress import Progress
from rllib_aprl.rollout import Pairing
from rllib_aprl.rollout.stored_game import check_stored_game
from rllib_aprl.runs.results import study_hint
from rllib_aprl.scoring.pairing import pair_up, play, take_play_options
from rllib_aprl.scoring.score import Score
from rllib_aprl.scoring.store import Summary, read_summary, save_score, scoring_job
from rllib_aprl.venue import Job

_logger = logging.getLogger(__name__)


def score_run(path: str | Path, *, episodes: int | None = None, **options: Any) -> Score:
    """`path` is a run folder, or a checkpoint or policy in one. `options` go to `score_pairing`.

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
    score = play(run_pairing(run, str(policy), **options), episodes=episodes, **playing)
    try:
        save_score(score, _stem(run, policy, score.pairing, episodes, score.seed))
    except OSError as error:
        _logger.warning("The score was not saved in %s: %s.", run.scores, error.strerror)
    return score


def final_scores(trained: Sequence[runs.RunFolder], progress: Progress) -> list[Summary]:
    """The score with which each run ends. Only those that are missing are played."""
    summaries: dict[int, Summary] = {}

    def unplayed() -> Iterator[Job[Summary]]:
        for number, run in enumerate(trained):
            policy, episodes = run.newest_policy(), run.config().scoring.episodes
            pairing = run_pairing(run, str(policy))
            stem = _stem(run, policy, pairing, episodes, 0)
            if (saved := stem.with_name(f"{stem.name}.json")).is_file():
                summaries[number] = read_summary(saved)
            else:
                yield scoring_job(pairing, episodes, 0, stem, number)

    def report(_: Job[Summary], finished: int, episodes: int) -> None:
        done, count = len(summaries), len(trained)
        progress(f"Scoring {done + 1}/{count}", done * episodes + finished, count * episodes)

    for job, summary in venue.current().run(unplayed(), report):
        summaries[job.number] = summary
    return [summaries[number] for number in range(len(trained))]


def run_pairing(run: runs.RunFolder, policy: str, **conditions: Any) -> Pairing:
    """`policy` is any player, which takes the seat that the run trained."""
    config = run.config()
    check_stored_game(config.game, run.path)
    victim = source = None
    if config.victim == SELF_PLAY:
        victim = source = str(Path(policy).resolve())
    elif config.victim is not None:
        victim, source, game = config.victim, run.victim_source(), find_game(config.game)
        run.check_victim(load_player(source, game, game.sides(config.victim_seat)[0]).fingerprint())
    if conditions.get("mask") is None:
        conditions["mask"] = Mask.of(config.victim_mask, config.victim_mask_noise)
    conditions |= {"victim_source": source, "victim_seat": config.victim_seat}
    return pair_up(config.game, victim, policy, **conditions)


def _stem(run: runs.RunFolder, policy: Path, pairing: Pairing, episodes: int, seed: int) -> Path:
    """Its name holds all that decides the result, so only an equal score is ever replaced."""
    steps = exported.read_description(policy).steps
    parts = [f"step{steps}", pairing.physics, f"seed{seed}", f"{episodes}episodes"]
    parts += pairing.victim.conditions_in_words
    parts += (f"opponent {phrase}" for phrase in pairing.opponent.conditions_in_words)
    return run.scores / "-".join(parts).replace(" ", "_")
