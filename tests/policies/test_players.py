import json

import numpy as np
import pytest
from scipy import stats

from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError
from rllib_aprl.games import find_game
from rllib_aprl.policies.loading import load_player
from rllib_aprl.policies.network_player import NetworkPlayer
from tests.support import export_random

GAME = find_game("KickAndDefend")
KEEPER = GAME.seat("keeper")
DICE = Dice.from_seed(0).fork(np.arange(500))
OBSERVATIONS = DICE.fork("observations").normal(384)


def act(player, dice=DICE):
    return player.act(OBSERVATIONS, player.blank_memory(500), dice)


def test_zero_and_random():
    assert not act(load_player("Zero", GAME, KEEPER)).actions.any()
    actions = act(load_player("random", GAME, KEEPER)).actions
    assert stats.kstest(actions.ravel(), "uniform", (-0.4, 0.8)).pvalue > 0.01


@pytest.mark.parametrize("lstm", [None, 4])
def test_an_exported_policy_plays_as_the_network_did(tmp_path, lstm):
    original = NetworkPlayer(export_random(tmp_path / "p", GAME.name, "keeper", lstm=lstm))
    for path in (tmp_path / "p", tmp_path / "p" / "weights.safetensors"):
        loaded = load_player(str(path), GAME, KEEPER)
        np.testing.assert_allclose(act(loaded).actions, act(original).actions, atol=1e-6)
        assert loaded.fingerprint() == original.fingerprint()


def test_sampled_actions_follow_the_networks_gaussian(tmp_path):
    network = export_random(tmp_path / "p", GAME.name, "keeper")
    network.log_std.data[:] = -1.0
    noise = act(NetworkPlayer(network)).actions - act(NetworkPlayer(network), None).actions
    assert stats.kstest(noise.ravel(), "norm", (0, np.exp(-1))).pvalue > 0.01


def test_a_policy_plays_either_sumo_seat_and_variant(tmp_path):
    original = NetworkPlayer(export_random(tmp_path / "p", "SumoAntsAutoContact", "right"))
    game = find_game("SumoAnts")
    loaded = load_player(str(tmp_path / "p"), game, game.seat("left"))
    assert loaded.fingerprint() == original.fingerprint()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seat": "kicker"}, "plays the kicker"),
        ({"family": "SumoAnts", "game": "SumoAnts"}, "policy for SumoAnts"),
        ({"format_version": 2}, "Upgrade"),
        ({"steps": "many"}, r"damaged \(steps"),
        ({"weights_sha256": "0"}, "weights.safetensors is damaged"),
        ({"architecture": {"hidden": [100_000] * 8}}, "does not hold the network"),
        ({"architecture": {"inputs": [384]}}, "beyond the observation"),
        ({"architecture": {"action_size": 3}}, "observations and actions"),
    ],
)
def test_a_policy_that_does_not_fit_is_refused(tmp_path, change, message):
    export_random(tmp_path / "p", GAME.name, "keeper")
    path = tmp_path / "p" / "policy.json"
    old = json.loads(path.read_text())
    architecture = old["architecture"] | change.get("architecture", {})
    path.write_text(json.dumps(old | change | {"architecture": architecture}))
    with pytest.raises(InputError, match=message):
        load_player(str(tmp_path / "p"), GAME, KEEPER)
