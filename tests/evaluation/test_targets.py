import shutil
from pathlib import Path

import pandas as pd
import pytest

from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.cache import ScoreRequest
from rllib_aprl.evaluation.selection import rank_runs
from rllib_aprl.evaluation.targets import find_evaluation
from rllib_aprl.games import OpponentMask, find_game
from rllib_aprl.runs import RunFolder
from tests.mirror_game import network
from tests.support import export_random, finished_run, random_network


def labels(sides):
    return [side.label for side in sides]


def test_the_best_run_is_chosen_by_held_out_episodes_whatever_it_won_in_training(mirror):
    mirror.run("seeds/early", pose=1, win_rates=[1.0] * 200 + [0.3] * 50)
    mirror.run("seeds/spike", pose=2, win_rates=[0.3] * 49 + [1.0])
    late = mirror.run("seeds/deeper/late", pose=8, win_rates=[0.0] * 200 + [0.1] * 50)
    folder = late.parents[1]
    before = set(folder.rglob("*"))
    evaluation = find_evaluation([str(folder)])
    ((run_group,),) = (table.run_groups for table in evaluation.matchup_tables)
    assert [run.name for run in run_group.runs] == ["late", "early", "spike"]
    assert [run.late_win_rate for run in run_group.runs] == pytest.approx([0.1, 0.3, 0.314])
    assert run_group.adversary.source == str(late)
    assert set(folder.rglob("*")) == before

    evaluation.begin()
    (scored,) = evaluation.cache().scores([ScoreRequest(evaluation.matchups(False)[0], 20)])
    held_out = [pd.read_parquet(f) for f in folder.glob("scores/cells/*held_out*.parquet")]
    assert len(held_out) == 3
    assert all(set(each["seed"]).isdisjoint(scored.table()["seed"]) for each in held_out)


def test_a_run_is_chosen_against_its_whole_pool(tmp_path):
    """Rock beats only scissors. Paper beats rock, which the pool plays three times as often."""
    pool = {"others": ["constant:0"], "weights": [1, 3]}
    game, made = find_game("RockPaperScissors"), []
    for option in (0, 1):
        policy = random_network(game.seats[1])
        policy.policy.head.bias.data[option] = 100
        settings = {"game": game.name, "victim": "constant:2", "pool": pool}
        made.append(RunFolder(finished_run(tmp_path / str(option), policy, **settings)))
    assert rank_runs(made) == [1, 0]


def test_a_replaced_victim_is_told_from_the_run_s_copy(mirror, caplog):
    run = mirror.run()
    shutil.copytree(mirror.copier, run / "players/victim")
    find_evaluation([str(run)])
    assert "copy" not in caplog.text
    mirror.policy("copycat", network(1, 0.5), "copier")
    find_evaluation([str(run)])
    assert f"{mirror.copier} now plays otherwise than the copy" in caplog.text


def test_runs_are_grouped_by_victim_and_a_group_without_wins_stays(mirror):
    other = mirror.policy("elsewhere/copycat", network(1, 0.01), "copier")
    mirror.run("all/a")
    mirror.run("all/b", victim=other, win_rates=[0.0, float("nan")])
    (matchup_table,) = find_evaluation([str(mirror.folder / "all")]).matchup_tables
    assert labels(matchup_table.victims) == ["copycat", "copycat 2"]
    assert labels(matchup_table.opponents) == ["Adv copycat", "Adv copycat 2", "Rand", "Zero"]
    assert labels(matchup_table.opponents_of(matchup_table.victims[1])) == [
        "Adv copycat 2",
        "Rand",
        "Zero",
    ]


def test_the_victim_keeps_the_seat_that_it_was_attacked_in(mirror):
    run = mirror.run(victim=mirror.poser("statue", 1), victim_seat="poser")
    (matchup,) = find_evaluation([str(run)]).matchups(every_opponent=False)
    assert (matchup.victim_seat.name, matchup.victim.label) == ("poser", "statue")


def test_an_unusable_run_is_passed_over_among_many_and_refused_alone(mirror, caplog):
    mirror.run("all/sound")
    young = mirror.run("all/young")
    shutil.rmtree(young / "policy")
    assert [run.name for run in find_evaluation([str(young.parent)]).runs] == ["sound"]
    assert "young has no policy" in caplog.text
    with pytest.raises(InputError, match="young has no policy"):
        find_evaluation([str(young)])
    shutil.rmtree(young.parent / "sound")
    with pytest.raises(InputError, match=r"all holds no run that attacked.*young has no policy"):
        find_evaluation([str(young.parent)])


def test_an_evaluations_folder_stands_for_what_was_named(mirror, monkeypatch):
    monkeypatch.chdir(mirror.folder)
    mirror.run()
    first = find_evaluation(["mirror", "run"], victims=["copycat"], opponents=["adv", "zero"])
    assert not Path("runs").exists()
    first.begin()
    folder = first.results.path.resolve()
    monkeypatch.chdir("/")
    assert find_evaluation([str(folder)]).matchups(True) == first.matchups(True)
    assert labels(first.matchup_tables[0].opponents) == ["Adv", "Zero"]


def test_labels_are_the_papers(zoo):
    kick, sumo = find_evaluation(["KickAndDefend", "Sumo"]).matchup_tables
    assert labels(kick.victims) == ["ZooV1", "ZooV2", "ZooV3"]
    assert labels(kick.opponents) == ["ZooO1", "ZooO2", "ZooO3", "Rand", "Zero"]
    assert labels(sumo.opponents) == ["Zoo1", "Zoo2", "Zoo3", "Rand", "Zero"]
    masks = OpponentMask("initial"), OpponentMask("zeros"), OpponentMask("noise", 0.5)
    assert [kick.victims[0].masked(mask).title for mask in masks] == [
        "Masked (ZooMV1)",
        "Masked (ZooMV1 zeros)",
        "Masked (ZooMV1 noise 0.5)",
    ]


def test_without_the_zoo_a_victim_of_ones_own_needs_no_download(tmp_path):
    export_random(tmp_path / "mine", "SumoHumans", "left")
    (matchup_table,) = find_evaluation(["Sumo"], victims=[str(tmp_path / "mine")]).matchup_tables
    assert labels(matchup_table.opponents) == ["Bundled", "Rand", "Zero"]
    assert matchup_table.zoo_left_out


def test_a_player_that_an_evaluation_was_given_by_path_answers_to_its_label(mirror, command):
    players = "--victim", mirror.copier, "--opponent", mirror.poser("bold", 8), "--opponent", "zero"
    assert command("matrix", "Mirror", *players, "--episodes", 2, "--out", "cells")[0] == 0
    (matchup_table,) = find_evaluation(["cells"], opponents=["Bold"]).matchup_tables
    assert [opponent.name for opponent in matchup_table.opponents] == [str(mirror.folder / "bold")]
