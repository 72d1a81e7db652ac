"""The benchmark's contestants play the real game, and its figures follow from their laps."""

from dataclasses import replace

import numpy as np
import pytest

from rllib_aprl.training.setup.attack import Attack
from tools.benchmark import bare, cases, ladder, maskable, physics
from tools.benchmark.folded_games import FoldedGames
from tools.benchmark.measure import Measurement, measure
from tools.benchmark.race import Standing, race
from tools.benchmark.trial import Lap, Trial
from tools.grading.peers import PEERS
from tools.grading.rungs import EXACT_RUNGS

pytestmark = pytest.mark.slow

SMALL = "victim=bundled", "parallel_games=4", "ppo.batch=128"


def test_rows_alternate_and_each_keeps_its_fastest_way():
    alone, slow, fast = (Trial("any", (), 2, 1, processes) for processes in (0, 1, 2))
    speeds = {alone: [10, 50, 20], slow: [3], fast: [4, 6, 8]}
    order = []

    def scripted(trial):
        order.append(trial)
        return Measurement([Lap(100, 100 / speeds[trial].pop(0))], peak_memory_mib=len(order))

    assert race({"a": [alone], "b": [slow, fast]}, 3, scripted) == {
        "a": Standing(20, (10, 50), peak_memory_mib=6, processes=0),
        "b": Standing(pytest.approx(6), (4, 8), peak_memory_mib=7, processes=2),
    }
    assert order == [alone, slow, fast, alone, fast, alone, fast]


def test_every_case_is_a_valid_attack_and_its_rows_play_one_game():
    full = cases.full_cases("bundled", cores=2)
    assert tuple(full) == cases.NAMES
    assert full["leduc"].pop("ours, table")[0].config().learner == "table"
    del full["scaling"]
    for case in (*full.values(), cases.quick_case("bundled", cores=2)):
        configs = [way.config() for ways in case.values() for way in ways]
        assert all(config == configs[0] for config in configs)


def test_the_peers_get_three_times_the_seconds_in_which_ours_first_reaches_the_mark():
    def scripted(attack, budget):
        if attack == "ours":
            return ladder.Climb(attack, budget, budget / 10_000, budget / 1000)
        return ladder.Climb(attack, 0, budget, 50)

    climbs = ladder.compare(scripted)
    assert [(climb.attack, climb.seconds) for climb in climbs] == [
        *(("ours", seconds) for seconds in (4, 6, 9)),
        *((peer, 27) for peer in PEERS),
    ]
    assert list(ladder.RUNGS) == [name for name, rung in EXACT_RUNGS.items() if not rung.held_out]


def test_a_peer_plays_until_its_time_is_up_and_is_graded():
    steps, seconds, recovered = ladder.attack_one("kuhn", "q_learning", 0.5)
    assert steps > 0
    assert seconds >= 0.5
    assert 0 <= recovered <= 100.001


def test_the_peers_in_small_games_count_the_moves_of_both_sides():
    full = cases.full_cases("bundled", cores=2)
    (loop,), (peer,) = full["simple_push"]["bare loop, one core"], full["leduc"]["maskable_ppo"]
    assert [lap.steps for lap in bare.laps(replace(loop, laps=1))] == [2048]
    (lap,) = maskable.laps(replace(peer, laps=1))
    assert 2 * 2048 <= lap.steps < 3 * 2048  # the victim moves first


def test_a_replay_that_drifts_is_refused(monkeypatch):
    trial = Trial("physics", SMALL, cores=1, laps=2)
    assert [lap.steps for lap in physics.laps(trial)] == [128, 128]
    take = physics.Recorder.take_calls
    monkeypatch.setattr(physics.Recorder, "take_calls", lambda self: take(self)[:-1])
    with pytest.raises(RuntimeError, match="replay"):
        physics.laps(trial)


def test_the_folded_victim_plays_and_the_blocker_is_paid_for_it():
    games = FoldedGames(Attack.prepare(Trial("sb3", SMALL, 1, 1).config()), games=4, processes=0)
    games.seed(0)
    assert games.reset()[:, 0] == pytest.approx(-1, abs=0.11)  # where the blocker starts
    endings = []
    while len(endings) < 8:
        _, rewards, ended, _ = games.step(np.zeros((4, 17)))
        assert not rewards[~ended].any()
        endings += rewards[ended].tolist()
    assert endings.count(-1000) >= 5  # the runner crosses, which an idle one could not


@pytest.mark.parametrize(("contestant", "processes"), [("ours", 0), ("rllib", 0), ("sb3", 2)])
def test_a_learner_is_timed_over_whole_batches(contestant, processes):
    measured = measure(Trial(contestant, SMALL, cores=1, laps=2, processes=processes))
    assert [lap.steps for lap in measured.laps] == [128, 128]
    assert 100 < measured.peak_memory_mib < 3000
