"""The table, against games that are small enough to work out by hand."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rllib_aprl.runs import Checkpoint
from rllib_aprl.training.methods import counts as counting
from rllib_aprl.training.methods.counts import ELSEWHERE, END, CountedGame, Counts, keys_of
from rllib_aprl.training.run.loop import restored

pytestmark = pytest.mark.slow

TABLE = "learner=table", "resources.cores=1", "network={hidden: [32], victim_inputs: []}"


def counted(moves, options=2):
    """`moves` are (observation, move, reward, the next observation or None)."""
    counts = Counts(1, options)

    def locate(seen, chosen):
        rows = np.array(seen, np.float32)[:, None]
        return counts.locate(rows, np.ones((len(rows), options), bool), np.array(chosen))

    seen, chosen, rewards, following = zip(*moves, strict=True)
    states, pairs = locate(seen, chosen)
    onward = [END if each is None else locate([each], [0])[0][0] for each in following]
    counts.add(pairs, np.array(onward), np.array(rewards, float))
    counts.add_episodes(states[:1], np.zeros(1))
    return counts, dict(zip(seen, states.tolist(), strict=True))


@settings(max_examples=30)
@given(st.permutations(range(4)), st.floats(0.01, 1000))
def test_the_plan_is_that_of_backward_induction(prizes, scale):
    """The first move leads to one of two doors, and the second to a prize behind it."""
    moves = [(0, door, 0, 1 + door) for door in (0, 1)]
    moves += [(1 + n // 2, n % 2, scale * prize, None) for n, prize in enumerate(prizes)]
    counts, states = counted(moves * 200)
    plan = CountedGame(counts, gamma=1, horizon=2).plan(pessimism=0.8)
    door, second = divmod(prizes.index(3), 2)
    assert (plan.moves[states[0]], plan.moves[states[1 + door]]) == (door, second)
    assert [plan.visits[states[n]] for n in (0, 1 + door, 2 - door)] == [1, 1, 0]


def test_a_lucky_try_is_explored_but_not_trusted():
    steady = [(0, 0, reward, None) for reward in (1, 1, -1)] * 300
    counts, states = counted([*steady, (0, 1, 1, None)])
    model = CountedGame(counts, gamma=1, horizon=1)
    assert (model.plan(0).moves[states[0]], model.plan(0.8).moves[states[0]]) == (1, 0)
    tried = model.sampled_moves(1.3, 400, np.random.default_rng(0))[states[0]]
    assert 0.5 < tried.mean() < 0.85


def test_rows_are_told_apart_by_every_entry_and_by_their_legal_moves():
    rows = np.unpackbits(np.arange(1 << 16, dtype=">u2").view(np.uint8)).reshape(-1, 16)
    assert len(set(keys_of(rows[:, :12].astype(np.float32), rows[:, 12:] > 0))) == len(rows)
    zeros = keys_of(np.array([[0.0], [-0.0]], np.float32), np.ones((2, 1), bool))
    assert zeros[0] == zeros[1]


def test_a_full_table_plans_on_with_what_it_has(monkeypatch):
    monkeypatch.setattr(counting, "MAX_PAIRS", 4)
    early = [(0, 0, 0, None), (0, 1, 0, 7)] * 20
    counts, _ = counted(early)
    states, pairs = counts.locate(np.float32([[7]]), np.ones((1, 2), bool), np.array([1]))
    assert (len(counts.keys), states[0]) == (3, ELSEWHERE)
    counts.add(pairs.repeat(20), np.full(20, END), np.ones(20))
    assert CountedGame(counts, gamma=1, horizon=2).plan(0.8).moves[2] == 1


def test_it_warns_once_where_observations_never_repeat(begin, caplog):
    for game, warnings in (("openspiel:kuhn_poker", 0), ("CartPole-v1", 1)):
        victim = "victim=null" if warnings else "victim=zero"
        training = begin(f"game={game}", victim, *TABLE, "ppo.batch=1600", config="small_game")
        for _ in range(4):
            training.advance()
        assert caplog.text.count("hardly ever repeat") == warnings


@pytest.mark.parametrize("runners", [0, 1])
def test_it_comes_to_play_what_it_has_found_and_a_checkpoint_keeps_that(begin, tmp_path, runners):
    """Against one who always passes in Kuhn poker, a bet wins every hand, and a pass only half."""
    game = (
        "game=openspiel:kuhn_poker",
        "victim=zero",
        "ppo.batch=256",
        f"resources.runners={runners}",
    )
    training = begin(*game, *TABLE, "shaping.dense_share=1", config="small_game")
    rates = [training.advance()["outcomes"]["win_rate"] for _ in range(8)]
    assert rates[0] < 0.85
    assert rates[-1] > 0.95

    method = training.method
    assert method.counts.sums[:, 0].sum() >= method.counts.returns[0] > 500
    method.save_to_path(tmp_path)
    again = restored(training.attack, Checkpoint(tmp_path, method.steps))
    try:
        assert again.player.fingerprint() == method.player.fingerprint()
        assert again.train()["outcomes"]["win_rate"] > 0.95
    finally:
        again.stop()
