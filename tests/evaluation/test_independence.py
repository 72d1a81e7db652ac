"""An interval must count what is independent, and only what is certain may go without one."""

from itertools import pairwise

import gymnasium
import pytest

import rllib_aprl
from rllib_aprl.games.own.luck import generators_in

GAMES = "tests.lucky_games"


def score(game, victim="zero", episodes=256, **options):
    game = game if game[0].isupper() and "(" not in game else f"{GAMES}:{game}"
    players = {"victim": victim, "opponent": options.pop("opponent", "zero")}
    return rllib_aprl.score(game, **players, episodes=episodes, trust_code=True, **options)


def tosses(result):
    return [episode.winner == "right" for episode in result.episodes]


@pytest.mark.parametrize("source", ["numpy", "python", "legacy", "hidden"])
def test_copies_of_a_game_that_ignores_its_seed_do_not_play_alike(source, caplog):
    lost = tosses(score(f"Coin(source={source})"))
    # Copies with the same luck would give four runs of 64 equal results.
    assert 100 < sum(a != b for a, b in pairwise(lost)) < 155
    assert (lost == tosses(score(f"Coin(source={source})", seed=1))) == (source == "hidden")


def test_a_fair_coin_s_intervals_cover_a_half():
    scores = [score("Coin(source=numpy)", episodes=64, seed=seed) for seed in range(20)]
    intervals = [each.opponent_win_interval for each in scores]
    assert sum(low < 0.5 < high for low, high in intervals) >= 17


def test_a_game_whose_luck_cannot_be_reached_is_named_as_such(command):
    game = f"{GAMES}:Coin(source=hidden)"
    assert "ignores reset(seed" in command("score", game, "--victim=zero", "--opponent=zero")[2]


@pytest.mark.parametrize(
    ("game", "victim", "exact"),
    [
        ("RockPaperScissors", "constant:2", True),
        ("OneStep()", f"{GAMES}:always_two", True),
        ("OneStep()", f"{GAMES}:rarely_errs", False),
        ("OneStep()", "random", False),
        ("Coin(source=numpy, chance=1e-9)", "zero", False),
        ("Coin(source=python, chance=1e-9)", "zero", False),
        ("Coin(source='global', chance=1e-9)", "zero", False),
    ],
)
def test_only_a_matchup_that_leaves_nothing_to_chance_is_exact(game, victim, exact):
    low, high = score(game, victim, episodes=70).opponent_win_interval
    assert (low == high) == exact


def test_a_game_that_holds_swig_s_objects_is_searched_for_generators():
    pytest.importorskip("Box2D")
    lander = gymnasium.make("LunarLander-v3")
    lander.reset(seed=0)
    assert generators_in(lander) == [lander.np_random]
