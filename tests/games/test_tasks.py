import json
import pickle
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import rllib_aprl
from rllib_aprl.config import TrainConfig
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.evaluate import score_matchup
from rllib_aprl.games import NOBODY, NOT_FINITE, find_game
from rllib_aprl.games.registry import needs_trust
from rllib_aprl.games.sampling import sample_positions
from rllib_aprl.games.spaces import action_in
from rllib_aprl.runs import RunFolder
from tests.support import export_random, started


class Echo(gymnasium.Env):
    """Pays the sum of its action, and is over once that is 7."""

    def __init__(self, actions):
        self.observation_space, self.action_space = Discrete(3, start=5), actions

    def reset(self, *, seed=None, options=None):
        return 6, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return 7, float(np.sum(action)), np.sum(action) == 7, False, {}


def register(monkeypatch, name, actions):
    spec = EnvSpec(name, lambda: Echo(actions), max_episode_steps=1)
    monkeypatch.setitem(gymnasium.registry, name, spec)
    return name


@pytest.mark.parametrize(
    ("name", "player", "action"),
    [
        ("Pendulum-v1", "constant:9", np.float32([2])),
        ("CartPole-v1", "constant:1", 1),
        ("Hopper-v5", "constant:0.5,-3,0", np.float32([0.5, -1, 0])),
        ("FrozenLake-v1", "constant:2", 2),
    ],
)
def test_episodes_are_those_that_gymnasium_plays_from_the_same_seeds(name, player, action):
    env = gymnasium.make(name)
    for episode in score_matchup(name.lower(), None, player, episodes=3).episodes:
        env.reset(seed=episode.seed)
        rewards, terminated, truncated = [], False, False
        while not (terminated or truncated):
            _, reward, terminated, truncated, _ = env.step(action)
            rewards.append(reward)
        assert (episode.length, episode.winner) == (len(rewards), None)
        assert episode.sparse_returns == {"player": pytest.approx(sum(rewards))}
        assert episode.ending == ("terminated" if terminated else "time_up")


def test_a_start_depends_on_its_seed_alone_and_the_game_can_be_pickled():
    used = pickle.loads(pickle.dumps(find_game("Hopper-v5"))).make_batch(2)
    used.reset(np.array([1]), np.array([9], np.uint64))
    used.step({"player": np.ones((2, 3))}, np.array([False, True]))
    used.reset(np.array([1]), np.array([0], np.uint64))
    seen = used.observe("player")
    assert seen.dtype == np.float32
    np.testing.assert_array_equal(seen[1], started("Hopper-v5").observe("player")[0])


def test_the_parts_of_humanoids_reward_are_for_shaping_only():
    batch = started("HUMANOID-V5")
    (seat,) = batch.game.seats
    terms = batch.step({"player": np.full((1, 17), 3.0)}).terms["player"]
    parts = {"reward_survive", "reward_forward", "reward_ctrl", "reward_contact"}
    assert set(seat.dense_terms) == set(seat.shaping_only_terms) == parts
    assert terms["reward_ctrl"] == pytest.approx(-0.1 * 17 * 0.4**2)
    assert seat.reward(terms) == terms["reward"] == pytest.approx(sum(terms[p] for p in parts))


def test_options_are_numbered_from_zero_and_only_the_clock_cuts_short(monkeypatch):
    batch = started(register(monkeypatch, "Echo-v0", MultiDiscrete([3, 2], start=[1, 4])), 3)
    assert batch.observe("player")[0].tolist() == [0, 1, 0]
    step = batch.step({"player": np.array([[0, 0], [1, 9], [np.nan, 0]])})
    assert step.terms["player"]["reward"].tolist() == [5, 7, 0]
    assert step.ending.tolist() == ["time_up", "terminated", NOT_FINITE]
    assert step.truncated["player"].tolist() == [True, False, False]
    assert (step.winner == NOBODY).all()


@given(st.lists(st.floats(allow_nan=False), min_size=4, max_size=4))
def test_any_answer_becomes_an_action_of_the_space(row):
    for space in Box(-1, 2, (2, 2)), Discrete(3, start=-1), MultiDiscrete([[2, 3], [4, 5]]):
        assert space.contains(action_in(space, np.array(row)))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("CliffWalking-v1", "no time limit"),
        ("Hopper-v2", "cannot make Hopper-v2"),
        ("Hopper", "Did you mean 'Hopper-v5'"),
        ("this:CartPole-v1", "does not name a callable"),
        (Dict(a=Discrete(2)), "has Dict actions"),
        (Box(-np.inf, np.inf), "has unbounded actions"),
    ],
)
def test_a_task_that_cannot_be_played_is_refused(monkeypatch, name, message):
    name = name if isinstance(name, str) else register(monkeypatch, "Odd-v0", name)
    with pytest.raises(InputError, match=message):
        find_game(name)
    assert "this" not in sys.modules


def test_a_solo_score_leads_with_the_mean_return_and_its_interval(command):
    episodes = rllib_aprl.score("CartPole-v1", opponent="random").episodes
    lengths = [episode.length for episode in episodes]  # it pays 1 a step
    low, high = stats.ttest_1samp(lengths, 0).confidence_interval()
    score = json.loads(command("score", "CartPole-v1", "--opponent", "random", "--json")[1])
    assert list(score.items())[:2] == [
        ("opponent_mean_return", pytest.approx(np.mean(lengths))),
        ("opponent_return_interval", pytest.approx([low, high])),
    ]
    assert score["victim"] is None
    assert command("score", "CartPole-v1", "--player", "random")[1].startswith(
        f"The mean return is {np.mean(lengths):.2f} (95% interval {low:.2f} to {high:.2f}).\n"
    )


