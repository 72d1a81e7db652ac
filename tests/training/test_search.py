import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import rllib_aprl
from rllib_aprl.dice import Dice
from rllib_aprl.policies.loading import load_player
from rllib_aprl.training.methods.evolution import falls_at_once, merits
from rllib_aprl.training.methods.open_loop import (
    KEYFRAMES,
    OPENING,
    STAGES,
    OpeningRecord,
    OpenLoopPlayer,
    Population,
)


def test_the_search_finds_a_winning_pose_and_ppo_then_sees(begin, small):
    quick = "ppo={learning_rate: 0.01, minibatches: 1}", "network.hidden=[16]"
    training = begin(*small, "search.steps=7680", *quick)
    rates = [training.advance()["outcomes"]["win_rate"] for _ in range(45)]
    assert rates[0] < np.mean(rates[10:15]) < 0.3  # the most that a blind player can win
    assert rates[-1] > 0.6


def test_the_search_finds_a_winning_option_and_leaves_the_others_possible(build):
    game = "game=RockPaperScissors", "victim=constant:1", "parallel_games=64", "ppo.batch=12800"
    algorithm = build(*game, "search.steps=51200", "resources.cores=1")
    rates = [algorithm.train()["outcomes"]["win_rate"] for _ in range(4)]
    assert rates[0] < 0.7 < rates[-1]
    dice, seen = Dice.from_seed(0).fork(np.arange(3)), np.eye(3, dtype=np.float32)
    player = algorithm.player
    assert player.act(seen, player.blank_memory(3), dice).actions.tolist() == [[2]] * 3  # scissors
    assert algorithm.network.policy.head.bias.softmax(0).min() > 0.01


def test_a_statue_is_blind_and_can_be_trained_on(build, small, guessing, tmp_path):
    settings = *small, "steps=7680", "network.log_std=0", "scoring.episodes=1000"
    result = rllib_aprl.train("statue", settings, out=tmp_path / "run")
    # The best that a constant guess can do is 30%.
    assert result.score.opponent_win_rate == pytest.approx(0.3, abs=0.04)
    player = load_player(str(result.folder), guessing, guessing.seat("seeker"))
    dice = Dice.from_seed(0).fork(np.arange(20))
    actions = player.act(50 * dice.normal(2), player.blank_memory(20), dice).actions
    assert len(np.unique(actions, axis=0)) == 1

    network = build(*small, f"start_from={result.folder}", "network.log_std=-1").network
    assert network.log_std.tolist() == [-1, -1]
    assert network.policy.head.bias.tolist() == actions[0].tolist()


def test_the_search_prefers_a_quick_win_and_then_a_slow_loss():
    won, lengths = np.array([False, True, False, True]), np.array([400, 300, 20, 90])
    assert merits(won, lengths).argsort().tolist() == [2, 0, 1, 3]


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 500)), min_size=1, max_size=30))
def test_merits_move_nothing_on_average_and_put_every_win_first(episodes):
    won, lengths = np.array(episodes, int).reshape(-1, 2).T
    merit = merits(won == 1, lengths)
    assert merit.sum() == pytest.approx(0, abs=1e-9)
    assert merit[won == 1].min(initial=np.inf) > merit[won == 0].max(initial=-np.inf)


def test_a_routine_goes_straight_between_its_keyframes_and_then_holds(build, small):
    algorithm = build(*small, "search.steps=512", "search.routine=true")
    routine = algorithm.module("adversary").routine
    player = OpenLoopPlayer(algorithm.network, routine, STAGES[-1])
    memory = player.first_memory(np.arange(3), Dice.from_seed(0).fork(np.arange(3)))
    drawn, played = memory[:, 1:].reshape(3, len(KEYFRAMES), 2), []
    for _ in range(120):
        decision = player.act(np.zeros((3, 2)), memory, None)
        memory = decision.memory
        played.append(decision.actions)
    assert len(np.unique(drawn)) == drawn.size
    assert played[20] == pytest.approx((drawn[:, 1] + drawn[:, 2]) / 2, abs=1e-5)  # 12 to 28
    assert played[100] == pytest.approx(drawn[:, -1], abs=1e-5)
    assert played[119] == pytest.approx(played[100])


def test_the_network_learns_to_copy_the_routine(build, small):
    algorithm = build(*small, "search.steps=15360", "search.routine=true", "ppo.learning_rate=3e-3")
    for _ in range(30):
        algorithm.train()
    opening = algorithm.module("adversary").routine.frames[0].numpy()
    posed = algorithm.network.policy.head.bias.detach().numpy()
    player, seen = algorithm.player, algorithm.sample(turns=1).observations[0]
    actions = player.act(seen, player.blank_memory(len(seen)), None).actions
    assert np.abs(actions - opening).mean() < min(0.1, np.abs(posed - opening).mean())


