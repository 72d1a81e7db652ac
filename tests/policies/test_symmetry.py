"""The ant's view, held against the simulator: a turned or mirrored game must go the same way."""

import numpy as np
import onnxruntime
import pytest
import torch
from scipy.spatial.transform import Rotation

from rllib_aprl.games import find_game
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.policies.networks import ActorCritic, NetworkSpec
from rllib_aprl.policies.onnx_export import onnx_model
from rllib_aprl.training.modules import seeded

GAME, GAMES = find_game("SumoAnts"), 24
SIZES = {"observation_size": 137, "action_size": 8, "observation_clip": None, "hidden": (16,)}
# Of a leg's hip and ankle, by which the legs are all alike.
SIGNS = np.array([[1, 1], [1, -1], [1, -1], [1, 1]])


def new_player(symmetric):
    with seeded(0):
        network = ActorCritic(NetworkSpec(**SIZES, symmetric=symmetric))
    network.observation_filter.std.fill_(5)
    return NetworkPlayer(network.requires_grad_(False))


def in_mid_air():
    """The ants face every way, and are too far apart to touch."""
    games, random = GAME.make_batch(GAMES, "reference"), np.random.default_rng(0)
    games.reset(np.arange(GAMES), np.arange(GAMES, dtype=np.uint64))
    for x, ant in zip((-1.3, 1.3), games.athletes.values(), strict=True):
        turn = Rotation.from_euler("zx", random.uniform(-1, 1, (GAMES, 2)) * [np.pi, 0.3])
        ant.x[:], ant.qpos[:, 3:7] = x, turn.as_quat(scalar_first=True)
        ant.qpos[:, 7:] += (SIGNS * [0, 0.8]).ravel()
        ant.qvel[:] *= 5
    return games


def turn_the_arena(games):
    turn = Rotation.from_euler("z", 1.0)
    for ant in games.athletes.values():
        facing = turn * Rotation.from_quat(ant.qpos[:, 3:7], scalar_first=True)
        ant.qpos[:, 3:7] = facing.as_quat(scalar_first=True)
        ant.qpos[:, :3], ant.qvel[:, :3] = turn.apply(ant.qpos[:, :3]), turn.apply(ant.qvel[:, :3])


def rename_the_legs(games):
    ant, quarter = games.athletes["right"], Rotation.from_euler("z", np.pi / 2)
    facing = Rotation.from_quat(ant.qpos[:, 3:7], scalar_first=True) * quarter
    ant.qpos[:, 3:7] = facing.as_quat(scalar_first=True)
    ant.qvel[:, 3:6] = quarter.inv().apply(ant.qvel[:, 3:6])
    for joints in (ant.qpos[:, 7:], ant.qvel[:, 6:]):
        joints[:] = (np.roll(joints.reshape(-1, 4, 2) * SIGNS, -1, 1) * SIGNS).reshape(-1, 8)


def mirror(games):
    for ant in games.athletes.values():
        ant.qpos[:, [1, 4, 6]] *= -1
        ant.qvel[:, [1, 3, 5]] *= -1
        for joints in (ant.qpos[:, 7:], ant.qvel[:, 6:]):
            legs = (joints.reshape(-1, 4, 2) * SIGNS)[:, ::-1] * [-1, 1]
            joints[:] = (legs * SIGNS).reshape(-1, 8)


def outcome(player, change=None):
    """After a few steps, what none of the changes should alter."""
    games = in_mid_air()
    if change:
        change(games)
    games.simulations.forward(np.arange(GAMES))
    for _ in range(6):
        actions = player.act(games.observe("right"), player.blank_memory(GAMES), None).actions
        games.step({"left": 0 * actions, "right": actions})
    ant = games.athletes["right"]
    return np.c_[ant.height, ant.distance_from_centre(), ant.tilt(), abs(ant.qvel[:, 6:]).sum(1)]


@pytest.mark.parametrize("change", [turn_the_arena, rename_the_legs, mirror])
def test_the_same_position_is_played_alike_however_it_is_described(change):
    symmetric, plain = new_player(True), new_player(False)
    np.testing.assert_allclose(outcome(symmetric, change), outcome(symmetric), atol=1e-3)
    assert abs(outcome(plain, change) - outcome(plain)).max() > 0.1


def test_its_onnx_file_takes_the_same_actions():
    player, games = new_player(True), in_mid_air()
    games.simulations.forward(np.arange(GAMES))
    seen, model = games.observe("right"), onnx_model(player, "ant", GAME, GAME.seat("right"))
    session = onnxruntime.InferenceSession(model.SerializeToString())
    expected = player.act(seen, player.blank_memory(GAMES), None).actions
    np.testing.assert_allclose(session.run(["mean"], {"observation": seen})[0], expected, atol=1e-5)


def test_a_network_that_has_played_can_still_learn():
    player = new_player(True)
    seen = in_mid_air().observe("right")
    player.act(seen, player.blank_memory(GAMES), None)
    player.network.requires_grad_(True).distribution(torch.from_numpy(seen))[0].sum().backward()
    assert player.network.policy.layers[0].weight.grad.abs().sum(dim=0).min() > 0


def test_no_other_body_is_taken_for_an_ant():
    with pytest.raises(ValueError, match="only a Sumo ant's"):
        NetworkSpec(**SIZES | {"observation_size": 122}, symmetric=True)
