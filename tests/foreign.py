"""Seats, models and files of other libraries, for the importers' tests."""

import copy
import io
import itertools
import json
import pickle
import shlex
import sys
import types
import zipfile
from base64 import b64encode
from dataclasses import replace
from pathlib import Path
from unittest import mock

import gymnasium
import joblib
import numpy as np
import torch
from gymnasium.spaces import Box, Dict
from onnx import TensorProto, helper
from stable_baselines3 import PPO
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from rllib_aprl.dice import Dice
from rllib_aprl.games import find_game
from rllib_aprl.games.base import NOBODY, GameBatch, Step
from rllib_aprl.games.spaces import observation_row, plain_seat
from rllib_aprl.policies.loading import load_player

SEEN = Box(-np.inf, np.inf, (5,), np.float32)
LOPSIDED = Box(np.float32([-1, 0]), np.float32([3, 0.5]))


class NoiseBatch(GameBatch):
    def reset(self, slots, seeds):
        pass

    def observe(self, seat, disguise=None):
        return self.env.rows([self.env.look() for _ in range(self.size)])

    def legal(self, seat):
        own = self.env.seat
        return np.ones((self.size, sum(own.choices)), bool) if own.has_legal_moves else None

    def step(self, actions, playing=None):
        no = np.zeros(self.size, bool)
        return Step({}, np.full(self.size, ""), np.full(self.size, NOBODY), no)


class Noise(gymnasium.Env):
    """Shows anything in its space, and stretches a box's entries so that statistics matter.

    It has legal moves if it is told so, or if its first part is an `action_mask`.
    """

    numbers = itertools.count()  # positions are cached by a game's name

    def __init__(self, observations=SEEN, actions=LOPSIDED, has_legal_moves=False):
        self.observation_space, self.action_space = observations, actions
        seat = plain_seat("Noise", "solo", observations, actions)
        shown = range(sum(seat.choices)) if "action_mask" in seat.observation_parts else None
        self.seat = replace(
            seat, has_legal_moves=has_legal_moves or bool(shown), legal_entries=shown
        )
        self.game = replace(
            find_game("MatchingPennies"),
            name=f"Noise{next(self.numbers)}",
            seats=(self.seat,),
            batch_factory=self.make_batch,
        )
        observations.seed(0)

    def __reduce__(self):
        return Noise, (self.observation_space, self.action_space, self.seat.has_legal_moves)

    def make_batch(self, game, size, physics, threads):
        batch = NoiseBatch(game, size)
        batch.env = type(self)(copy.deepcopy(self.observation_space), self.action_space)
        batch.env.seat = self.seat
        return batch

    def look(self):
        seen = self.observation_space.sample()
        if getattr(seen, "size", 0) > 1000 and seen.dtype == np.uint8:
            return seen * (seen > 250)  # to a network, all dense noise looks alike
        return np.float32(3 * seen + 2) if self.observation_space == SEEN else seen

    def reset(self, *, seed=None, options=None):
        return self.look(), {}

    def step(self, action):
        return self.look(), 0.0, False, False, {}

    def load(self, name):
        return load_player(str(name), self.game, self.seat)

    def rows(self, observations):
        return np.stack([observation_row(self.observation_space, each) for each in observations])

    def mean_actions(self, player, rows, legal=None):
        """As a game would take them."""
        actions = player.act(rows, player.blank_memory(len(rows)), None, legal).actions
        return actions.clip(*self.seat.action_bounds)


def shake(module, scale=0.3):
    """Fresh networks answer almost zero, which would hide mistakes."""
    torch.manual_seed(0)
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.add_(scale * torch.randn_like(parameter))


def some_legal(games, options):
    """Masks that each allow something."""
    legal = np.random.default_rng(0).random((games, options)) < 0.4
    legal[range(games), np.arange(games) % options] = True
    return legal


def masked_space(observation, options=4, key="observation"):
    return Dict({"action_mask": Box(0, 1, (options,), np.int8), key: observation})


def sampled_actions(player, rows, legal=None):
    dice = Dice.from_seed(0).fork(np.arange(len(rows)))
    return player.act(rows, player.blank_memory(len(rows)), dice, legal).actions


def assert_samples_as_it_tells(player, row, legal, draws=150):
    rows, allowed = np.tile(row, (draws, 1)), np.tile(legal, (draws, 1))
    (told,) = player.probabilities(rows[:1], player.blank_memory(1), allowed[:1])
    drawn = sampled_actions(player, rows, allowed)[:, 0].astype(int)
    shares = np.bincount(drawn, minlength=len(legal)) / draws
    assert (abs(shares - told) <= 4 * np.sqrt(told * (1 - told) / draws) + 1e-9).all()


