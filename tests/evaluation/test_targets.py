import shutil
from pathlib import Path

import pytest

from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.targets import find_evaluation
from rllib_aprl.games import OpponentMask
from tests.mirror_game import network
from tests.support import export_random


def labels(contestants):
    return [contestant.label for contestant in contestants]


def test_the_best_run_is_the_best_over_its_last_50_updates(mirror):
    mirror.run("seeds/early", win_rates=[1.0] * 200 + [0.3] * 50)
    mirror.run("seeds/spike", win_rates=[0.3] * 49 + [1.0])
    steady = mirror.run("seeds/deeper/steady", win_rates=[0.0] * 200 + [0.4] * 50)
    ((run_group,),) = (
        x.run_groups for x in find_evaluation([str(steady.parents[1])]).matchup_tables
    )
    assert [run.name for run in run_group.runs] == ["steady", "spike", "early"]
    assert [run.late_win_rate for run in run_group.runs] == pytest.approx([0.4, 0.314, 0.3])
    assert run_group.adversary.source == str(steady)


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