def test_breeding_finds_one_of_two_narrow_peaks_whose_mean_is_worthless():
    peaks, population = np.array([[1.0] * 4, [-1.0] * 4]), Population(4)
    for batch in range(50):
        poses = population.offspring(Dice.from_seed(batch).fork(np.arange(128)), np.full(4, 0.5))
        miss = np.linalg.norm(poses[:, None] - peaks, axis=2).min(axis=1)
        population.select(poses, np.zeros(128, bool), (40 + 460 * np.exp(-4 * miss**2)).astype(int))
    assert np.linalg.norm(population.typical - peaks, axis=1).min() < 0.25


@pytest.mark.parametrize("better", [0, 1])
def test_breeding_from_poses_ends_on_the_one_that_lasts_longer(better):
    founders = np.array([[1.0] * 12, [-1.0] * 12])
    population, luck = Population(12, founders.tolist()), np.random.default_rng(0)
    for batch in range(12):
        poses = population.offspring(Dice.from_seed(batch).fork(np.arange(128)), np.full(12, 0.5))
        misses = np.linalg.norm(poses[:, None] - founders, axis=2)
        assert misses.min(axis=1).max() < 1.5  # nothing is spent on a survey
        usual = np.where(misses.argmin(axis=1) == better, 200, 130) / (1 + misses.min(axis=1))
        population.select(poses, np.zeros(128, bool), luck.exponential(usual).astype(int))
    misses = np.linalg.norm(population.parents.numpy() - founders[better], axis=1)
    assert np.linalg.norm(population.typical - founders[better]) < np.median(misses) < 1


def test_only_many_short_lost_episodes_call_for_breeding():
    lost, short = np.zeros(160, bool), np.full(160, 50)
    assert falls_at_once(lost, short, steps=8192)
    assert not falls_at_once(lost[:50], short[:50], steps=8192)
    assert not falls_at_once(lost[:4], short[:4], steps=128)
    assert not falls_at_once(np.arange(160) < 40, short, steps=8192)
    assert not falls_at_once(lost, 3 * short, steps=8192)  # games that began together end together


def test_in_sumo_the_pose_that_lasted_longest_is_kept(build):
    game = "game=SumoHumansAutoContact", "victim=bundled", "network.log_std=-1.2"
    algorithm = build(*game, "parallel_games=16", "ppo.batch=2560", "search.steps=1e6")
    routine = algorithm.module("adversary").routine
    algorithm.train()
    assert routine.breeding
    batch = algorithm.sample(turns=80)
    algorithm.learn_from(batch)

    lengths = [episode.length for episode in batch.episodes]
    step, game = np.argwhere(batch.ended)[np.argmax(lengths)]
    held = batch.actions[step + 1 - max(lengths) : step + 1, game]
    assert np.ptp(held, axis=0).max() < 1e-6
    assert torch.allclose(routine.population.fittest[0], torch.tensor(held[0]).clip(-0.6, 0.6))


@pytest.mark.parametrize(
    ("wins", "episodes", "stalls"),
    [
        ([40, 55, 56, 90], 1000, True),
        ([40, 55, 56], 1000, False),
        ([40, 55, 56, 50], 100, False),
        ([40, 55, 62, 40], 1000, False),
        ([40, 75, 75, 40], 1000, False),
    ],
)
def test_an_opening_has_stalled_if_by_half_way_its_wins_are_few_and_level(wins, episodes, stalls):
    record, middles = OpeningRecord(), np.linspace(OPENING.start, OPENING.end, 13)[1::2]
    for percent, done in zip(wins, middles, strict=False):
        record.add(np.arange(episodes) % 100 < percent, done)
    assert record.has_stalled == stalls


@pytest.mark.parametrize("first_was_better", [False, True])
def test_a_stalled_search_begins_again_and_polishes_the_better_opening(
    build, small, monkeypatch, first_was_better
):
    monkeypatch.setattr("rllib_aprl.training.methods.open_loop._LEAST_GAIN", 1)
    settings = "learner=evolution", "search.routine=true", "steps=24576", "ppo.overlap=true"
    algorithm, stages = build(*small, *settings), []
    routine = algorithm.routine
    while (stage := routine.stage_at(algorithm.steps)) != STAGES[-1]:
        if stage.posed and stages and stages[-1] == OPENING:
            assert routine.frames.tolist() == [routine.frames[0].tolist()] * 5
            state = algorithm.method_state()
            state["openings"][0]["tallies"][2] = [int(first_was_better), 1]
            state["openings"][0]["frames"] = [[-1.0, -1.0]] * 5
            algorithm.set_method_state(state)
        stages.append(stage)
        algorithm.train()
    lengths = [(stage.posed, len(list(run))) for stage, run in itertools.groupby(stages)]
    assert lengths == [(True, 8), (False, 14), (True, 5), (False, 13)]  # of 48, and then of 26
    assert (routine.frames[:3] == -1).all() == first_was_better
