import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

import rllib_aprl
from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError, RunError
from rllib_aprl.games import find_game
from rllib_aprl.policies.loading import PlayerSpec, load_player
from rllib_aprl.policies.python.finding import name_of
from rllib_aprl.policies.trust import trusting_code
from tests.policies.penalties import GAME, corner, saves_all

PLAYERS = """
import threading
from pathlib import Path

import numpy as np

Path(__file__).with_name("ran").touch()
print("Chatter that must not spoil the JSON")

def function(observations):
    return observations[:, :2]

class Method:
    calls = 0
    def act(self, observations):
        self.calls += 1
        return observations[:, :2].tolist()

instance = Method()

def factory(seat):
    return lambda observations: observations[:, : seat.action_size]

class Locked(Method):
    def __init__(self):
        self.lock = threading.Lock()

class Needy(Method):
    def __init__(self, weights): ...

def paper(observations):
    return np.ones(len(observations))
"""
SEEN = np.arange(15, dtype=np.float32).reshape(3, 5)


@pytest.fixture
def players(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "mine").mkdir()
    (file := tmp_path / "mine" / "players.py").write_text(PLAYERS)
    return file


def load(name, game="outside:observations=5,actions=2"):
    game = find_game(game)
    return load_player(str(name), game, game.seats[0])


def handed_in(player, *game):
    return load(name_of(player, "victim"), *game)


@pytest.mark.parametrize("name", ["function", "Method", "instance", "factory"])
def test_each_form_plays_and_keeps_its_fingerprint(players, name):
    with trusting_code():
        player, again = (load(f"{players}:{name}") for _ in range(2))
    np.testing.assert_array_equal(
        player.act(SEEN, player.blank_memory(3), None).actions, SEEN[:, :2]
    )
    assert player.fingerprint() == again.fingerprint()


def test_a_file_is_run_only_with_leave(players, command, monkeypatch):
    monkeypatch.chdir(players.parent)
    score = ("score", "RockPaperScissors", "--victim", "zero", "--opponent", "players.py:paper")
    status, _, message = command(*score)
    assert (status, "--trust-code" in message) == (2, True)
    assert not players.with_name("ran").exists()
    status, printed, _ = command(*score, "--trust-code", "--json", "--episodes", 2)
    assert (status, printed[0], '"opponent_wins": 2' in printed) == (0, "{", True)
    assert PlayerSpec.parse("players:paper").text == f"python:{players}:paper"


def test_players_reach_a_process_that_lacks_their_files(players, tmp_path):
    with trusting_code():
        sent = [load(f"{players}:{name}") for name in ("instance", "factory", "Locked")]
    content = pickle.dumps((sent, SEEN))
    shutil.rmtree(players.parent)
    script = (
        "import pickle, sys; players, seen = pickle.load(sys.stdin.buffer); "
        "print([p.act(seen, p.blank_memory(3), None).actions.sum().item() for p in players])"
    )
    done = subprocess.run([sys.executable, "-c", script], input=content, capture_output=True)
    assert done.stdout.decode().splitlines()[-1:] == ["[33.0, 33.0, 33.0]"], done.stderr


def test_sending_a_player_to_its_own_process_leaves_its_class_alone():
    act = Always.act
    pickle.loads(pickle.dumps(handed_in(Always(1))))
    assert Always.act is act


class Counter:
    memory_size = 1

    def act(self, observations, memory):
        return np.tile(memory, 2), memory + 1


def test_each_game_has_its_own_memory():
    decision = handed_in(Counter()).act(SEEN, np.float32([[0], [5], [2]]), None)
    assert decision.actions[:, 0].tolist() == [0, 5, 2]
    assert decision.memory[:, 0].tolist() == [1, 6, 3]


def test_an_object_that_draws_its_own_numbers_is_seeded_and_disturbs_nobody():
    player = handed_in(lambda seen: torch.randn(len(seen), 2))
    before = torch.get_rng_state()
    first, again, other = (
        player.act(SEEN, player.blank_memory(3), Dice.from_seed(seed).fork(np.arange(3))).actions
        for seed in (1, 1, 2)
    )
    assert (first == again).all()
    assert (first != other).all()
    assert torch.equal(before, torch.get_rng_state())


class Always:
    def __init__(self, option):
        self.option = option

    def act(self, observations):
        return np.full(len(observations), self.option)


def test_objects_are_scored_from_python_and_told_apart():
    score = rllib_aprl.score("RockPaperScissors", victim=Always(1), opponent=Always(2), episodes=3)
    assert score.to_dict()["opponent_wins"] == 3
    players = [torch.nn.Linear(5, 2) for _ in range(2)]
    players += (eval(f"lambda seen: seen[:, :2] {end}") for end in ("+ 1", "+ 3", "* 3"))
    assert len({handed_in(player).fingerprint() for player in players}) == 5


@pytest.mark.parametrize(
    ("player", "message"),
    [
        (3, "no method act"),
        (lambda seen: seen, r"shape \(2, 3\), not \(2, 1\)"),
        (lambda seen: [np.nan] * len(seen), "NaN"),
        (Always(4), "whole numbers from 0 to 2"),
        (lambda seen: 1 / 0, r"ZeroDivisionError at .*test_python\.py, line"),
        (type("Forgetful", (Always,), {"memory_size": 2})(0), "must take `memory`"),
    ],
)
def test_an_object_that_cannot_play_is_refused_before_any_game(player, message):
    with pytest.raises(InputError, match=message):
        handed_in(player, "RockPaperScissors")


def test_a_failure_in_play_is_not_called_bad_input():
    player = handed_in(lambda seen: seen[:3, :2])
    with pytest.raises(RunError, match="shape"):
        player.act(np.zeros((4, 5)), player.blank_memory(4), None)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("players.py:papre", "Did you mean 'paper'"),
        ("absent.py:paper", "no file .*absent.py"),
        ("players.py:Needy", "missing a required argument: 'weights'"),
        ("players.py", "Name an object in it"),
    ],
)
def test_a_wrong_name_says_what_is_missing(players, name, message):
    with trusting_code(), pytest.raises(InputError, match=message):
        load(players.parent / name)


class Table:
    """Knows only the positions that rock leads to, and the opening."""

    def act(self, observations, legal):
        assert (observations.dtype, legal.shape, legal.all()) == (
            "f4",
            (len(observations), 3),
            True,
        )
        return [{(0, 0, 0): 1, (1, 0, 0): 1}[tuple(row)] for row in observations]


def test_a_table_of_positions_is_not_tried_on_others():
    score = rllib_aprl.score("RockPaperScissors", victim="zero", opponent=Table(), episodes=2)
    assert score.opponent_win_rate == 1


class Subclass(rllib_aprl.Player):
    memory_size = 1

    def act(self, seen, state, rng):
        return rllib_aprl.Decision(np.vectorize(corner)(state) - 1, state + 1)


def test_a_subclass_of_player_need_not_take_legal():
    assert saves_all(Subclass(), episodes=3)


def test_a_player_that_was_loaded_can_be_handed_in():
    bot = rllib_aprl.load_player("bot:tests.policies.penalties:Keeper", GAME, trust_code=True)
    assert saves_all(bot, episodes=3)
