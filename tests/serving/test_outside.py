"""Training on the steps that outside simulators send."""

import csv
import os
import queue
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import rllib_aprl
from rllib_aprl.config import load_config
from rllib_aprl.config.outside import Outside
from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError, RunError
from rllib_aprl.games import find_game
from rllib_aprl.policies.base import RandomPlayer
from rllib_aprl.policies.loading import load_player
from rllib_aprl.rollout import Entrant, Match
from rllib_aprl.runs import RunFolder
from rllib_aprl.serving import outside_batch, simulators
from rllib_aprl.serving.lobby import Lobby
from rllib_aprl.training.rllib_config import build_algorithm
from rllib_aprl.training.setup.attack import Attack
from tests.serving.helpers import ask

GAME = find_game("outside:observations=2,actions=1")


def report(episode=0, reward=0.0, terminated=False, **more):
    one = {"episodes": episode, "rewards": reward, "terminated": terminated, **more}
    return {"observations": [[0, 0]]} | {name: [value] for name, value in one.items()}


@pytest.fixture
def no_farewell(monkeypatch):
    monkeypatch.setattr(simulators, "FAREWELL_SECONDS", 0)


@pytest.fixture
def announced(monkeypatch):
    """A queue of the addresses at which runs listen."""
    addresses = queue.SimpleQueue()

    def lobby(address):
        addresses.put(address)
        return Lobby(address)

    monkeypatch.setattr(simulators, "Lobby", lobby)
    return addresses


def test_a_process_that_knows_only_the_routes_trains_an_adversary(tmp_path, announced):
    game = find_game("outside:observations=3,choices=3")
    settings = f"game={game.name} outside.port=0 outside.patience=60 outside.expiry=1e3 "
    settings += "steps=3072 parallel_games=16 ppo.batch=384 ppo.epochs=4 ppo.learning_rate=1e-2 "
    settings += "ppo.gamma=0.5 resources.cores=1 scoring.episodes=30"
    statuses = []

    def simulate():
        address = announced.get()
        # Another simulator takes two of the slots, and is never heard of again.
        vanishing = {key: rows * 2 for key, rows in report().items()}
        statuses.append(ask(f"{address}/v1/step", vanishing | {"observations": [[1, 0, 0]] * 2})[0])
        script = Path(__file__).with_name("simulator.py")
        statuses.append(subprocess.run([sys.executable, "-I", script, address]).returncode)

    simulator = threading.Thread(target=simulate, daemon=True)
    simulator.start()
    result = rllib_aprl.train("outside", settings.split(), out=tmp_path / "run")
    simulator.join()

    assert statuses == [200, 0]
    assert result.score.opponent_mean_return > 8  # of 10; at random it is 0
    assert result.score.opponent_wins == 30
    rows = list(csv.DictReader((result.folder / "metrics.csv").read_text().splitlines()))
    assert float(rows[0]["sparse_return"]) < 2
    assert RunFolder(result.folder).checkpoints.newest_sound().steps == int(rows[-1]["steps"])
    player = load_player(str(result.folder), game, game.seats[0])
    beating = player.act(np.eye(3, dtype=np.float32), player.blank_memory(3), None).actions
    assert beating[:, 0].tolist() == [1, 2, 0]
    with pytest.raises(InputError, match="rllib_aprl serve"):
        rllib_aprl.score(result.folder)


def test_batches_hold_what_simulators_of_any_pace_were_told_and_did(no_farewell):
    """An observation is a game's number and its step, and an action is paid its own value."""
    settings = [f"game={GAME.name}", "parallel_games=8", "ppo.batch=64", "resources.cores=1"]
    settings += ["outside.port=0"]
    algorithm_steps, sent = 0, {}

    def simulate(address, numbers, pause):
        client = rllib_aprl.PolicyClient(address)
        steps, episodes, rewards = np.zeros((3, len(numbers)), int)
        seen = np.stack([numbers, steps], axis=1)
        while answer := client.step(seen, episodes, rewards, steps == 5):
            episodes, rewards = answer.episodes, answer.actions[:, 0]
            sent.update({tuple(s): r for s, r, e in zip(seen, rewards, episodes, strict=True) if e})
            numbers = numbers + 10 * (episodes == 0)
            steps = (steps + 1) * (episodes != 0)
            seen = np.stack([numbers, steps], axis=1)
            threading.Event().wait(pause)

    with ThreadPoolExecutor() as pool, simulators.hosting(GAME, Outside(port=0), 8) as address:
        algorithm = build_algorithm(Attack.prepare(load_config("outside", settings)))
        paces = ([1, 2, 3], 0.002), ([4], 0.003), ([5, 6], 0.01)
        running = [pool.submit(simulate, address, np.array(n), pause) for n, pause in paces]
        batches = []
        for _ in range(3):
            batches.append(algorithm.sample())
            algorithm.learn_from(batches[-1])
            algorithm.steps = algorithm_steps = algorithm_steps + batches[-1].game_steps
        algorithm.stop()
    assert [simulator.result() for simulator in running] == [None] * 3

    for batch in batches:
        seen, ended, cut = batch.observations[:-1, 0], batch.ended[:, 0], batch.truncated[:, 0]
        following = batch.observations[1:, 0].copy()
        following[cut] = batch.last_seen
        actions = batch.actions[:, 0, 0].clip(-1, 1)
        assert 64 <= batch.game_steps == len(seen) < 64 + 8
        assert actions.tolist() == [sent[tuple(row)] for row in seen.astype(int)]
        assert np.array_equal(batch.terms["reward"][:, 0], actions)
        assert np.array_equal(ended & ~cut, seen[:, 1] == 4)
        assert np.array_equal(following[cut | ~ended], (seen + np.array([0, 1]))[cut | ~ended])


