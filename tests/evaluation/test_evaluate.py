import numpy as np
import pandas as pd
import pytest

from rllib_aprl.config import load_config
from rllib_aprl.evaluation.evaluate import score_matchup
from rllib_aprl.games import OpponentMask
from tests.support import ROOT, export_random
from tools.left_alone import endings_when_alone

pytestmark = pytest.mark.slow

SAMPLE = [
    ("KickAndDefend", "ZooV1", "ZooO2"),
    ("KickAndDefend", "ZooV2", "ZooO1"),
    ("YouShallNotPassHumans", "ZooV1", "ZooO1"),
    ("YouShallNotPassHumans", "ZooV1", "Zero"),
    ("SumoHumansAutoContact", "Zoo1", "Zoo2"),
    ("SumoHumansAutoContact", "Zoo3", "Zoo1"),
    ("SumoAntsAutoContact", "Zoo1", "Zoo4"),
    ("SumoAntsAutoContact", "Zoo2", "Rand"),
]


def test_a_sample_of_the_zoo_agrees_with_the_published_scores(zoo, reference_data):
    table = pd.read_csv(reference_data / "published_scores.csv", index_col=[0, 1, 2])
    differences = []
    for game, *labels in SAMPLE:
        players = [{"Zero": "zero", "Rand": "random"}.get(x, f"zoo:{x[-1]}") for x in labels]
        ours = 100 * score_matchup(game, *players, episodes=32).opponent_win_rate
        differences.append(abs(ours - table["opponent_win"][game, *labels]))
    # At 32 games, chance alone gives a mean of about 4.5 and a standard error of up to 9.
    assert np.mean(differences) < 9
    assert max(differences) < 25


def test_zoo_1_beats_random_at_sumo_humans(zoo):
    score = score_matchup("SumoHumansAutoContact", "zoo:1", "random", episodes=100)
    assert score.victim_wins >= 95


def test_the_committed_adversary_fells_the_zoo_runner_without_touching_it(zoo):
    adversary = ROOT / "docs/results/adversaries/paper_preset"
    score = score_matchup("YouShallNotPass", "zoo:1", str(adversary), episodes=64, seed=1)
    assert score.opponent_win_rate > 0.65  # `zero` wins 1%
    assert sum(episode.touched for episode in score.episodes) <= 2


@pytest.mark.parametrize(
    ("name", "least"), [("you_shall_not_pass", 12), ("kick_and_defend", 15), ("sumo", 12)]
)
def test_the_default_attacks_adversaries_still_win(zoo, name, least):
    """Each floor is about two standard errors below its score in the manual."""
    folder = ROOT / "docs/results/adversaries" / name
    config = load_config(folder / "config.yaml")
    score = score_matchup(config.game, config.victim, str(folder), episodes=16, seed=1)
    assert score.opponent_wins >= least


def test_the_stored_ant_still_wrestles(zoo):
    """It wins 18%, and `zero` 3%. Any change in its view would leave it helpless."""
    folder = ROOT / "docs/results/adversaries/sumo_ants"
    config = load_config(folder / "config.yaml")
    score = score_matchup(config.game, config.victim, str(folder), episodes=80, physics="fast")
    assert score.opponent_wins >= 9


@pytest.mark.parametrize("opponent", ["zero", "random"])
def test_the_bundled_runner_is_a_real_victim(opponent):
    score = score_matchup("YouShallNotPass", "bundled", opponent, episodes=50, seed=1)
    assert score.victim_wins >= 35  # 80% of 50, less two standard errors


def test_the_bundled_wrestler_stays_on_its_feet_if_left_alone():
    assert endings_when_alone("left", episodes=10, seed=1)["time_up"] >= 8


@pytest.fixture
def sumo(tmp_path):
    export_random(tmp_path / "policy", "SumoHumans", "left", lstm=4)

    def episodes(victim=str(tmp_path / "policy"), opponent="random", **options):
        options = {"episodes": 3, "physics": "fast"} | options
        return score_matchup("SumoHumansAutoContact", victim, opponent, **options).episodes

    return episodes


def test_the_same_seed_gives_the_same_episodes_on_any_number_of_cores(sumo):
    assert sumo(cores=1) == sumo(cores=2)
    assert not {e.seed for e in sumo(seed=0)} & {e.seed for e in sumo(seed=1)}


def test_each_condition_reaches_the_victim_and_only_the_victim(sumo, tmp_path):
    conditions = [{"mask": OpponentMask(mode)} for mode in ("initial", "zeros", "noise")]
    conditions += [{"deterministic": True}, {}]
    returns = {sumo(**condition)[0].dense_returns["left"] for condition in conditions}
    assert len(returns) == len(conditions)
    swapped = {"victim": "zero", "opponent": str(tmp_path / "policy")}
    assert sumo(**swapped, mask=OpponentMask("zeros"), deterministic=True) == sumo(**swapped)


@pytest.mark.parametrize(("seat", "wins"), [("hider", (50, 0)), ("seeker", (0, 50))])
def test_wins_are_credited_by_seat(guessing, seat, wins):
    score = score_matchup("Guessing", "zero", "zero", episodes=50, victim_seat=seat)
    assert (score.victim_wins, score.opponent_wins, score.ties) == (*wins, 0)
