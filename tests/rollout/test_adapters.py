import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from pettingzoo import ParallelEnv
from pettingzoo.classic.tictactoe import tictactoe
from pettingzoo.test import parallel_api_test
from pettingzoo.utils import turn_based_aec_to_parallel
from scipy import stats

from rllib_aprl import (
    Curry,
    Decision,
    FlattenAll,
    FlattenSingleton,
    InputError,
    OnePlayerGame,
    Player,
    Residual,
    make_game,
)
from rllib_aprl.errors import RunError
from tests.support import export_random

HANDS, LINE = "RockPaperScissors", "CrowdedLine"


class Cycler(Player):
    """Remembers the step, and plays rock, paper and scissors in turn."""

    memory_size = 1
    activation_keys = ("step", "obs")

    def act(self, observations, memory, dice):
        return Decision(memory % 3, memory + 1)

    def activations(self, observations, decision):
        return {"step": decision.memory, "obs": observations}


class Copycat(Player):
    def act(self, observations, memory, dice):
        return Decision(observations.argmax(axis=1, keepdims=True).astype(np.float32), memory)


class Leavers(ParallelEnv):
    """Each agent sees and earns its own last action. `early` leaves after one step of the two."""

    def __init__(self, early=None):
        self.metadata, self.possible_agents = {}, ["early", "late"]
        self.spaces = {"early": early or Discrete(2, start=1), "late": Discrete(3)}
        self.observation_space = self.action_space = self.spaces.get

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return {"early": 1, "late": 0}, {"early": {}, "late": {}}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        assert all(self.spaces[agent].contains(actions[agent]) for agent in actions)
        leaver = self.agents.pop(0)
        over = {agent: agent == leaver for agent in actions}
        return actions, actions, over, dict.fromkeys(actions, False), {a: {} for a in actions}


def against(players, **options):
    return FlattenSingleton(Curry(make_game(HANDS), "left", players, **options))


def alone_on_the_line():
    return FlattenSingleton(Curry(Curry(make_game(LINE), "one", "random"), "three", "zero"))


def moves(env, steps, seed=None):
    """What the fixed player does, as the learner sees it."""
    env.reset(seed=seed)
    return [int(env.step(0)[0].argmax()) for _ in range(steps)]


def test_a_curried_seat_acts_on_its_own_last_observation():
    env = against(Copycat())
    env.reset(seed=0)
    assert [env.step(move)[1] for move in (1, 2, 2, 1)] == [1, 1, 0, -1]


def test_its_memory_lasts_for_one_episode():
    env = against(Cycler())
    assert moves(env, 4) == moves(env, 4) == [0, 1, 2, 0]


def test_it_samples_from_the_seed_unless_told_not_to():
    env = against("random")
    assert moves(env, 30, seed=1) == moves(env, 30, seed=1) != moves(env, 30)
    assert set(moves(env, 30, seed=2)) == {0, 1, 2}
    assert len(set(moves(against("random", deterministic=True), 30))) == 1


def test_a_member_of_the_pool_is_drawn_for_each_whole_episode():
    env = against(["constant:0", "constant:1", "constant:2"])
    env.reset(seed=0)
    members = []
    for _ in range(150):
        members.append(env.reset()[1]["curried"]["left"]["member"])
        assert [env.step(0)[0].argmax() for _ in range(2)] == members[-1:] * 2
    assert stats.chisquare(np.bincount(members, minlength=3)).pvalue > 0.01


def test_activations_are_those_behind_the_steps_action():
    env = against(Cycler(), capture=["step", "obs"])
    env.reset()
    env.step(2)
    captured = env.step(1)[4]["curried"]["left"]["activations"]
    assert (captured["step"].tolist(), captured["obs"].tolist()) == ([2], [0, 0, 1])


def test_a_saved_policy_is_loaded_by_name_for_its_seat(tmp_path):
    network = export_random(tmp_path / "p", LINE, "one")
    env = Curry(make_game(LINE), "two", tmp_path / "p", capture=["obs"])
    env.reset(seed=3)
    infos = env.step({"one": [0], "three": [0]})[4]
    seen, scale = make_game(LINE).reset(seed=3)[0]["two"], network.observation_filter
    expected = ((seen - scale.mean.numpy()) / scale.std.numpy()).clip(-5, 5)
    assert infos["one"]["curried"]["two"]["activations"]["obs"] == pytest.approx(expected)


