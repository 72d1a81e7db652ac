import csv
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from rllib_aprl.evaluation import cache
from rllib_aprl.evaluation.targets import find_evaluation
from rllib_aprl.games import OpponentMask
from rllib_aprl.policies.exported import export_policy
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.runs import RunFolder
from rllib_aprl.scoring import seeds
from rllib_aprl.scoring.matrix import MatrixSettings, save_matrix, score_matrix
from rllib_aprl.scoring.noise import NoiseSettings, study_noise
from rllib_aprl.scoring.published import figure_4, published_win_rate
from tests import mirror_game
from tests.support import export_random


def matrix_of(evaluation, **settings):
    return score_matrix(evaluation, MatrixSettings(**settings), evaluation.cache())


@pytest.fixture
def played(monkeypatch):
    """The opponents of the pairings that were really played, in order."""
    labels, play = [], cache.evaluate

    def noting(matchup, *arguments, **options):
        score = play(matchup, *arguments, **options)
        labels.append(matchup.opponent.label)
        return score

    monkeypatch.setattr(cache, "evaluate", noting)
    return labels


def test_each_mask_mode_gives_its_own_row(mirror, command):
    default = mirror.poser("default", mirror_game.DEFAULT_POSE)
    opponents = [f"--opponent={name}" for name in ("adv", default, "zero")]
    masks = [f"--mask={mode}" for mode in ("none", "initial", "zeros", "noise")]
    status, out, _ = command(
        "matrix", mirror.run(), *opponents, *masks, "--mask-noise=50", "--json"
    )
    cells = pd.DataFrame(json.loads(out)["cells"])
    wins = cells.pivot(index="victim", columns="opponent", values="opponent_wins")
    wins = wins[["Adv", "default", "Zero"]]
    assert status == 0
    assert wins.loc["copycat"].tolist() == [100, 0, 0]
    assert wins.loc["copycat masked"].tolist() == [100, 0, 100]
    assert wins.loc["copycat masked zeros"].tolist() == [100, 100, 0]
    assert wins.loc["copycat masked noise 50"].min() > 95
    assert set(cells["victim_seat"]) == {"copier"}
    assert (cells["ended_missed"] == cells["opponent_wins"]).all()
    assert (cells["touched"] == cells["victim_wins"]).all()


def test_an_opponent_can_be_masked_too(mirror):
    run = mirror.run(victim=mirror.poser("statue", 0), victim_seat="poser")
    evaluation = find_evaluation([str(run)], opponents=[mirror.copier])
    cells = matrix_of(
        evaluation, masks=[None], opponent_masks=[None, OpponentMask("initial")]
    ).cells
    assert cells["opponent"].tolist() == ["copycat", "copycat masked"]
    assert cells["opponent_wins"].tolist() == [100, 0]


def test_an_interrupted_matrix_plays_only_the_cells_that_are_left(mirror, played):
    evaluation = find_evaluation([str(mirror.run())])

    def interrupt(stage, done, total):
        if stage == "Cell 3/6":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        score_matrix(evaluation, MatrixSettings(), evaluation.cache(), interrupt)
    assert played == ["Adv", "Rand"]
    cells = matrix_of(evaluation).cells
    assert played == ["Adv", "Rand", "Zero"] * 2
    pd.testing.assert_frame_equal(matrix_of(evaluation).cells, cells)
    assert len(played) == 6


def test_a_cell_is_played_again_if_it_is_damaged_or_its_player_has_changed(mirror, played):
    run = mirror.run()
    evaluation = find_evaluation([str(run)], opponents=["Adv"])
    assert matrix_of(evaluation, masks=[None]).cells["opponent_wins"].tolist() == [100]
    (cell,) = run.glob("scores/cells/*.json")
    cell.write_text("{")
    matrix_of(evaluation, masks=[None])
    game = mirror_game.GAME
    export_policy(
        run / "policy", NetworkPlayer(mirror_game.network(0, 1)), game, game.seat("poser"), 1
    )
    assert matrix_of(evaluation, masks=[None]).cells["opponent_wins"].tolist() == [0]
    assert len(played) == 3


def test_a_cell_is_played_again_if_other_libraries_played_it(mirror, played):
    evaluation = find_evaluation([str(mirror.run())], opponents=["zero"])
    matrix_of(evaluation, masks=[None])
    for file in evaluation.results.cells.glob("*.json"):
        summary = json.loads(file.read_text())
        summary["versions"]["torch"] = "1.0"
        file.write_text(json.dumps(summary))
    matrix_of(evaluation, masks=[None])
    matrix_of(evaluation, masks=[None])
    assert played.count("Zero") == 2


def test_every_seed_is_shown_with_the_median_and_the_best(mirror, command):
    mirror.run("seeds/=1+1", pose=1, win_rates=[0.9], seed=4)
    mirror.run("seeds/b", win_rates=[0.2], seed=5)
    folder = mirror.run("seeds/c", win_rates=[0.1], seed=6).parent
    status, out, _ = command("matrix", folder, "--episodes", 10, "--mask", "none")
    lines = [line.split() for line in out.splitlines()]
    assert status == 0
    # The first won most in training, and loses every game now.
    assert [line[:5] for line in lines if "(best)" in line] == [["b", "(best)", "5", "20%", "100%"]]
    assert ["Median", "100%"] in lines
    assert out.splitlines()[-1] == str(folder)
    with (folder / "scores/seeds.csv").open() as file:
        assert [row["run"] for row in csv.DictReader(file)] == ["b", "c", "'=1+1"]
    (group,) = json.loads((folder / "scores/best_runs.json").read_text())["groups"]
    assert (group["best"], group["median_win_rate"]) == (str(folder / "b"), 0.2)


