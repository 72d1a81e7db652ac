import json
from pathlib import Path
from typing import get_args

import numpy as np
import onnx
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError
from rllib_aprl.games import find_game
from rllib_aprl.policies.composite import NoiseBall
from rllib_aprl.policies.encoders import EncoderSpec
from rllib_aprl.policies.exported import export_policy
from rllib_aprl.policies.loading import load_player
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.policies.networks import Activation, ActorCritic, Head, NetworkSpec
from rllib_aprl.policies.onnx_export import onnx_model
from tests.foreign import LOPSIDED, SEEN, Noise, masked_space, sampled_actions, shake, some_legal
from tests.support import export_random, recordings


def network_player(seat, appended=0, **options):
    sizes = {"observation_size": seat.observation_size + appended, "action_size": seat.action_size}
    usual = {"hidden": (8, 6), "observation_clip": 2, "choices": seat.choices}
    network = ActorCritic(NetworkSpec(**sizes, **usual | options))
    shake(network)
    network.observation_filter.mean.normal_()
    network.observation_filter.std.uniform_(0.5, 2)
    return NetworkPlayer(network)


def assert_acts_alike(content, player, seat, steps):
    """Under onnxruntime alone, with each carrying its own memory through `steps`."""
    onnx.checker.check_model(content, full_check=True)
    session = onnxruntime.InferenceSession(content)
    memory = carried = player.blank_memory(len(steps[0]))
    for seen in np.float32(steps):
        decision = player.act(seen, memory, None)
        memory, expected = decision.memory, decision.actions.clip(*seat.action_bounds)
        if player.memory_size:
            feed = {"observation": seen, "memory": carried}
            actions, carried = session.run(["action", "next_memory"], feed)
        else:
            (actions,) = session.run(["action"], {"observation": seen})
        np.testing.assert_allclose(actions.reshape(expected.shape), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("actions", "options"),
    [
        (LOPSIDED, {}),
        (LOPSIDED, {"lstm": 4, "activation": "relu", "inputs": (4, 0, 2)}),
        (LOPSIDED, {"hidden": (), "observation_clip": None}),
        (LOPSIDED, {"squashed_into": ((-1, 3), (0, 0.5))}),
        (Discrete(4), {"lstm": 3}),
        (MultiDiscrete([3, 2]), {"shared": True}),
        (Discrete(4), {"head": Head(greedy=True), "frames": 3, "lstm": 2, "unclipped": [(1, 3)]}),
        (LOPSIDED, {"lstm": 3, "lstm_layers": 2, "head_hidden": (4,), "head_activation": "gelu"}),
        (LOPSIDED, {"head": Head(gives_log_std=True, log_std_range=((-1, -2), (0, -1)))}),
        (
            LOPSIDED,
            {"head": Head(greedy=True, mean_clip=0.3), "squashed_into": ((-1, 3), (0, 0.5))},
        ),
        *((LOPSIDED, {"activation": name}) for name in get_args(Activation)[2:]),
    ],
)
def test_an_export_acts_as_its_source_and_samples_alike_when_loaded(tmp_path, actions, options):
    env = Noise(actions=actions)
    player = network_player(env.seat, **options)
    content = onnx_model(player, "", env.game, env.seat).SerializeToString()
    steps = np.random.default_rng(0).normal(0, 3, (10, 20, 5))
    assert_acts_alike(content, player, env.seat, steps)
    (tmp_path / "p.onnx").write_bytes(content)
    dice = Dice.from_seed(0).fork(np.arange(20))
    ours, loaded = (
        each.act(steps[0], each.blank_memory(20), dice).actions
        for each in (player, env.load(tmp_path))
    )
    np.testing.assert_allclose(loaded, ours, atol=1e-5)


def test_a_convolutional_policy_is_exported_with_the_statistics_of_its_other_entries():
    env = Noise(Dict(a=SEEN, b=Box(0, 255, (33, 20, 3), np.uint8), c=Discrete(3)))
    player = network_player(env.seat, encoder=EncoderSpec.default(env.seat), lstm=3)
    content = onnx_model(player, "", env.game, env.seat).SerializeToString()
    steps = [env.rows([env.look() for _ in range(4)]) for _ in range(3)]
    assert_acts_alike(content, player, env.seat, steps)


