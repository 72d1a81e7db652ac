"""Scores one victim against one opponent."""

from collections.abc import Callable

from rllib_aprl import machine
from rllib_aprl.config import MAX_EPISODES
from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError
from rllib_aprl.games import Mask, find_game
from rllib_aprl.policies.loading import canonical_name, load_player
from rllib_aprl.rollout import Entrant, Episode, Match
from rllib_aprl.scoring.score import Score

DEFAULT_EPISODES = 20
# Fixed, because a matrix product's rounding can depend on its number of rows.
_PARALLEL_GAMES = 64

# Told how many episodes have finished, and how many there will be.
OnProgress = Callable[[int, int], None]


def score_pairing(
    game: str,
    victim: str,
    opponent: str,
    *,
    episodes: int | None = None,
    seed: int = 0,
    physics: str = "reference",
    victim_seat: str | None = None,
    mask: Mask | None = None,
    deterministic: bool = False,
    cores: int | None = None,
    on_progress: OnProgress | None = None,
) -> Score:
    """Play a fixed set of episodes, which depend on `seed` and on nothing about the machine.

    `mask` and `deterministic` apply to the victim. The opponent always samples its actions.
    """
    episodes = DEFAULT_EPISODES if episodes is None else episodes
    if not 1 <= episodes <= MAX_EPISODES:
        raise InputError(f"episodes must be between 1 and {MAX_EPISODES:,}, not {episodes}.")
    if seed < 0:
        raise InputError(f"seed must be 0 or more, not {seed}.")
    rules = find_game(game)
    victim_side, opponent_side = rules.sides(victim_seat)
    entrants = {
        victim_side.name: Entrant(load_player(victim, rules, victim_side), deterministic, mask),
        opponent_side.name: Entrant(load_player(opponent, rules, opponent_side)),
    }
    batch = rules.make_batch(_PARALLEL_GAMES, physics, cores or machine.available_cores())
    match = Match(batch, entrants, Dice.from_seed(seed).fork("scoring"), quota=episodes)
    finished: list[Episode] = []
    while not match.over:
        finished += match.play_turn().finished
        if on_progress:
            on_progress(len(finished), episodes)
    return Score(
        game=rules.name,
        victim=canonical_name(victim),
        opponent=canonical_name(opponent),
        victim_seat=victim_side.name,
        opponent_seat=opponent_side.name,
        physics=physics,
        seed=seed,
        mask=mask,
        deterministic=deterministic,
        episodes=tuple(sorted(finished, key=lambda episode: episode.index)),
    )