def follow_advice(refusal):
    """Does what the `echo` at the end of its message would."""
    _, line, _, path = shlex.split(str(refusal)[str(refusal).rindex("echo ") :])
    with Path(path).open("a") as sidecar:
        print(line, file=sidecar)


class Computing(torch.nn.Module):
    """`function(inner, *inputs)`, to be exported."""

    def __init__(self, function, inner):
        super().__init__()
        self.function, self.inner = function, inner

    def forward(self, *inputs):
        return self.function(self.inner, *inputs)


def zipped(members, method=zipfile.ZIP_DEFLATED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def unzipped(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def named_class(name):
    """A class that `pickled_as_named` saves as `name`, though its library is not installed."""
    module, _, title = name.rpartition(".")
    return type(title, (), {"__module__": module})


def pickled_as_named(value, *classes):
    """`classes` are from `named_class`."""
    modules = {}
    for each in classes:
        for name in itertools.accumulate(each.__module__.split("."), "{}.{}".format):
            modules.setdefault(name, types.ModuleType(name))
        setattr(modules[each.__module__], each.__name__, each)
    with mock.patch.dict(sys.modules, modules):
        return pickle.dumps(value)


def sb2_weights(log_std=-1.0):
    """By name, a 64-64 PPO2 network for `Noise()`, in the order in which it is saved."""
    rng = np.random.default_rng(0)
    sizes = {"pi_fc0": (5, 64), "vf_fc0": (5, 64), "pi_fc1": (64, 64), "vf_fc1": (64, 64)}
    shapes = {}
    for layer, size in (sizes | {"vf": (64, 1), "pi": (64, 2), "q": (64, 2)}).items():
        shapes |= {"pi/logstd": (1, 2)} if layer == "q" else {}
        shapes |= {f"{layer}/w": size, f"{layer}/b": size[1:]}
    weights = {name: np.float32(rng.normal(0, 0.1, shape)) for name, shape in shapes.items()}
    return weights | {"pi/logstd": np.full((1, 2), log_std, np.float32)}


def sb2_file(kind, weights):
    """The content of each of the containers in which those weights are found."""
    policy = named_class("stable_baselines.common.policies.MlpPolicy")
    settings = {"policy": policy, "action_space": LOPSIDED}
    by_name, stream = {f"model/{name}:0": each for name, each in weights.items()}, io.BytesIO()
    if kind == "npy":
        np.save(stream, np.concatenate([each.ravel() for each in weights.values()]))
    elif kind == "joblib":
        joblib.dump(
            {f"ppo2_{name}".replace("_fc", "/mlp_fc"): by_name[name] for name in by_name}, stream
        )
    elif kind == "zip":
        np.savez(stream, **by_name)
        encoded = {key: b64encode(pickled_as_named(each, policy)) for key, each in settings.items()}
        data = {key: {":serialized:": each.decode()} for key, each in encoded.items()}
        return zipped({"data": json.dumps(data), "parameters": stream.getvalue()})
    else:
        listed = list(weights.values())
        parameters = {"list": listed, "dict": by_name, "nested": [listed, listed[:2], listed[:2]]}
        return pickled_as_named((settings, parameters[kind]), policy)
    return stream.getvalue()


def torch_to_onnx(path, module, inputs, outputs, batched):
    """`inputs` has an example of each by name, with one game along its last axis but one."""
    axes = {name: {each.dim() - 2: "batch"} for name, each in inputs.items()} if batched else None
    names = {"input_names": list(inputs), "output_names": outputs}
    torch.onnx.export(
        module, tuple(inputs.values()), path, dynamo=False, dynamic_axes=axes, **names
    )


def onnx_of(nodes, constants=()):
    """A file's content, for nodes that lead from five numbers `x` to `y`."""
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ("n", 5)) for name in "xy")
    graph = helper.make_graph(nodes, "theirs", [x], [y], constants)
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_model(graph, ir_version=8, opset_imports=opsets).SerializeToString()


def save_sb3(
    folder, env, algorithm=PPO, normalise=None, policy=None, policy_kwargs=(), scale=0.3, **settings
):
    """Returns the model, and what it is shown for a batch of raw observations."""
    games = DummyVecEnv([lambda: env])
    if normalise is not None:
        games = VecNormalize(games, clip_obs=1.5, **normalise)
        for _ in range(20):
            games.reset()
        games.save(folder / "vec_normalize.pkl")
    if issubclass(algorithm, OffPolicyAlgorithm):
        settings["buffer_size"] = 10
    policy = policy or (
        "MultiInputPolicy" if isinstance(env.observation_space, Dict) else "MlpPolicy"
    )
    options = {"net_arch": [8, 6], **dict(policy_kwargs)}
    model = algorithm(policy, games, policy_kwargs=options, seed=0, **settings)
    shake(model.policy, scale)
    model.save(folder / "victim.zip")
    return model, (lambda seen: seen) if normalise is None else games.normalize_obs