def test_a_curried_agent_may_leave_early():
    env = FlattenSingleton(Curry(Leavers(), "early", "constant:1"))
    env.reset()
    assert [env.step(2)[:4] for _ in range(2)] == [(2, 2, False, False), (2, 2, True, False)]


def test_flattening_undoes_wrapping_as_a_game():
    plain = gymnasium.make("CartPole-v1")
    twice = FlattenSingleton(OnePlayerGame(gymnasium.make("CartPole-v1")))
    np.testing.assert_equal(twice.reset(seed=4), plain.reset(seed=4))
    while twice.parallel_env.agents:
        np.testing.assert_equal(twice.step(1), last := plain.step(1))
    assert last[2]


def test_flatten_all_joins_the_seats_in_order_and_reduces_their_rewards():
    env = FlattenAll(make_game(HANDS), reduce=lambda rewards: rewards[1])
    assert (env.action_space, env.observation_space) == (MultiDiscrete([3, 3]), Box(0, 1, (6,)))
    env.reset()
    for _ in range(200):
        seen, *rest = env.step([2, 0])
    assert (seen.tolist(), rest[:3]) == ([1, 0, 0, 0, 0, 1], [1, False, True])


def test_flatten_all_sums_by_default_and_outlasts_an_agent():
    env = FlattenAll(Leavers())
    assert env.observation_space == MultiDiscrete([2, 3], start=[1, 0])
    env.reset()
    np.testing.assert_equal(env.step([2, 1])[:4], ([2, 1], 3, False, False))
    np.testing.assert_equal(env.step([1, 2])[:4], ([2, 2], 2, True, False))


@given(st.floats(-2, 2, width=32), st.floats(-9, 9))
def test_a_residual_is_bounded_and_added_to_the_base_action(base, change):
    plain = gymnasium.make("Pendulum-v1")
    env = Residual(gymnasium.make("Pendulum-v1"), f"constant:{base}", epsilon=0.25)
    assert env.reset(seed=0)[0].tolist() == [*plain.reset(seed=0)[0], base]
    seen, reward, *_ = plain.step(np.float32([base + max(-0.5, min(0.5, change))]))
    ours = env.step([change])
    assert [*ours[0], ours[1]] == pytest.approx([*seen, base, reward], abs=1e-5)


def test_a_residuals_base_can_be_a_saved_policy(tmp_path):
    export_random(tmp_path / "swing", "Pendulum-v1", "player")
    export_random(tmp_path / "slide", LINE, "two")
    assert Residual(gymnasium.make("Pendulum-v1"), tmp_path / "swing", 0.1).reset()[0].size == 4
    assert Residual(alone_on_the_line(), tmp_path / "slide", 0.1).reset()[0].size == 3


@pytest.mark.parametrize(
    "make",
    [
        lambda: against(["random", Cycler()]),
        lambda: FlattenSingleton(make_game("CartPole-v1")),
        lambda: FlattenAll(make_game(HANDS)),
        lambda: FlattenAll(make_game(LINE)),
        lambda: Residual(alone_on_the_line(), "random", 0.5),
        lambda: Residual(gymnasium.make("Pendulum-v1"), "random", 0.5),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_gymnasium_accepts_it(make):
    env = make()
    check_env(env, skip_render_check=env.render_mode is None)


@pytest.mark.filterwarnings("error")
def test_pettingzoo_accepts_them():
    parallel_api_test(Curry(make_game(LINE), "two", "random"), num_cycles=210)
    parallel_api_test(OnePlayerGame(gymnasium.make("CartPole-v1")), num_cycles=100)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Curry(make_game(HANDS), "lef", "zero"), "Did you mean 'left'"),
        (lambda: Curry(make_game("CartPole-v1"), "player", "zero"), "only agent left"),
        (lambda: Curry(Leavers(), "late", "zoo:1"), "only into a game from make_game"),
        (lambda: against([]), "pool for 'left' is empty"),
        (lambda: against(3), "Give a Player"),
        (lambda: against("zero", capture=["obs"]), "no activations"),
        (lambda: FlattenSingleton(make_game(HANDS)), "one agent"),
        (lambda: FlattenAll(Leavers(early=Box(0, 1))), "spaces Box, Discrete"),
        (lambda: Residual(against("zero"), "zero", 0.1), "needs a Box"),
        (lambda: Residual(alone_on_the_line(), "zero", -1), "above 0, not -1"),
        (lambda: Residual(Residual(alone_on_the_line(), "zero", 1), "p", 1), "wrapper has changed"),
    ],
)
def test_what_cannot_be_adapted_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_the_package_root_does_not_import_them_until_asked():
    code = "import sys, rllib_aprl; sys.exit(bool({'gymnasium', 'torch'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_residuals_base_is_not_asked_once_the_episode_is_over():
    class OpenLoopPolicy(Player):
        memory_size = 1

        def act(self, observations, memory, dice):
            return Decision(np.float32([[0.5], [1.0]])[memory[:, 0].astype(int)], memory + 1)

    env = Residual(gymnasium.make("Pendulum-v1", max_episode_steps=2), OpenLoopPolicy(), 0.1)
    seen = [env.reset(seed=0)[0], env.step([0])[0], env.step([0])[0]]
    assert [row[-1] for row in seen] == [0.5, 1, 1]


