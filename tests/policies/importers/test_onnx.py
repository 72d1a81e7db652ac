import copy
import hashlib
import pickle

import numpy as np
import onnx
import pytest
import torch
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from onnx import TensorProto, helper
from torch import nn

from rllib_aprl.errors import InputError, RunError
from rllib_aprl.policies.exported import export_policy, needs_copy
from rllib_aprl.policies.loading import PlayerSpec
from rllib_aprl.policies.onnx_export import onnx_model
from tests.foreign import (
    LOPSIDED,
    SEEN,
    Computing,
    Noise,
    follow_advice,
    masked_space,
    onnx_of,
    sampled_actions,
    some_legal,
    torch_to_onnx,
)

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::UserWarning", "ignore::torch.jit.TracerWarning"
)

WIDE = Box(-50, 50, (2,))


def mlp(outputs=2):
    torch.manual_seed(0)
    return nn.Sequential(nn.Flatten(), nn.Linear(5, 8), nn.Softsign(), nn.Linear(8, outputs))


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


@pytest.mark.parametrize("outputs", [["c_out", "move", "h_out"], ["p", "q", "r"]])
def test_states_are_paired_by_name_or_by_the_graph_and_carried(tmp_path, outputs):
    env, module = Noise(actions=WIDE), Recurrent()
    inputs = {"obs": torch.zeros(1, 5), "h_in": torch.zeros(2, 1, 3), "c_in": torch.zeros(2, 1, 3)}
    torch_to_onnx(tmp_path / "p.onnx", module, inputs, outputs, True)
    player = env.load(tmp_path)
    memory, h, c = player.blank_memory(4), torch.zeros(2, 4, 3), torch.zeros(2, 4, 3)
    for _ in range(10):
        seen = looks(env, 4)
        c, theirs, h = module(torch.tensor(seen), h, c)
        decision = player.act(seen, memory, None)
        memory = decision.memory
        np.testing.assert_allclose(decision.actions, theirs.detach(), atol=1e-5)


def each_softmax(inner, seen):
    return torch.cat([part.softmax(1) for part in inner(seen).split([3, 2], 1)], 1)


@pytest.mark.parametrize(
    ("output", "last", "said", "sampled"),
    [
        ("logits", None, "", True),
        ("policy_logits", None, "", True),
        ("y", each_softmax, "", True),
        ("q", None, "", False),
        ("y", None, "holds: logits", True),
        ("logits", None, "holds: q_values", False),
    ],
)
def test_a_mixed_strategy_is_sampled_and_q_values_are_not(tmp_path, output, last, said, sampled):
    env, module = Noise(actions=MultiDiscrete([3, 2])), mlp(5)
    exported = Computing(last, module) if last else module
    torch_to_onnx(tmp_path / "p.onnx", exported, {"x": torch.zeros(1, 5)}, [output], True)
    (tmp_path / "p.onnx.yaml").write_text(said)
    seen = np.tile(env.look(), (10_000, 1))
    first = sampled_actions(env.load(tmp_path), seen)[:, 0]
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
    assert PlayerSpec.parse(tmp_path / "copy").stored_label() == "Mine"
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
        (helper.make_node("Relu", ["x"], ["y"]), Noise(), "5 numbers in 'y'.*2 continuous"),
        (helper.make_node("Relu", ["x"], ["y"]), Noise(actions=Discrete(4)), "among 4 options"),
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


def exported(path, function, outputs, inner=None, **inputs):
    inputs = {"x": torch.zeros(1, 5), **inputs}
    torch_to_onnx(path, Computing(function, inner or mlp()), inputs, outputs, True)
    return path


def test_the_policy_is_found_wherever_it_stands(tmp_path):
    env, seen = Noise(actions=WIDE), torch.randn(9, 5)
    path = exported(tmp_path / "p.onnx", lambda f, x: (x[:, :1], torch.ones(2), f(x)), [*"abc"])
    np.testing.assert_allclose(
        env.mean_actions(env.load(path), seen.numpy()), mlp()(seen).detach(), atol=1e-5
    )


def stretched(actions):
    return LOPSIDED.low + (actions + 1) / 2 * (LOPSIDED.high - LOPSIDED.low)


