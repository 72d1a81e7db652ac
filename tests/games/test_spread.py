"""A user's games give the same episodes in several processes as in one."""

import gc
import os
import subprocess
import sys
import threading

import numpy as np
import psutil
import pytest

from rllib_aprl.dice import Dice
from rllib_aprl.errors import RunError
from rllib_aprl.games import Seating, find_game
from rllib_aprl.games.own import spread
from rllib_aprl.policies.loading import load_player
from rllib_aprl.rollout import Entrant, Match
from tests.processes import alive, wait_until
from tests.support import ROOT

pytestmark = pytest.mark.slow

OWN = "tests.own_games"


@pytest.fixture(autouse=True)
def worth_it_at_once(monkeypatch):
    gc.collect()  # an earlier test's error may hold its batch, and so its workers
    monkeypatch.setattr(spread, "_SECONDS_BEFORE", 0)
    monkeypatch.setattr(spread, "_SECONDS_FOR_EACH", 1e-9)


def match_of(name, cores):
    game = find_game(name)
    entrants = {seat.name: Entrant(load_player("random", game, seat)) for seat in game.seats}
    return Match(Seating.of(game, None).make_batch(7, "fast", cores), entrants, Dice.from_seed(0))


def workers():
    children = psutil.Process().children()
    return [each for each in children if each.is_running() and "own.worker" in str(each.cmdline())]


def compare(shared, alone):
    ours, expected = shared.play_turn(), alone.play_turn()
    assert ours.finished == expected.finished
    for field in ("observations", "legal", "acted"):
        np.testing.assert_equal(getattr(ours, field), getattr(expected, field))
    np.testing.assert_equal(ours.last_seen, expected.last_seen)
    np.testing.assert_equal(ours.step.terms, expected.step.terms)


@pytest.mark.parametrize(
    ("name", "cores"),
    [(f"{OWN}:Locks", 3), (f"{OWN}:SinBin", 2), ("pettingzoo.classic.tictactoe_v3:env", 2)],
)
def test_workers_take_over_games_and_change_nothing(name, cores):
    shared, alone = match_of(name, cores).spread(), match_of(name, 1)
    batch = shared.batch.unwrapped
    wait_until(lambda: compare(shared, alone) or batch.processes == cores)
    batch.adapters = {slot: batch.adapters[slot] for slot in range(0, 7, cores)}
    for _ in range(40):
        compare(shared, alone)
    assert list(batch.adapters) == list(range(0, 7, cores))

    started = workers()
    assert len(started) == cores - 1
    shared = batch = None
    gc.collect()
    assert not any(each.is_running() for each in started)


@pytest.mark.parametrize("elsewhere", ["differs", "fails", "cannot be made"])
def test_a_game_that_needs_its_own_process_stays_there(elsewhere):
    name = f"{OWN}:Homesick(home={os.getpid()}, elsewhere={elsewhere!r})"
    shared, alone = match_of(name, 2).spread(), match_of(name, 1)
    compare(shared, alone)
    assert len(workers()) == 1
    wait_until(lambda: compare(shared, alone) or not workers())
    for _ in range(10):
        compare(shared, alone)
    assert shared.batch.unwrapped.processes == 1


@pytest.mark.parametrize(
    ("elsewhere", "message"),
    [("fails", r"In step \d of an episode.*far from home"), ("exits", "was ended with status 1")],
)
def test_a_worker_s_failure_is_the_game_s(elsewhere, message, tmp_path):
    signal = tmp_path / "now"
    name = f"{OWN}:Homesick(home={os.getpid()}, elsewhere={elsewhere!r}, signal={str(signal)!r})"
    match = match_of(name, 2).spread()
    wait_until(lambda: match.play_turn() and match.batch.unwrapped.processes == 2)
    signal.touch()
    with pytest.raises(RunError, match=message):
        match.play_turn()


def test_no_worker_is_started_unless_it_is_allowed_and_pays(monkeypatch):
    unasked, cheap = match_of(f"{OWN}:Locks", 2), match_of(f"{OWN}:Locks", 2).spread()
    unasked.play_turn()
    monkeypatch.setattr(spread, "_SECONDS_FOR_EACH", threading.TIMEOUT_MAX)
    cheap.play_turn()
    assert not workers()


def test_a_worker_that_hangs_ends_with_the_command():
    script = """
import functools, os, time
from rllib_aprl.games.own.worker import GameProcess
worker = GameProcess(functools.partial(time.sleep, 600))
while worker._recipe:
    worker.is_ready()
print(worker._process.pid, flush=True)
os._exit(0)
"""
    shown = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT)
    orphan = psutil.Process(int(shown))
    wait_until(lambda: not alive(orphan), seconds=30)
