"""What is compared with what."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from rllib_aprl.evaluation.matchup import PARALLEL_GAMES
from tools.benchmark.trial import SB3_GAMES, Trial

# By row, the ways in which it may use the cores. The quick form takes the first.
Case = Mapping[str, Sequence[Trial]]

HEADLINE = "headline"
NEEDS_ZOO = "lstm"
NAMES = (HEADLINE, NEEDS_ZOO, "reference", "scoring", "one_core", "scaling", "simple_push", "leduc")

_LAPS = 16  # iterations, which hold one checkpoint


def quick_case(victim: str, cores: int) -> Case:
    case = _four_ways(_settings(victim), cores, laps=3, peer_laps=2)
    return {row: ways[:1] for row, ways in case.items()}


def full_cases(victim: str, cores: int) -> dict[str, Case]:
    fast = _settings(victim)
    reference = (*fast, "physics=reference")
    four_ways = partial(_four_ways, cores=cores, laps=_LAPS, peer_laps=3)
    ours = Trial("ours", fast, cores, _LAPS)
    as_scored = (*reference, f"parallel_games={PARALLEL_GAMES}")
    scoring = Trial("scoring", as_scored, cores, laps=1, opponent="random", episodes=500)
    games, batch = ours.config().parallel_games * 10, ours.config().ppo.batch
    crowd = (
        f"parallel_games={games}",
        f"ppo.batch={math.ceil(batch / games) * games}",
        f"ppo.minibatches={ours.config().ppo.minibatches}",
    )
    pushing = _in_a_small_game("mpe2.simple_push_v3:parallel_env", cores)
    leduc = _in_a_small_game("openspiel:leduc_poker", cores)
    as_audited = "learner=table", "parallel_games=128", "ppo.gamma=1", "checkpoints.every=1e6"
    return {
        HEADLINE: four_ways(fast),
        NEEDS_ZOO: four_ways((*_settings("zoo:1"), "game=SumoHumansAutoContact")),
        "reference": four_ways(reference),
        "scoring": {
            "physics": [replace(scoring, contestant="physics", laps=4)],
            "scoring": [scoring],
        },
        "one_core": {
            "physics": [Trial("physics", fast, cores=1, laps=4)],
            "single game": [Trial("single", fast, cores=1, laps=2)],
            "ours": [replace(ours, cores=1)],
            "ours, all cores": [ours],
        },
        "scaling": {
            "ours": [ours],
            "ours, 10 x steps": [replace(ours, laps=10 * _LAPS)],
            "ours, 10 x games": [replace(ours, settings=(*fast, *crowd))],
            "scoring": [replace(scoring, episodes=200)],
            "scoring, 10 x episodes": [replace(scoring, episodes=2000)],
        },
        "simple_push": {
            "bare loop, one core": [replace(pushing, contestant="bare", cores=1, laps=10)],
            "ours, one core": [replace(pushing, cores=1, laps=10, warm_up=2)],
            "ours": [pushing],
        },
        "leduc": {
            "maskable_ppo": [replace(leduc, contestant="maskable", laps=3)],
            "ours": [leduc],
            "ours, table": [replace(leduc, settings=(*leduc.settings, *as_audited))],
        },
    }


def _in_a_small_game(game: str, cores: int) -> Trial:
    """Its games are spread over the cores only once they have been played for some seconds."""
    settings = f"game={game}", "victim=random", "parallel_games=64"
    return Trial("ours", settings, cores, laps=24, base="small_game", warm_up=8)


def _settings(victim: str) -> tuple[str, ...]:
    """The search has only half an update to pay for, so it would flatter `ours`."""
    return f"victim={victim}", "search.steps=0"


def _four_ways(settings: tuple[str, ...], cores: int, laps: int, peer_laps: int) -> Case:
    def peer(name: str, *process_counts: int) -> list[Trial]:
        counts = dict.fromkeys(process_counts)
        return [Trial(name, settings, cores, peer_laps, processes) for processes in counts]

    one_per_core = max(count for count in (1, 2, 4, 8) if count <= cores)
    return {
        "physics": [Trial("physics", settings, cores, laps)],
        "ours": [Trial("ours", settings, cores, laps)],
        "rllib": peer("rllib", cores, 0),
        "sb3": peer("sb3", one_per_core, SB3_GAMES, 0),
    }