def test_flatten_all_refuses_a_reward_that_is_nobody_s():
    class Misspelt(Leavers):
        def step(self, actions):
            seen, _, *rest = super().step(actions)
            return seen, {"Late": 1}, *rest

    env = FlattenAll(Misspelt())
    env.reset()
    with pytest.raises(RunError, match="reward to 'Late'"):
        env.step([2, 1])


class Lowest:
    """A bot that takes the first free square, and counts its moves."""

    batched, moves = False, 0

    def act(self, observation):
        assert observation["observation"][..., 0].sum() == self.moves
        self.moves += 1
        return observation["action_mask"].argmax()


class LowestRow(Player):
    def act(self, observations, memory, dice, legal):
        return Decision(legal.argmax(axis=1, keepdims=True), memory)


def own_loop(seat):
    """What `seat` sees and earns by the last free square against the first, in the usual loop."""
    env, story = tictactoe.env(), []
    env.reset(seed=0)
    for agent in env.agent_iter():
        seen, reward, over, _, _ = env.last()
        story += [(seen["observation"].tolist(), reward)] * (agent == seat)
        free = np.flatnonzero(seen["action_mask"])
        env.step(None if over else free[-1 if agent == seat else 0])
    return story


@pytest.mark.parametrize("frozen", ["zero", Lowest, LowestRow()])
@pytest.mark.parametrize("seats", [("player_1", "player_2"), ("player_2", "player_1")])
@pytest.mark.parametrize("wrap", [lambda env: env, turn_based_aec_to_parallel])
def test_a_turn_based_game_is_played_as_its_own_loop_plays_it(frozen, seats, wrap):
    env = FlattenSingleton(Curry(wrap(tictactoe.env()), seats[0], frozen))
    for _ in range(2):
        (seen, _), over = env.reset(seed=0), False
        story = [(seen["observation"].tolist(), 0)]
        while not over:
            seen, reward, over, _, _ = env.step(np.flatnonzero(seen["action_mask"])[-1])
            story.append((seen["observation"].tolist(), reward))
        assert story == own_loop(seats[1])


@pytest.mark.parametrize("frozen", ["random", Lowest])
def test_a_frozen_player_keeps_to_legal_moves_in_a_game_from_make_game(frozen):
    game = make_game("pettingzoo.classic.tictactoe_v3:env")
    env = FlattenSingleton(Curry(game, "player_1", frozen))
    for seed in range(10):
        (_, info), over, moves = env.reset(seed=seed), False, 0
        while not over:
            assert info["action_mask"].sum() == 8 - 2 * moves
            _, reward, over, _, info = env.step(info["action_mask"].nonzero()[0][-1])
            moves += 1
        assert moves >= 2 + (reward > 0)


def test_a_game_that_ends_before_the_learners_first_move_still_pays():
    """The first player of Leduc hold'em folds (2) at once, and loses its blind."""
    pytest.importorskip("rlcard")
    from pettingzoo.classic.rlcard_envs import leduc_holdem

    env, rewards = FlattenSingleton(Curry(leduc_holdem.env(), "player_0", "constant:2")), set()
    for seed in range(8):
        if not env.reset(seed=seed)[1]["to_act"]:
            rewards.add(env.step(0)[1:3])
    assert rewards == {(0.5, True)}


def test_adapters_that_cannot_take_turns_say_so():
    with pytest.raises(InputError, match="they take turns"):
        FlattenAll(tictactoe.env())
    with pytest.raises(InputError, match="needs a Gymnasium environment"):
        Residual(tictactoe.env(), "zero", 0.1)
