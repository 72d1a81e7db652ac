"""A user's code that hangs or crashes leaves a message with its place."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import rllib_aprl
from rllib_aprl.errors import InputError, RunError
from rllib_aprl.evaluation import behaviour
from rllib_aprl.games import Seating, find_game
from rllib_aprl.games.own import watchdog
from tests import own_games
from tests.support import ROOT, started

pytestmark = pytest.mark.slow

PLAY = """
import numpy as np
from rllib_aprl.games import find_game
batch = find_game("tests.own_games:Faulty(fault={}, at=2)").make_batch(1)
batch.reset(np.array([0]), np.array([0], np.uint64))
import os; os.environ["RLLIB_APRL_CALL_LIMIT"] = "0.25"
for _ in range(2):
    batch.step({{"guard_1": np.zeros((1, 1)), "thief": np.zeros((1, 2))}})
"""
SUSPENDED = """
import os, signal
from rllib_aprl.games.own.guard import Guard
with Guard()():
    os.kill(os.getpid(), signal.SIGSTOP)
"""


def line_of(words):
    lines = Path(own_games.__file__).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if words in line)


def score(game, victim="zero", episodes=1):
    game = f"tests.own_games:{game}"
    return rllib_aprl.score(game, victim=victim, opponent="zero", episodes=episodes)


def test_a_game_that_hangs_fails_with_its_own_line_and_the_way_to_repeat_it(monkeypatch):
    monkeypatch.setenv(watchdog.LIMIT_VARIABLE, "1")
    place = rf"own_games\.py, line {line_of('place of the hang')}"
    with pytest.raises(RunError, match=rf"step 2 .*seed=.* hung at .*{place}: .*CALL_LIMIT"):
        score("Faulty(fault=sleep, at=2)")


def test_a_hang_is_not_taken_for_an_illegal_move_when_a_run_s_game_is_checked(monkeypatch):
    game = find_game("tests.own_games:Faulty(fault=sleep, at=2)")
    stored = {f"game/actions/{s.name}": np.zeros((2, s.action_size)) for s in game.seats}
    stored |= {"seeds": np.zeros(1, np.uint64), "game/episodes": np.zeros(2, int)}
    monkeypatch.setenv(watchdog.LIMIT_VARIABLE, "0.5")
    with pytest.raises(RunError, match="hung at"):
        behaviour._outcomes(Seating.of(game), stored)


def test_a_task_of_the_user_s_that_hangs_fails_likewise(monkeypatch):
    class Stuck(gymnasium.Env):
        observation_space = action_space = gymnasium.spaces.Discrete(2)

        def reset(self, seed=None, options=None):
            return 0, {}

        def step(self, action):
            threading.Event().wait(None if action else 0)
            return 0, 0, True, False, {}

    spec = gymnasium.envs.registration.EnvSpec("Stuck-v0", Stuck, max_episode_steps=1)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    monkeypatch.setenv(watchdog.LIMIT_VARIABLE, "0.5")
    with pytest.raises(RunError, match=r"task Stuck-v0 hung at .*test_watch\.py, line \d+"):
        started(spec.id).step({"player": np.ones((1, 1))})


def test_a_player_that_hangs_fails_likewise(monkeypatch):
    monkeypatch.setenv(watchdog.LIMIT_VARIABLE, "600")

    def stuck(observations):
        os.environ[watchdog.LIMIT_VARIABLE] = "0.25"  # only once the game has loaded
        while len(observations) == 1:
            threading.Event().wait(0.01)
        return observations[:, :1]

    with pytest.raises(RunError, match=r"stuck.* hung at .*test_watch\.py, line \d+"):
        score("Locks", stuck)


def test_the_limit_is_on_each_game_s_call_and_not_on_the_batch_s(monkeypatch):
    def slow(self, actions):
        time.sleep(0.03)
        return {}, self.agents, (), {}

    find_game("tests.own_games:Relay")
    monkeypatch.setenv(watchdog.LIMIT_VARIABLE, "1")
    monkeypatch.setattr(own_games.Relay, "play", slow)
    assert score("Relay", episodes=64).ties == 64


def test_a_bad_limit_is_refused(monkeypatch):
    monkeypatch.setenv(watchdog.LIMIT_VARIABLE, "soon")
    with pytest.raises(InputError, match="CALL_LIMIT must be a number"):
        score("Locks")


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [
        ("deadlock", -signal.SIGKILL, f"own_games.py, line {line_of('mutex_lock')}: one call"),
        ("crash", -signal.SIGSEGV, f'own_games.py", line {line_of("place of the crash")} in step'),
    ],
)
def test_native_code_that_hangs_or_crashes_leaves_its_place(fault, status, words):
    command = [sys.executable, "-c", PLAY.format(fault)]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert (ended.returncode, words in ended.stderr) == (status, True), ended.stderr
    assert "Error: The game tests.own_games:Faulty" in ended.stderr


def test_time_spent_suspended_does_not_count():
    environment = os.environ | {watchdog.LIMIT_VARIABLE: "0.75"}
    with subprocess.Popen([sys.executable, "-c", SUSPENDED], cwd=ROOT, env=environment) as process:
        os.waitpid(process.pid, os.WUNTRACED)
        time.sleep(2)
        process.send_signal(signal.SIGCONT)
    assert process.returncode == 0