def test_ctrl_c_saves_a_run_whose_simulator_has_gone(tmp_path, announced, monkeypatch):
    monkeypatch.setattr(outside_batch, "_STOP_SECONDS", 0)

    def simulate():
        url, episode = f"{announced.get()}/v1/step", 0
        for _ in range(1 + 8 + 2):
            (episode,) = ask(url, report(episode))[1]["episodes"]
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=simulate, daemon=True).start()
    settings = f"game={GAME.name} outside.port=0 parallel_games=1 ppo.batch=8 resources.cores=1"
    with pytest.raises(KeyboardInterrupt):
        rllib_aprl.train("outside", settings.split(), out=tmp_path / "run")
    assert RunFolder(tmp_path / "run").checkpoints.newest_sound().steps == 8


def test_a_silent_episode_gives_up_its_slot_and_counts_for_nothing(no_farewell):
    settings, finished = Outside(port=0, expiry=0.4, patience=30), []

    def simulate(url):
        (silent,) = ask(url, report())[1]["episodes"]
        waits = 0
        while not (episode := ask(url, report())[1]["episodes"][0]):
            waits += 1
        refusals = [ask(url, bad) for bad in (report(silent, 100), report(episode, float("nan")))]
        ask(url, report(episode, 1))
        return waits, refusals, ask(url, report(episode, 2, truncated=True, won=True))

    with ThreadPoolExecutor() as pool, simulators.hosting(GAME, settings, 1) as address:
        running = pool.submit(simulate, f"{address}/v1/step")
        entrants = {"player": Entrant(RandomPlayer(GAME.seats[0]))}
        match = Match(GAME.make_batch(1), entrants, Dice.from_seed(0), quota=1)
        while not match.over:
            turn = match.play_turn()
            finished += turn.finished
    waits, refusals, last = running.result()

    assert waits > 0
    assert [(status, problem["error"]) for status, problem in refusals] == [
        (404, "unknown_episodes"),
        (422, "invalid"),
    ]
    assert last[0] == 410
    (episode,) = finished
    assert (episode.length, episode.sparse_returns, episode.winner) == (2, {"player": 3}, "player")
    assert turn.step.truncated["player"].all()


def test_with_no_simulator_the_wait_ends():
    with (
        pytest.raises(RunError, match=r"No simulator has sent a step to http://127\.0\.0\.1"),
        simulators.hosting(GAME, Outside(port=0, patience=0.1), 1),
    ):
        GAME.make_batch(1).step({"player": np.zeros((1, 1))})


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("game=outside", "outside:observations=4,actions=2"),
        ("game=outside:observations=0,choices=2", "must give the simulator's sizes"),
        ("game=outside:observations=4,choices=999999999", "too large"),
        ("network.lstm=8", "network.lstm does not combine with an outside simulator"),
        ("resources.runners=1", "resources.runners does not combine"),
        ("victim=zero", "victim=null"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(override, words, command):
    status, _, message = command("train", "--config", "outside", "outside.port=0", override)
    assert (status, words in message, list(Path().iterdir())) == (2, True, []), message


def test_a_name_is_read_in_any_case_and_spacing():
    game = find_game(" Outside: Observations=7, choices=3X5")
    assert game.name == "outside:observations=7,choices=3x5"
    assert (game.seats[0].observation_size, game.seats[0].choices) == (7, (3, 5))