@pytest.mark.parametrize("source", ["network", "constant:1,1"])
@pytest.mark.parametrize("shown", [True, False], ids=["in the observation", "in the info"])
def test_an_export_keeps_to_legal_moves_by_itself(tmp_path, source, shown):
    env = Noise(masked_space(SEEN, 5) if shown else SEEN, MultiDiscrete([3, 2]), True)
    player = network_player(env.seat) if source == "network" else env.load(source)
    onnx.save(onnx_model(player, "", env.game, env.seat), path := tmp_path / "p.onnx")
    legal, rows = np.hstack([some_legal(20, 3), some_legal(20, 2)]), env.rows([env.look()] * 20)
    feed = {"observation": rows} if shown else {"observation": rows, "legal": np.float32(legal)}
    rows[:, :5] = legal if shown else rows[:, :5]
    action, *others = onnxruntime.InferenceSession(path).run(None, feed)
    np.testing.assert_array_equal(action, env.mean_actions(player, rows, legal))
    assert np.take_along_axis(legal, action + np.array([0, 3]), axis=1).all()
    if source == "network":
        np.testing.assert_array_equal(np.exp(others[0]) > 0, legal)
    ours, loaded = (sampled_actions(each, rows, legal) for each in (player, env.load(path)))
    np.testing.assert_array_equal(loaded, ours)


@pytest.mark.parametrize("base", ["constant:0.3", "network", "onnx"])
def test_a_noise_ball_is_exported_whole(tmp_path, base):
    env = Noise()
    inner = network_player(env.seat, lstm=3) if base in ("network", "onnx") else env.load(base)
    if base == "onnx":
        onnx.save(onnx_model(inner, "", env.game, env.seat), tmp_path / "base.onnx")
        inner = env.load(tmp_path / "base.onnx")
    ball = NoiseBall(inner, base, network_player(env.seat, appended=2, lstm=4), 0.2, env.seat)
    export_policy(tmp_path / "ball", ball, env.game, env.seat, 0)
    loaded = env.load(tmp_path / "ball")
    assert loaded.fingerprint() == ball.fingerprint()
    if base == "onnx":
        with pytest.raises(InputError, match="cannot be written as ONNX"):
            onnx_model(loaded, "", env.game, env.seat)
        return
    content = onnx_model(loaded, "", env.game, env.seat).SerializeToString()
    assert_acts_alike(content, ball, env.seat, np.random.default_rng(0).normal(size=(10, 20, 5)))


def test_a_zoo_lstm_is_exported(command, zoo, reference_data):
    assert command("export", "zoo:1", "--game", "SumoAnts")[0] == 0
    game = find_game("SumoAnts")
    steps = recordings(reference_data)[0]["obs"][:100, None]
    player = load_player("zoo:1", game, game.seats[0])
    assert_acts_alike(onnx.load("zoo_1.onnx").SerializeToString(), player, game.seats[0], steps)


def test_the_command_finds_a_policys_game_and_seat_and_the_file_remembers_them(command):
    export_random(Path("mine"), "KickAndDefend", "keeper", lstm=4)
    status, printed, _ = command("export", "mine", "--json")
    described = json.loads(printed)
    assert (status, described["file"], described["seat"]) == (0, "mine.onnx", "keeper")
    assert described["inputs"] == {"observation": ["games", 384], "memory": ["games", 8]}
    assert command("export", "mine")[0] == 2
    assert command("export", "mine", "--force")[0] == 0
    game = find_game("KickAndDefend")
    with pytest.raises(InputError, match="plays 'keeper' in KickAndDefend, not 'kicker'"):
        load_player("mine.onnx", game, game.seat("kicker"))
    newer = onnx.load("mine.onnx")
    onnx.helper.set_model_props(newer, {"rllib_aprl": '{"format_version": 2}'})
    onnx.save(newer, "mine.onnx")
    with pytest.raises(InputError, match="format version 2"):
        load_player("mine.onnx", game, game.seat("keeper"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bundled"], "--game"),
        (["absent"], "does not exist"),
        (["random", "--game", "Sumo"], "cannot be written"),
        (["zero", "--game", "Sumo", "--out", "zero.txt"], "ends in .onnx"),
    ],
)
def test_bad_input_writes_nothing(command, tmp_path, arguments, message):
    status, _, said = command("export", *arguments)
    assert (status, message in said) == (2, True)
    assert not list((tmp_path / "cwd").iterdir())
