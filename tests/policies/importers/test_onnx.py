import copy
import pickle

import numpy as np
import onnx
import pytest
import torch
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from onnx import TensorProto, helper
from torch import nn

from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError, RunError
from rllib_aprl.policies.exported import export_policy, needs_copy
from rllib_aprl.policies.loading import stored_label
from tests.foreign import Noise, onnx_of, torch_to_onnx

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::UserWarning", "ignore::torch.jit.TracerWarning"
)

WIDE = Box(-50, 50, (2,))


def mlp(outputs=2):
    torch.manual_seed(0)
    return nn.Sequential(nn.Flatten(), nn.Linear(5, 8), nn.Softsign(), nn.Linear(8, outputs))


class Computing(nn.Module):
    def __init__(self, function, inner):
        super().__init__()
        self.function, self.inner = function, inner

    def forward(self, seen):
        return self.function(self.inner, seen)


def looks(env, count=30):
    return env.rows([env.look() for _ in range(count)])


@pytest.mark.parametrize(
    ("module", "example", "batched"),
    [
        (mlp(), torch.zeros(1, 5), True),
        (mlp(), torch.zeros(1, 5), False),
        (mlp().double(), torch.zeros(1, 5).double(), True),
        (Computing(lambda f, x: f(x[None])[0], mlp()), torch.zeros(5), False),
        (Computing(lambda f, x: f(x.reshape(1, 5)), mlp()), torch.zeros(1, 5), True),
        (Computing(lambda f, x: f(x - x.mean()), mlp()), torch.zeros(1, 5), True),
        (Computing(lambda f, x: (f(x), x.sum(1)), mlp()), torch.zeros(1, 5), True),
    ],
    ids=["batch", "one", "double", "no axis", "false batch", "games mixed", "more outputs"],
)
def test_a_file_acts_as_its_source_does_for_each_game(tmp_path, module, example, batched):
    env = Noise(actions=WIDE)
    torch_to_onnx(tmp_path / "p.ONNX", module, {"input": example}, ["out"], batched)
    seen = looks(env)
    answers = [module(torch.tensor(row).to(example).reshape(example.shape)) for row in seen]
    theirs = np.stack([(a[0] if isinstance(a, tuple) else a).detach().ravel() for a in answers])
    np.testing.assert_allclose(env.mean_actions(env.load(tmp_path), seen), theirs, atol=1e-5)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.lstm, self.head = nn.LSTM(5, 3, num_layers=2), nn.Linear(3, 2)

    def forward(self, seen, h, c):
        features, (h, c) = self.lstm(seen[None], (h, c))
        return c, self.head(features[0]), h


def test_states_are_matched_by_name_and_carried_from_step_to_step(tmp_path):
    env, module = Noise(actions=WIDE), Recurrent()
    inputs = {"obs": torch.zeros(1, 5), "h_in": torch.zeros(2, 1, 3), "c_in": torch.zeros(2, 1, 3)}
    torch_to_onnx(tmp_path / "p.onnx", module, inputs, ["c_out", "move", "h_out"], True)
    player = env.load(tmp_path)
    memory, h, c = player.blank_memory(4), torch.zeros(2, 4, 3), torch.zeros(2, 4, 3)
    for _ in range(10):
        seen = looks(env, 4)
        c, theirs, h = module(torch.tensor(seen), h, c)
        decision = player.act(seen, memory, None)
        memory = decision.memory
        np.testing.assert_allclose(decision.actions, theirs.detach(), atol=1e-5)


@pytest.mark.parametrize(("output", "sampled"), [("logits", True), ("q", False)])
def test_logits_are_sampled_and_other_scores_are_not(tmp_path, output, sampled):
    env, module = Noise(actions=MultiDiscrete([3, 2])), mlp(5)
    torch_to_onnx(tmp_path / "p.onnx", module, {"x": torch.zeros(1, 5)}, [output], True)
    player, seen = env.load(tmp_path), np.tile(env.look(), (10_000, 1))
    dice = Dice.from_seed(0).fork(np.arange(len(seen)))
    first = player.act(seen, player.blank_memory(len(seen)), dice).actions[:, 0]
    chances = module(torch.tensor(seen[:1]))[0, :3].softmax(0).detach().numpy()
    expected = chances if sampled else chances == chances.max()
    np.testing.assert_allclose(np.bincount(first.astype(int), None, 3) / 1e4, expected, atol=0.02)


def test_weights_in_a_second_file_are_taken_in_and_travel_with_the_player(tmp_path):
    env, path = Noise(actions=WIDE), tmp_path / "theirs" / "p.onnx"
    path.parent.mkdir()
    torch_to_onnx(path, mlp(), {"x": torch.zeros(1, 5)}, ["y"], True)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="w", size_threshold=0)
    player, seen = env.load(path), looks(env)
    (path.parent / "w").unlink()
    with pytest.raises(InputError, match="w is missing"):
        env.load(path)
    assert needs_copy(player, str(path))
    export_policy(tmp_path / "copy", player, env.game, env.seat, None, "Mine")
    assert stored_label(str(tmp_path / "copy")) == "Mine"
    sent = pickle.loads(pickle.dumps(player))
    for twin in (sent, copy.deepcopy(player), env.load(tmp_path / "copy")):
        assert twin.fingerprint() == player.fingerprint()
        expected = mlp()(torch.tensor(seen)).detach()
        np.testing.assert_allclose(env.mean_actions(twin, seen), expected, atol=1e-5)


def test_weights_are_not_read_from_another_folder(tmp_path):
    (tmp_path / "private").write_bytes(np.ones(5, np.float32).tobytes())
    weights = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[5], data_location="EXTERNAL")
    weights.external_data.add(key="location", value="../private")
    (tmp_path / "model").mkdir()
    path = tmp_path / "model" / "p.onnx"
    path.write_bytes(onnx_of([helper.make_node("Add", ["x", "w"], ["y"])], [weights]))
    with pytest.raises(InputError, match="outside its folder"):
        Noise(actions=Box(-1, 1, (5,))).load(path)


@pytest.mark.parametrize(
    ("node", "env", "message"),
    [
        (helper.make_node("Loop", ["x"], ["y"]), Noise(), "'Loop'"),
        (helper.make_node("PyOp", ["x"], ["y"], domain="theirs"), Noise(), "'PyOp'"),
        (helper.make_node("Relu", ["x"], ["y"]), Noise(Box(0, 1, (4,))), "takes 5 numbers"),
        (helper.make_node("Relu", ["x"], ["y"]), Noise(), r"shape \(3, 5\), not \(3, 2\)"),
        (helper.make_node("Relu", ["x"], ["y"]), Noise(actions=Discrete(4)), "shape"),
        (helper.make_node("Abs", ["x"], ["y"]), Noise(actions=MultiDiscrete([9] * 5)), "whole"),
    ],
)
def test_a_file_that_cannot_play_is_refused_before_any_game(tmp_path, node, env, message):
    (tmp_path / "p.onnx").write_bytes(onnx_of([node]))
    with pytest.raises(InputError, match=message):
        env.load(tmp_path)


def test_nan_in_play_ends_it_with_the_files_name(tmp_path):
    (tmp_path / "p.onnx").write_bytes(onnx_of([helper.make_node("Sqrt", ["x"], ["y"])]))
    env = Noise(Box(0, 1, (5,)), Box(0, 1, (5,)))
    with pytest.raises(RunError, match=r"p\.onnx failed in play: its actions hold NaN"):
        env.mean_actions(env.load(tmp_path), -np.ones((2, 5)))