def test_two_player_scores_have_the_return_too_and_one_episode_has_no_interval():
    score = rllib_aprl.score(
        "MatchingPennies", victim="zero", opponent="zero", episodes=1
    ).to_dict()
    assert (score["opponent_mean_return"], score["opponent_return_interval"]) == (-200, None)


def test_the_only_player_takes_the_conditions_and_is_recorded(tmp_path):
    export_random(tmp_path / "p", "Pendulum-v1", "player")
    options = {"episodes": 1, "deterministic": True, "trajectories": tmp_path / "steps.npz"}
    score = rllib_aprl.score("Pendulum-v1", opponent=tmp_path / "p", **options)
    assert score.matchup.entrants["player"].deterministic
    with np.load(tmp_path / "steps.npz") as steps:
        assert steps["player/000000/return"] == pytest.approx(score.opponent_mean_return)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("score Pendulum-v1", "Name the player"),
        ("score Pendulum-v1 --player zero --victim zero", "task for one player"),
        ("score Pendulum-v1 --player zero --mask zeros", "sees no opponent"),
        ("score Pendulum-v1 --player zero --trajectories a.npz --record victim", "no victim"),
        ("score RockPaperScissors --player zero", "Name both players"),
        *(
            (f"{name} Pendulum-v1", "Pendulum-v1 is a task for one player")
            for name in ("matrix", "noise", "activations", "video", "watch", "report")
        ),
    ],
)
def test_commands_that_need_a_victim_refuse_a_task(command, arguments, message):
    status, _, error = command(*arguments.split())
    assert status == 2
    assert message in error
    assert not list(Path().iterdir())


def test_a_solo_run_is_refused_too(command, tmp_path):
    run = RunFolder.claim(tmp_path / "run", "")
    with run.working(TrainConfig(game="Pendulum-v1", victim=None), {}):
        export_random(run.policy, "Pendulum-v1", "player")
    status, _, error = command("report", run.path)
    assert status == 2
    assert "Pendulum-v1 is a task for one player" in error


def test_arguments_reach_the_task():
    batch = find_game("pendulum-v1 (max_episode_steps=2, g=3.7)").make_batch(1)
    assert (batch.game.name, batch.game.family) == (
        "Pendulum-v1(g=3.7, max_episode_steps=2)",
        "Pendulum-v1",
    )
    batch.reset(np.array([0]), np.array([5], np.uint64))
    endings = [batch.step({"player": np.zeros((1, 1))}).ending[0] for _ in range(2)]
    env = gymnasium.make("Pendulum-v1", g=3.7)
    env.reset(seed=5)
    seen = [env.step(np.zeros(1, np.float32))[0] for _ in range(2)]
    np.testing.assert_array_equal(batch.observe("player")[0], seen[-1])
    assert endings == ["", "time_up"]


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("(gravity=1)", "unexpected keyword argument 'gravity'"),
        ("(g=low)", "Check its arguments"),
        ("(render_mode=human)", "Leave render_mode out"),
        ("(g=1); win=highest", "takes no options"),
        ("; win=highest", "takes no options"),
        ("(3)", "by keyword"),
    ],
)
def test_bad_arguments_are_refused(rest, message):
    with pytest.raises(InputError, match=message):
        find_game(f"Pendulum-v1{rest}")


def test_an_argument_needs_trust_if_it_names_a_file_or_goes_to_a_user_s_code(monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Mine-v0", EnvSpec("Mine-v0", "mine:Mine"))
    for name in ("Pendulum-v1(g=3.7)", "FrozenLake-v1(map_name='8x8')", "Mine-v0"):
        assert needs_trust(name) is None
    for name in ("Hopper-v5(xml_file='/a.xml')", "Mine-v0(size=3)"):
        assert needs_trust(name) == name


def test_taxi_s_legal_moves_are_those_in_its_info():
    name = next(name for name in gymnasium.registry if name.startswith("Taxi"))
    batch, env = find_game(name).make_batch(1), gymnasium.make(name)
    batch.reset(np.array([0]), np.array([3], np.uint64))
    info = env.reset(seed=3)[1]
    for move in (0, 2, 1, 3, 3):
        np.testing.assert_array_equal(batch.legal("player")[0], info["action_mask"])
        batch.step({"player": np.array([[move]])})
        info = env.step(move)[4]


def test_a_task_may_have_pictures_buttons_and_a_method_for_its_mask(monkeypatch):
    class Arcade(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(0, 255, (3, 16, 16), np.uint8)
        action_space = gymnasium.spaces.MultiBinary(2)

        def action_masks(self):
            return [False, True, True, False]

        def reset(self, seed=None, options=None):
            return np.full((3, 16, 16), 200, np.uint8), {}

        def step(self, action):
            return self.reset()[0], float(action @ [10, 1]), False, False, {}

    spec = EnvSpec("Arcade-v0", Arcade, max_episode_steps=4)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    game = find_game(spec.id)
    found = sample_positions(game, game.seats[0])
    assert (found.observations.dtype, found.observations.min()) == (np.uint8, 200)
    result = rllib_aprl.score(spec.id, opponent="random", episodes=3)
    assert [episode.sparse_returns["player"] for episode in result.episodes] == [40] * 3
