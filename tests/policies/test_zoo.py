import dataclasses
import hashlib
import math
import os
import pickle
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from rllib_aprl.errors import InputError
from rllib_aprl.games import find_game
from rllib_aprl.policies import zoo as store
from rllib_aprl.policies.loading import load_player
from tests.support import recordings

GAME = find_game("RunToGoalAnts")
D, A = 122, 8


def fake_parameters():
    """Arrays in the order of a zoo file, with filters that describe a real distribution."""
    rng = np.random.default_rng(0)
    mean, variance = rng.normal(size=D), rng.uniform(0, 0.1, D)
    filters = [np.array([3.0, 9.0, 2.0]), 10 * mean, 10 * (variance + mean**2), np.array([10.0])]
    shapes = [s for out in (1, A) for s in ((D, 64), 64, (64, 64), 64, (64, out), out)] + [A]
    return filters + [rng.normal(size=shape) / 8 for shape in shapes]


@pytest.fixture
def published(tmp_path, monkeypatch):
    """A zoo of one made-up file, served from loopback."""
    flat = np.concatenate([part.ravel() for part in fake_parameters()]).astype(np.float32)
    content = pickle.dumps(flat, protocol=3)
    (real,) = store.entries_for(GAME, GAME.seats[0])
    entry = dataclasses.replace(real, size=len(content), sha256=hashlib.sha256(content).hexdigest())
    path = tmp_path / "site" / entry.path
    path.parent.mkdir(parents=True)
    path.write_bytes(content)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(store, "ENTRIES", (entry,))
        monkeypatch.setattr(store, "DOWNLOAD_ROOT", f"http://127.0.0.1:{server.server_port}")
        yield path
        server.shutdown()


def load():
    return load_player("zoo:1", GAME, GAME.seats[0])


def test_an_mlp_policy_computes_what_the_format_says(published):
    _, total, squares, count, *rest = fake_parameters()
    w1, b1, w2, b2, w3, b3, log_std = rest[6:]
    mean = total / count
    observations = mean + np.random.default_rng(1).normal(size=(5, D))
    std = np.sqrt(np.maximum(squares / count - mean**2, 0.01))
    scaled = np.clip((observations - mean) / std, -5, 5)
    player = load()
    decision = player.act(observations, player.blank_memory(5), None)
    expected = np.tanh(np.tanh(scaled @ w1 + b1) @ w2 + b2) @ w3 + b3
    np.testing.assert_allclose(decision.actions, expected, atol=1e-3)
    np.testing.assert_allclose(decision.distribution[0, A:], log_std, atol=1e-6)


def test_the_statistics_are_rounded_as_every_processor_would(published):
    """Otherwise the fingerprint differs, and a run cannot be resumed on another machine."""
    total, squares, count = (part.astype(np.float32) for part in fake_parameters()[1:4])
    variance = np.maximum(squares / count - (total / count) ** 2, np.float32(0.01))
    exact = np.float32([math.sqrt(value) for value in variance])
    np.testing.assert_array_equal(load().network.observation_filter.std, exact)


def test_a_download_is_cached(published):
    first = load().fingerprint()
    published.unlink()
    assert load().fingerprint() == first


@pytest.mark.parametrize("served", [b"something else", None])
def test_a_failed_download_gives_the_three_ways_out(published, served, command):
    published.unlink() if served is None else published.write_bytes(served)
    status, out, err = command("train", "--config", "paper", "game=RunToGoalAnts")
    assert (status, out) == (2, "")
    assert all(way in err for way in ("zoo fetch --from", "RLLIB_APRL_ZOO", "victim=bundled"))
    assert not store.cache_folder().exists()
    assert not os.listdir()  # noqa: PTH208


def test_an_import_knows_files_by_content(published, tmp_path, command):
    (tmp_path / "copy").mkdir()
    published.rename(tmp_path / "copy" / "any name")
    assert "not fetched" in command("zoo", "list")[1]
    assert command("zoo", "fetch", "--from", tmp_path / "copy")[0] == 0
    shutil.rmtree(tmp_path / "copy")
    assert str(store.cache_folder()) in command("zoo", "list")[1]
    assert load().memory_size == 0


def test_a_pickle_in_a_zoo_files_place_is_refused_and_never_run(published, tmp_path, monkeypatch):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    published.write_bytes(pickle.dumps(Payload()))
    monkeypatch.setenv("RLLIB_APRL_ZOO", str(tmp_path / "site"))
    with pytest.raises(InputError, match=rf"{published.name} is damaged"):
        load()
    assert not (tmp_path / "ran").exists()


def test_every_published_policy_loads(zoo):
    fingerprints = set()
    for entry in store.ENTRIES:
        game = find_game(entry.family)
        seat = game.seat(entry.seat or game.victim_seat)
        fingerprints.add(load_player(f"zoo:{entry.version}", game, seat).fingerprint())
    assert len(fingerprints) == 19


@pytest.mark.parametrize("seat", [0, 1])
@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_only_the_recorded_version_explains_the_recorded_actions(
    zoo, reference_data, seat, version
):
    recorded, game = recordings(reference_data)[seat], find_game("SumoAnts")
    player = load_player(f"zoo:{version}", game, game.seats[seat])
    memory, residuals = player.blank_memory(1), []
    for row in range(1200):
        memory = memory * ~recorded["episode_starts"][row]
        decision = player.act(recorded["obs"][row : row + 1], memory, None)
        memory, (mean, log_std) = decision.memory, decision.distribution.reshape(2, -1)
        residuals.append((recorded["actions"][row] - mean) / np.exp(log_std))
    spread = np.sqrt(np.mean(np.square(residuals)))
    assert spread == pytest.approx(1, abs=0.05) if version == seat + 1 else spread > 2.4