@pytest.mark.parametrize(
    ("actions", "function", "doubt", "expected"),
    [
        (WIDE, lambda f, x: (f(x), -f(x)), "which of its outputs", lambda y: y),
        (Discrete(2), lambda f, x: f(x), "or Q-values", lambda y: y.argmax(1)[:, None]),
        (Box(-50, 50, (1,)), lambda f, x: f(x), "log deviations", lambda y: y[:, :1]),
        (LOPSIDED, lambda f, x: f(x).tanh(), "-1 to 1", lambda y: stretched(np.tanh(y))),
        (Discrete(2, start=5), lambda f, x: f(x).argmax(1), "`start`", lambda y: y.argmax(1)),
    ],
)
def test_what_a_file_leaves_in_doubt_is_refused_with_a_way_out(
    tmp_path, actions, function, doubt, expected
):
    """The answer then travels with each copy of the player."""
    env, path = Noise(actions=actions), exported(tmp_path / "a b.onnx", function, ["y"])
    with pytest.raises(InputError, match=doubt) as refusal:
        env.load(path)
    follow_advice(refusal.value)
    player, seen = env.load(path), looks(env)
    export_policy(tmp_path / "copy", player, env.game, env.seat, None)
    onnx.save(onnx_model(player, "", env.game, env.seat), tmp_path / "export.onnx")
    theirs = expected(mlp()(torch.tensor(seen)).detach().numpy()).reshape(len(seen), -1)
    for twin in (player, env.load(tmp_path / "copy"), env.load(tmp_path / "export.onnx")):
        np.testing.assert_allclose(env.mean_actions(twin, seen), theirs, atol=1e-5)
        np.testing.assert_array_equal(sampled_actions(twin, seen), sampled_actions(player, seen))
    assert env.load(tmp_path / "copy").fingerprint() == player.fingerprint()


def test_a_graph_may_answer_in_the_games_own_numbers(tmp_path):
    env = Noise(actions=Discrete(2, start=5))
    path = exported(tmp_path / "p.onnx", lambda f, x: f(x).argmax(1) + 5, ["action"])
    (tmp_path / "p.onnx.yaml").write_text("add_start: false")
    seen = looks(env)
    theirs = mlp()(torch.tensor(seen)).argmax(1, keepdim=True)
    np.testing.assert_array_equal(env.mean_actions(env.load(path), seen), theirs)


def test_an_input_is_not_made_a_state_for_want_of_another_use(tmp_path):
    def masked(inner, seen, allowed):
        return inner(seen) * allowed, seen[:, :2]

    env, allowed = Noise(actions=WIDE), torch.ones(1, 2)
    path = exported(tmp_path / "p.onnx", masked, ["action", "extra"], allowed=allowed)
    with pytest.raises(InputError, match="what its input 'allowed' takes"):
        env.load(path)
    (tmp_path / "p.onnx.yaml").write_text("ones: allowed")
    seen = looks(env)
    theirs = mlp()(torch.tensor(seen)).detach()
    np.testing.assert_allclose(env.mean_actions(env.load(path), seen), theirs, atol=1e-5)


@pytest.mark.parametrize(
    ("observations", "example", "message"),
    [
        (Box(0, 1, (4, 5, 3)), (1, 5, 4, 3), "cannot be transposed here"),
        (Box(0, 1, (60,)), (8, 60), "exactly 8 games at a time"),
    ],
)
def test_an_input_that_cannot_be_fed_is_our_limit(tmp_path, observations, example, message):
    module = nn.Sequential(nn.Flatten(), nn.Linear(60, 2))
    torch_to_onnx(tmp_path / "p.onnx", module, {"x": torch.zeros(example)}, ["y"], False)
    with pytest.raises(InputError, match=message):
        Noise(observations).load(tmp_path)


@pytest.mark.parametrize(
    ("ours", "axes"), [((4, 5, 3), (0, 3, 1, 2)), ((3, 4, 5), (0, 2, 3, 1))], ids=["last", "first"]
)
def test_a_pictures_channels_are_moved_to_the_end_that_the_graph_takes(tmp_path, ours, axes):
    env, module = Noise(Box(0, 1, ours), WIDE), nn.Sequential(nn.Flatten(), nn.Linear(60, 2))
    seen = looks(env)
    pictures = torch.tensor(seen).reshape(-1, *ours).permute(axes)
    torch_to_onnx(tmp_path / "p.onnx", module, {"x": pictures[:1]}, ["y"], False)
    theirs = module(pictures).detach()
    np.testing.assert_allclose(env.mean_actions(env.load(tmp_path), seen), theirs, atol=1e-5)


def own_masking(inner, seen, allowed):
    """By arithmetic on the option's number, so that only the port can make it legal."""
    return (inner(seen) + 1e6 * (allowed - 1)).argmax(1) * 1.0 + 0 * seen[:, 0]


@pytest.mark.parametrize("observations", [SEEN, masked_space(SEEN)], ids=["whole", "no mask"])
@pytest.mark.parametrize(
    ("function", "output", "inputs", "sampled"),
    [
        (lambda f, x: f(x), "logits", {}, True),
        (lambda f, x: f(x).softmax(1), "probs", {}, True),
        (lambda f, x: f(x), "q", {}, False),
        (lambda f, x: f(x).argmax(1), "action", {}, False),
        (lambda f, x: f(x).softmax(1).multinomial(1), "action", {}, True),
        (own_masking, "action", {"action_mask": torch.ones(1, 4)}, False),
    ],
    ids=["logits", "probabilities", "q-values", "best", "drawn", "port"],
)
def test_a_graph_keeps_to_legal_moves(tmp_path, observations, function, output, inputs, sampled):
    env = Noise(observations, Discrete(4), has_legal_moves=True)
    player = env.load(exported(tmp_path / "p.onnx", function, [output], mlp(4), **inputs))
    seen, legal = np.tile(looks(env, 1), (3000, 1)), np.tile(some_legal(6, 4), (500, 1))
    scores = mlp(4)(torch.tensor(seen[:6, -5:])).detach().numpy()
    chances = np.exp(scores) * legal[:6] / (np.exp(scores) * legal[:6]).sum(1, keepdims=True)
    best = env.mean_actions(player, seen[:6], legal[:6])[:, 0]
    np.testing.assert_array_equal(best, chances.argmax(1))
    drawn = np.eye(4)[sampled_actions(player, seen, legal)[:, 0].astype(int)]
    assert not drawn[~legal].any()
    expected = chances if sampled else np.eye(4)[chances.argmax(1)]
    np.testing.assert_allclose(drawn.reshape(500, 6, 4).mean(0), expected, atol=0.07)


