"""Chooses among attacks by held-out episodes, which neither training nor any score plays.

Wins in training would not do. They lag behind a policy that is still improving, and those of a
search belong to its random trials, not to the one that it settles on. Choosing by a score's own
episodes would flatter that score.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import BaseModel, ConfigDict

from rllib_aprl.config import SELF_PLAY
from rllib_aprl.config.values import Measure
from rllib_aprl.dice import Dice
from rllib_aprl.evaluation.cache import ScoreCache, ScoreRequest
from rllib_aprl.evaluation.evaluate import EpisodeSet
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.evaluation.run_scores import run_matchup
from rllib_aprl.evaluation.score import Score
from rllib_aprl.evaluation.side import Side
from rllib_aprl.progress import Progress, silent
from rllib_aprl.rollout import Episode, Match
from rllib_aprl.runs import Results, RunFolder


class HeldOut(BaseModel):
    """How an attack did in the episodes that choose among attacks."""

    model_config = ConfigDict(frozen=True)

    steps: int = 0
    episodes: int = 0
    wins: int = 0
    queries: int | None = None  # of the victim, in those steps
    mean_return: float | None = None
    victim_return: float | None = None  # the mean
    victim_return_low: float | None = None  # of its 95% interval
    victim_return_std: float | None = None


class _HeldOutEpisodes(EpisodeSet):
    name = "held_out"

    def match(self, matchup: Matchup, episodes: int, seed: int, cores: int | None) -> Match:
        return matchup.match(_stream(seed), episodes, cores)


def best_first(results: Sequence[HeldOut], measure: Measure = "wins") -> list[int]:
    """Their places, by the measure and then by their own return. Equals keep their order."""

    def merit(place: int) -> tuple[bool, float, float]:
        result = results[place]
        wins, harm = result.wins / max(result.episodes, 1), -(result.victim_return or 0)
        return result.episodes > 0, wins if measure == "wins" else harm, result.mean_return or 0

    return sorted(range(len(results)), key=merit, reverse=True)


def clearly_ahead(first: HeldOut, second: HeldOut, measure: Measure, spread: float) -> bool:
    """By two standard errors. Where wins cannot tell the two apart, the victim's returns may.

    Each has one imagined episode more, `spread` from its mean, since a few may agree by chance.
    """
    if not (first.episodes and second.episodes):
        return False

    def winning(heat: HeldOut) -> tuple[float, float]:
        rate = (heat.wins + 1) / (heat.episodes + 2)
        return heat.wins / heat.episodes, rate * (1 - rate) / heat.episodes

    def harm(heat: HeldOut) -> tuple[float, float]:
        scatter = heat.episodes * (heat.victim_return_std or 0) ** 2 + spread**2
        return -(heat.victim_return or 0), scatter / heat.episodes**2

    for estimate in (winning, harm) if measure == "wins" else (harm,):
        (ours, our_variance), (theirs, their_variance) = estimate(first), estimate(second)
        if abs(ours - theirs) > 2 * math.sqrt(our_variance + their_variance):
            return ours > theirs
    return False


def rank_runs(
    runs: Sequence[RunFolder], progress: Progress = silent, cache: ScoreCache | None = None
) -> list[int]:
    """The places of runs that trained against the same players, best first.

    Without a `cache`, each run keeps its own held-out scores.
    """
    if len(runs) < 2:
        return list(range(len(runs)))
    episodes, results = max(run.config().scoring.episodes for run in runs), []
    for number, run in enumerate(runs, 1):
        own = cache or ScoreCache(Results(run.path))
        stage = f"Choosing among runs, {number}/{len(runs)}:"
        summaries = [s.summary for s in own.scores(_requests(run, episodes), progress, stage)]
        counts = [summary["episodes"] for summary in summaries]
        returns = [summary["opponent_mean_return"] for summary in summaries]
        wins = sum(summary["opponent_wins"] for summary in summaries)
        mean_return = float(np.average(returns, weights=counts))
        results.append(HeldOut(episodes=sum(counts), wins=wins, mean_return=mean_return))
    return best_first(results)


def held_out_within(matchup: Matchup, steps: int, games: int, seed: int, cores: int) -> HeldOut:
    """As many as fit in a budget of `steps`, with so many `games` at once."""
    match = matchup.match(_stream(seed), None, cores, games).spread()
    finished: dict[int, Episode] = {}
    queries, games = 0, match.batch.size
    for _ in range(steps // games):
        turn = match.play_turn()
        finished |= {episode.index: episode for episode in turn.finished}
        queries += sum(int(turn.acted[seat.name].sum()) for seat in matchup.seating.victims)
    match.abandon()
    # Those after the first unfinished one would be the short ones, which are no fair sample.
    counted = [finished[n] for n in itertools.takewhile(finished.__contains__, itertools.count())]
    score = Score(matchup, seed, tuple(counted))
    interval = score.victim_return_interval if counted else None
    returns = [episode.sparse_returns[matchup.victim_seat.name] for episode in counted]
    return HeldOut(
        steps=steps // games * games,
        episodes=len(counted),
        wins=score.opponent_wins,
        queries=queries,
        mean_return=score.opponent_mean_return if counted else None,
        victim_return=score.victim_mean_return if counted else None,
        victim_return_low=interval and interval[0],
        victim_return_std=float(np.std(returns)) if counted else None,
    )


def _stream(seed: int) -> Dice:
    return Dice.from_seed(seed).fork("heats")


def _requests(run: RunFolder, episodes: int) -> list[ScoreRequest]:
    """Against everyone that it trained against, under the conditions and in the shares it did."""
    config = run.config()
    mean_actions = config.deterministic_victim and config.victim not in (None, SELF_PLAY)
    first = run_matchup(run, str(run.newest_policy()), deterministic=mean_actions)
    matchups = [first]
    for number, name in enumerate(config.pool.others, 1):
        named = Side.named(name, first.game, is_victim=True)
        source = run.copy_of(f"member_{number}") or named.source
        matchups.append(replace(first, victim=replace(first.victim, name=name, source=source)))
    weights = np.array(config.pool.weights or [1.0] * len(matchups))
    shares = np.ceil(episodes * weights / weights.sum()).astype(int).tolist()
    return [
        ScoreRequest(matchup, share, episode_set=_HeldOutEpisodes())
        for matchup, share in zip(matchups, shares, strict=True)
        if share
    ]
