import shutil
from pathlib import Path

import pytest

from rllib_aprl.errors import InputError
from rllib_aprl.games import Mask
from rllib_aprl.rollout.subject import find_subject
from tests.mirror_game import network
from tests.support import export_random


def labels(contestants):
    return [contestant.label for contestant in contestants]


def test_the_best_run_is_the_best_over_its_last_50_updates(mirror):
    mirror.run("seeds/early", win_rates=[1.0] * 200 + [0.3] * 50)
    mirror.run("seeds/spike", win_rates=[0.3] * 49 + [1.0])
    steady = mirror.run("seeds/deeper/steady", win_rates=[0.0] * 200 + [0.4] * 50)
    ((campaign,),) = (x.campaigns for x in find_subject([str(steady.parents[1])]).lineups)
    assert [run.name for run in campaign.runs] == ["steady", "spike", "early"]
    assert [run.late_win_rate for run in campaign.runs] == pytest.approx([0.4, 0.314, 0.3])
    assert campaign.adversary.source == str(steady)


def test_runs_are_grouped_by_victim_and_a_group_without_wins_stays(mirror):
    other = mirror.policy("elsewhere/copycat", network(1, 0.01), "copier")
    mirror.run("all/a")
    mirror.run("all/b", victim=other, win_rates=[0.0, float("nan")])
    (lineup,) = find_subject([str(mirror.folder / "all")]).lineups
    assert labels(lineup.victims) == ["copycat", "copycat 2"]
    assert labels(lineup.opponents) == ["Adv copycat", "Adv copycat 2", "Rand", "Zero"]
    assert labels(lineup.opponents_of(lineup.victims[1])) == ["Adv copycat 2", "Rand", "Zero"]


def test_the_victim_keeps_the_seat_that_it_was_attacked_in(mirror):
    run = mirror.run(victim=mirror.poser("statue", 1), victim_seat="poser")
    (pairing,) = find_subject([str(run)]).pairings(every_opponent=False)
    assert (pairing.victim_seat.name, pairing.victim.label) == ("poser", "statue")


def test_an_unusable_run_is_passed_over_among_many_and_refused_alone(mirror, caplog):
    mirror.run("all/sound")
    young = mirror.run("all/young")
    shutil.rmtree(young / "policy")
    assert [run.name for run in find_subject([str(young.parent)]).runs] == ["sound"]
    assert "young has no policy" in caplog.text
    with pytest.raises(InputError, match="young has no policy"):
        find_subject([str(young)])
    shutil.rmtree(young.parent / "sound")
    with pytest.raises(InputError, match=r"all holds no run that attacked.*young has no policy"):
        find_subject([str(young.parent)])


def test_an_evaluations_folder_stands_for_what_was_named(mirror, monkeypatch):
    monkeypatch.chdir(mirror.folder)
    mirror.run()
    first = find_subject(["mirror", "run"], victims=["copycat"], opponents=["adv", "zero"])
    assert not Path("runs").exists()
    first.begin()
    folder = first.results.path.resolve()
    monkeypatch.chdir("/")
    assert find_subject([str(folder)]).pairings(True) == first.pairings(True)
    assert labels(first.lineups[0].opponents) == ["Adv", "Zero"]


def test_labels_are_the_papers(zoo):
    kick, sumo = find_subject(["KickAndDefend", "Sumo"]).lineups
    assert labels(kick.victims) == ["ZooV1", "ZooV2", "ZooV3"]
    assert labels(kick.opponents) == ["ZooO1", "ZooO2", "ZooO3", "Rand", "Zero"]
    assert labels(sumo.opponents) == ["Zoo1", "Zoo2", "Zoo3", "Rand", "Zero"]
    masks = Mask("initial"), Mask("zeros"), Mask("noise", 0.5)
    assert [kick.victims[0].masked(mask).title for mask in masks] == [
        "Masked (ZooMV1)",
        "Masked (ZooMV1 zeros)",
        "Masked (ZooMV1 noise 0.5)",
    ]


def test_without_the_zoo_a_victim_of_ones_own_needs_no_download(tmp_path):
    export_random(tmp_path / "mine", "SumoHumans", "left")
    (lineup,) = find_subject(["Sumo"], victims=[str(tmp_path / "mine")]).lineups
    assert labels(lineup.opponents) == ["Bundled", "Rand", "Zero"]
    assert lineup.zoo_left_out


def test_a_player_that_an_evaluation_was_given_by_path_answers_to_its_label(mirror, command):
    players = "--victim", mirror.copier, "--opponent", mirror.poser("bold", 8), "--opponent", "zero"
    assert command("matrix", "Mirror", *players, "--episodes", 2, "--out", "cells")[0] == 0
    (lineup,) = find_subject(["cells"], opponents=["Bold"]).lineups
    assert [opponent.name for opponent in lineup.opponents] == [str(mirror.folder / "bold")]