class Counting(Noise):
    """Its space allows far more than it ever shows."""

    def look(self):
        return np.float32([2, 0, 1, 1, 2])


def test_a_graph_that_looks_positions_up_is_judged_on_the_games_own(tmp_path):
    def looked_up(inner, seen):
        return inner((seen[:, 0] * 1000).long() - 2000)

    env, table = Counting(actions=WIDE), nn.Embedding(1, 2)
    path = exported(tmp_path / "p.onnx", looked_up, ["y"], table, x=torch.full((1, 5), 2.0))
    np.testing.assert_allclose(
        env.mean_actions(env.load(path), looks(env, 1)), table.weight.detach()
    )
    with pytest.raises(InputError, match="fails when it is run"):
        Noise(actions=WIDE).load(path)


@pytest.mark.parametrize(
    ("said", "message"),
    [
        ("rescal: true", "Did you mean 'rescale'"),
        ("holds: chances", "holds: Input should be"),
        ("output: z", "names the output 'z', but the graph has 'y'"),
        ("logits", "key: value"),
    ],
)
def test_a_mistake_in_the_sidecar_is_named(tmp_path, said, message):
    path = exported(tmp_path / "p.onnx", lambda f, x: f(x), ["y"])
    (tmp_path / "p.onnx.yaml").write_text(said)
    with pytest.raises(InputError, match=rf"p\.onnx\.yaml.*{message}"):
        Noise().load(path)


@pytest.mark.parametrize(
    ("function", "mean", "std"),
    [
        (lambda f, x: 3 + 2 * torch.randn_like(f(x)), 3, 2),
        (lambda f, x: f(x) * 0 + torch.randn(1, 2), 0, 1),
        (lambda f, x: torch.rand_like(f(x)), 0.5, 12**-0.5),
    ],
    ids=["normal", "normal of one shape", "uniform"],
)
def test_a_graph_that_samples_draws_from_each_games_own_dice(tmp_path, function, mean, std):
    env = Noise(actions=WIDE)
    player, seen = env.load(exported(tmp_path / "p.onnx", function, ["y"])), looks(env, 2000)
    drawn = sampled_actions(player, seen)
    np.testing.assert_allclose([drawn.mean(), drawn.std()], [mean, std], atol=0.06 * std)
    np.testing.assert_array_equal(sampled_actions(copy.deepcopy(player), seen[:7]), drawn[:7])
    np.testing.assert_allclose(env.mean_actions(player, seen[:7]), mean)


def test_a_coin_in_the_graph_falls_by_its_chance_or_on_its_likelier_side(tmp_path):
    (tmp_path / "p.onnx").write_bytes(onnx_of([helper.make_node("Bernoulli", ["x"], ["y"])]))
    env, chances = Noise(Box(0, 1, (5,)), MultiDiscrete([2] * 5)), [0, 0.2, 0.6, 0.9, 1]
    player, seen = env.load(tmp_path), np.tile(np.float32(chances), (4000, 1))
    np.testing.assert_allclose(sampled_actions(player, seen).mean(0), chances, atol=0.03)
    assert env.mean_actions(player, seen[:1]).tolist() == [[0, 0, 1, 1, 1]]


def test_the_fingerprint_is_the_releases_unless_the_play_is_not(tmp_path):
    env, path = Noise(actions=Discrete(2)), exported(tmp_path / "p.onnx", lambda f, x: f(x), ["q"])
    released = hashlib.sha256(path.read_bytes()).hexdigest()
    assert env.load(path).fingerprint() == released
    (tmp_path / "p.onnx.yaml").write_text("holds: logits")
    assert env.load(path).fingerprint() != released


@pytest.mark.parametrize(("output", "misread"), [("y", False), ("policy_logits", True)])
def test_a_copy_that_the_release_made_plays_as_it_did_then(tmp_path, caplog, output, misread):
    env = Noise(actions=Discrete(2))
    path = exported(tmp_path / "policy.onnx", lambda f, x: f(x), [output])
    (tmp_path / "copy.json").write_text('{"format_version": 1, "label": null}')
    player, seen = env.load(tmp_path), looks(env)
    assert player.fingerprint() == hashlib.sha256(path.read_bytes()).hexdigest()
    best = mlp()(torch.tensor(seen)).argmax(1, keepdim=True)
    np.testing.assert_array_equal(sampled_actions(player, seen), best)
    assert ("was misread" in caplog.text) == misread
