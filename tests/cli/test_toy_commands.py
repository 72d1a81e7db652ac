import json
from collections import Counter
from pathlib import Path

import mujoco
import pandas as pd
import pytest

import rllib_aprl
from rllib_aprl.config import TrainConfig
from rllib_aprl.runs import RunFolder


def test_scissors_beat_paper_every_time(command):
    arguments = "score RockPaperScissors --victim constant:1 --opponent constant:2 --json"
    score = json.loads(command(*arguments.split())[1])
    assert (score["opponent_wins"], score["mean_length"]) == (20, 200)


@pytest.mark.parametrize(("victim_seat", "opponent_seat"), [(None, "two"), ("three", "one")])
def test_the_victim_plays_every_other_seat_and_wins_in_any(victim_seat, opponent_seat):
    score = rllib_aprl.score(
        "CrowdedLine",
        victim="random",
        opponent="random",
        victim_seat=victim_seat,
        episodes=60,
        action_noise=0.1,
    )
    noise = {seat: entrant.action_noise for seat, entrant in score.matchup.entrants.items()}
    assert noise == {"one": 0.1, "two": 0.1, "three": 0.1} | {opponent_seat: 0}
    best = Counter(max(e.sparse_returns, key=e.sparse_returns.get) for e in score.episodes)
    assert len(best) == 3
    assert (score.opponent_wins, score.ties) == (best[opponent_seat], 0)
    assert score.victim_wins == 60 - best[opponent_seat]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("score CrowdedLine --opponent zero --mask zeros", "sees no opponent"),
        ("matrix CrowdedLine --mask initial", "sees no opponent"),
        ("noise CrowdedLine", "sees no opponent"),
        ("score MatchingPennies --opponent zero --action-noise 1", "chooses among options"),
        ("noise MatchingPennies --kind opponent-action", "chooses among options"),
        ("score MatchingPennies --opponent zoo:1", "no zoo players"),
        ("activations MatchingPennies", "no activations"),
    ],
)
def test_what_a_toy_game_cannot_do_is_refused_before_anything_is_written(
    command, arguments, message
):
    status, _, error = command(*arguments.split(), "--victim", "random")
    assert status == 2
    assert message in error
    assert not list(Path().iterdir())


def test_a_matrix_masks_the_last_move(command, monkeypatch):
    monkeypatch.setattr("rllib_aprl.cli.results.draw", lambda *_: None)
    arguments = "matrix MatchingPennies --victim zero --opponent constant:1 --episodes 2 --json"
    cells = json.loads(command(*arguments.split())[1])["cells"]
    assert [(c["mask"], c["opponent"], c["opponent_wins"]) for c in cells] == [
        ("", "Const 1", 2),
        ("initial", "Const 1", 2),
    ]


def test_a_report_says_what_it_leaves_out(command):
    arguments = "report CrowdedLine --victim zero --episodes 4 --json"
    status, output, _ = command(*arguments.split())
    assert status == 0
    notes = " ".join(json.loads(output)["notes"])
    assert all(reason in notes for reason in ("sees no opponent", "no activations"))
    assert "cannot see its opponent" not in Path(json.loads(output)["report"]).read_text()


def test_games_lists_the_toys(command):
    rows = [line.split() for line in command("games")[1].splitlines()]
    assert ["RockPaperScissors", "right", "3", "one", "of", "3", "zero,", "random"] in rows
    assert ["CrowdedLine", "three", "(victim)", "2", "1", "zero,", "random"] in rows


def test_plot_draws_a_run_from_its_log_as_far_as_that_has_got(command, mirror):
    run = mirror.run(win_rates=[0.1, 0.3])
    assert "figures/curve_Mirror_copier_copycat.png" in command("plot", run)[1]
    RunFolder(run).metrics.append([{"steps": 150_000, "episodes": 10, "win_rate": 0.9}])
    assert command("plot", run)[0] == 0
    assert pd.read_csv(run / "scores/curves.csv")["wins"].tolist() == [1, 3, 9]


def test_plot_draws_the_returns_of_a_task(command):
    run = RunFolder(Path("run"))
    run.declare("finished", TrainConfig(game="Pendulum-v1", victim=None), {})
    rows = [{"steps": 400 * n, "episodes": 2, "win_rate": 0} for n in (1, 2)]
    run.metrics.append([row | {"sparse_return": row["steps"] - 1000} for row in rows])
    assert command("plot", "run")[0] == 0
    assert pd.read_csv("run/scores/curves.csv")["mean_return"].tolist() == [-600, -200]


def test_a_score_names_the_version_of_mujoco(command):
    line = "score SumoAnts --victim zero --opponent random --episodes 1 --json"
    assert json.loads(command(*line.split())[1])["versions"]["mujoco"] == mujoco.__version__


def test_a_run_that_is_too_short_to_learn_says_so(command):
    short = "train", "--config=toy", "scoring.episodes=1", "resources.cores=1", "ppo.batch=64"
    assert "nothing is learned in 64 steps" in command(*short, "steps=64")[2]
    assert "nothing is learned" not in command(*short, "steps=128", "--out=longer")[2]