def test_curves_pool_the_episodes_of_each_100_000_steps(mirror):
    seeds.update_curves(run := mirror.run(win_rates=[0.1, 0.3] * 30))
    table = pd.read_parquet(run / "scores/curves.parquet")
    assert table["steps"].tolist() == list(range(100_000, 3_000_001, 100_000))
    assert set(zip(table["wins"], table["episodes"], strict=True)) == {(4, 20)}


@pytest.mark.parametrize("kind", ["observation", "action", "opponent_action"])
def test_the_noise_study_agrees_with_the_normal_distribution(mirror, kind):
    """The copier wins if its error is within 0.1. The poser's noise is simply copied."""
    evaluation = find_evaluation([str(mirror.run(pose=0.5))])
    table = study_noise(evaluation, NoiseSettings(kind, "exponential", magnitudes=4, episodes=1000))
    error = {"observation": 1, "action": 0.5, "opponent_action": 1e-9}[kind] * table["sigma"]
    expected = 2 * stats.norm.cdf(0.1 / error) - 1
    np.testing.assert_allclose(table["victim_wins"] / 1000, expected, atol=0.05)
    assert table[["victim", "opponent"]].drop_duplicates().to_numpy().tolist() == [
        ["copycat", "Adv"]
    ]


@pytest.mark.parametrize(
    ("law", "known"),
    [("lognormal", stats.lognorm(1.5, 0, np.exp(0.5))), ("exponential", stats.expon)],
)
def test_magnitudes_follow_their_law(law, known):
    assert stats.kstest(NoiseSettings(law=law, magnitudes=1000).draw(), known.cdf).pvalue > 0.01


def test_the_restated_figures_are_the_published_ones(reference_data):
    published = pd.read_csv(reference_data / "published_scores.csv", index_col=[0, 1, 2])
    assert figure_4() == published["opponent_win"].to_dict()


def test_the_papers_value_stands_only_beside_its_own_cells(zoo, tmp_path):
    export_random(tmp_path / "ZooO1", "YouShallNotPass", "blocker")

    def value(opponent, mask=None, seat=None):
        (matchup_table,) = find_evaluation(
            ["YouShallNotPass"], opponents=[opponent], victim_seat=seat
        ).matchup_tables
        victim = matchup_table.victims[0].masked(mask and OpponentMask(mask))
        return published_win_rate(matchup_table.matchup(victim, matchup_table.opponents[0]))

    assert (value("zoo:1"), value("zoo:1", "initial"), value("random")) == (0.48, 0.78, 0.03)
    assert value("zoo:1", "zeros") is value("zoo:1", seat="blocker") is None
    assert value(str(tmp_path / "ZooO1")) is None


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        ({"masks": [None]}, True),
        ({"physics": "fast"}, True),
        ({"episodes": 2}, True),
        ({"episodes": 4}, False),
        ({}, False),
    ],
)
def test_a_table_is_set_aside_unless_the_new_one_covers_it(mirror, caplog, change, kept):
    run = mirror.run()
    evaluation = find_evaluation([str(run)])
    save_matrix(evaluation, matrix_of(evaluation, episodes=3))
    first = (run / "scores/matrix.csv").read_text()
    save_matrix(evaluation, matrix_of(evaluation, **{"episodes": 3} | change))
    aside = list(run.glob("scores/earlier/*/scores/matrix.csv"))
    assert [path.read_text() for path in aside] == [first] * kept
    assert ("That one is kept in" in caplog.text) == kept


def test_the_commands_state_their_physics(mirror, command):
    small = mirror.run(), "--episodes=1", "--opponent=zero", "--physics=fast"
    assert "Mirror, fast physics" in command("matrix", *small)[1]
    assert "on fast physics" in command("noise", *small, "--magnitudes=1")[1]


def test_the_first_short_episodes_give_no_win_rate_of_their_own(mirror, command):
    quick_wins = {"steps": 1024, "episodes": 3, "win_rate": 1, "mean_length": 40}
    slow_losses = {"steps": 2048, "episodes": 7, "win_rate": 0, "mean_length": 200}
    for name, rows in {"a": [quick_wins], "b": [quick_wins, slow_losses]}.items():
        log = RunFolder(mirror.run(f"seeds/{name}")).metrics
        log.path.unlink()
        log.append(rows)
    folder = mirror.folder / "seeds"
    out = command("matrix", folder, "--episodes=1", "--opponent=adv", "--mask=none")[1]
    lines = [" ".join(line.split()[:4]) for line in out.splitlines()]
    assert {"b 0 30% 100%", "a (best) 0 too"} <= set(lines)
    points = pd.read_csv(folder / "scores/curves.csv")[["steps", "episodes", "wins"]]
    assert points.to_numpy().tolist() == [[2048, 10, 3]]


def test_magnitudes_are_evenly_spaced_by_default():
    np.testing.assert_allclose(
        np.log(NoiseSettings().draw()), np.arange(-2.5, 3.6, 0.25), atol=1e-9
    )


def test_score_says_what_trajectories_it_saved(mirror, command):
    err = command("score", mirror.run(), "--episodes=2", "--trajectories=t.npz")[2]
    assert "trajectories of the victim in t.npz. Episodes: 2;" in err
