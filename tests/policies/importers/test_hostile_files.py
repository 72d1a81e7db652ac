"""No file runs code, and none makes a reader do worse than refuse it.

RLLIB_APRL_FUZZ_ROUNDS makes the fuzzing longer.
"""

import base64
import contextlib
import io
import json
import os
import pickle
import random
import struct
import tracemalloc
import zipfile
import zlib
from collections import OrderedDict

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from rllib_aprl.errors import InputError
from rllib_aprl.policies.importers import containers, inert
from rllib_aprl.policies.importers.inert import array_of, fields_of, read_pickle
from tests import foreign
from tests.foreign import Noise, unzipped, zipped

pytestmark = pytest.mark.filterwarnings("ignore")

ROUNDS = int(os.environ.get("RLLIB_APRL_FUZZ_ROUNDS", 60))
MODULE = "learner_group/learner/rl_module/default_policy"
INWARD, OUTWARD = (f"env_runner/{way}_connector" for way in ("env_to_module", "module_to_env"))
MAKER = "class_and_ctor_args.pkl"
EXTREMES = (0, 1, 127, 255, 1 << 15, (1 << 31) - 1, (1 << 32) - 1)


def sb3_files(folder):
    foreign.save_sb3(folder, Noise(), normalise={})
    members = unzipped((folder / "victim.zip").read_bytes())
    read = zipped({name: members[name] for name in ("data", "policy.pth")})
    return {"victim.zip": read, "vec_normalize.pkl": (folder / "vec_normalize.pkl").read_bytes()}


def old_torch_files(folder):
    members, old = unzipped(sb3_files(folder)["victim.zip"]), io.BytesIO()
    weights = torch.load(io.BytesIO(members["policy.pth"]))
    torch.save(weights, old, _use_new_zipfile_serialization=False)
    config = b"- - [n_timesteps, 9]\n  - [normalize, 'dict(norm_obs=False)']\n  - [frame_stack, 1]"
    return {"a.zip": zipped(members | {"policy.pth": old.getvalue()}), "a/config.yml": config}


def sb2_files(kind):
    return lambda folder: {"model.pkl": foreign.sb2_file(kind, foreign.sb2_weights())}


def onnx_files(folder):
    layers = torch.nn.Sequential(torch.nn.Linear(5, 3), torch.nn.Tanh(), torch.nn.Linear(3, 2))
    foreign.shake(layers)
    foreign.torch_to_onnx(folder / "p.onnx", layers, {"obs": torch.zeros(1, 5)}, ["action"], True)
    return {"p.onnx": (folder / "p.onnx").read_bytes()}


def rllib_files(folder):
    """The parts of a checkpoint that are read. `test_rllib` has real ones, which need Ray."""
    module = foreign.named_class("ray.rllib.algorithms.ppo.torch.DefaultPPOTorchRLModule")
    connector = foreign.named_class("ray.rllib.connectors.MeanStdFilter")
    np.save(folder / "ones.npy", np.ones(5))
    ones = base64.b64encode(zlib.compress((folder / "ones.npy").read_bytes())).decode()
    moments = {"num_pushes": 9, "mean_array": ones, "sum_sq_diff_array": ones}
    options = {"de_mean_to_zero": True, "de_std_to_one": True, "clip_by_value": 10.0}
    arguments = {"action_space": foreign.LOPSIDED, "model_config": {"fcnet_activation": "relu"}}
    weights = {"pi.net.mlp.0.weight": np.ones((4, 5)) / 9, "pi.net.mlp.0.bias": np.ones(4)}
    contents = {
        f"{MODULE}/{MAKER}": {"class": module, "ctor_args_and_kwargs": ((), arguments)},
        f"{MODULE}/module_state.pkl": weights,
        f"{INWARD}/{MAKER}": {"ctor_args_and_kwargs": ((), {"connectors": [(connector, (), {})]})},
        f"{OUTWARD}/{MAKER}": {"ctor_args_and_kwargs": ((), {"connectors": []})},
        f"{INWARD}/MeanStdFilter/state.pkl": {None: {"running_stats": [moments], **options}},
    }
    pickles = {n: foreign.pickled_as_named(each, module, connector) for n, each in contents.items()}
    return pickles | {"rllib_checkpoint.json": b"{}"}


@pytest.fixture(
    scope="module",
    params=[
        sb3_files,
        old_torch_files,
        *map(sb2_files, ("list", "zip", "npy", "joblib")),
        onnx_files,
        rllib_files,
    ],
    ids=["sb3", "old torch", "sb2 pickle", "sb2 zip", "npy", "joblib", "onnx", "rllib"],
)
def sound(request, tmp_path_factory):
    """A player's files, by name."""
    return request.param(tmp_path_factory.mktemp("sound"))


def write(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def damaged(content, rng):
    """Mostly inside an archive or its encoded pickles, which its checksums would else protect."""
    if content.startswith(b"PK") and rng.random() < 0.85:
        members = unzipped(content)
        name = rng.choice([*members, *[each for each in members if each.endswith("pkl")] * 9])
        return zipped(members | {name: damaged(members[name], rng)})
    if b":serialized:" in content and content.startswith(b"{") and rng.random() < 0.85:
        saved = json.loads(content)
        read = ("policy", "policy_class", "action_space", "observation_space")
        entry = saved[rng.choice([key for key in read if key in saved])]
        inner = damaged(base64.b64decode(entry[":serialized:"]), rng)
        entry[":serialized:"] = base64.b64encode(inner).decode()
        return json.dumps(saved).encode()
    changed = bytearray(content)
    for _ in range(rng.choice((1, 1, 2, 5))):
        # Headers come first, and bare numbers would take most of the hits.
        at = rng.randrange(1 + min(len(changed), rng.choice((150, 1500, len(changed)))))
        other, length = rng.randrange(1 + len(changed)), rng.choice((1, 2, 4, 30))
        removed, put = rng.choice(
            [
                (1, rng.randbytes(1)),
                (1, bytes(byte ^ 1 << rng.randrange(8) for byte in changed[at : at + 1])),
                (4, struct.pack("<I", rng.choice(EXTREMES))),
                (length, changed[other : other + length]),
                (0, changed[other : other + length]),
                (rng.choice((length, len(changed))), b""),
            ]
        )
        changed[at : at + removed] = put
    return bytes(changed)


def test_a_damaged_file_plays_or_is_refused_in_one_line(sound, tmp_path):
    env, rng, refused = Noise(), random.Random(0), 0
    write(tmp_path, sound)
    env.load(tmp_path)
    for _ in range(ROUNDS):
        name = rng.choice(list(sound))
        write(tmp_path, sound | {name: damaged(sound[name], rng)})
        try:
            player, message = env.load(tmp_path), ""
        except InputError as error:
            player, message = None, str(error)
        if player is None:
            refused += 1
            assert str(tmp_path) in message
            assert message.isprintable()
            assert len(message) < 1000
        else:
            assert env.mean_actions(player, np.zeros((2, 5), np.float32)).shape == (2, 2)
    assert refused > ROUNDS / 5


class Trap:
    """Makes a folder when it is unpickled."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def with_each_pickle_replaced(content, trap):
    if content.startswith(b"PK"):
        for name, member in (members := unzipped(content)).items():
            for each in with_each_pickle_replaced(member, trap):
                yield zipped(members | {name: each})
    elif content.startswith(b"{") and b":serialized:" in content:
        for key in (saved := json.loads(content)):
            if isinstance(saved[key], dict):
                encoded = {":serialized:": base64.b64encode(trap).decode()}
                yield json.dumps(saved | {key: encoded}).encode()
    elif content.startswith((b"\x80", b"\x93NUMPY")):
        yield trap


def test_a_pickle_that_would_run_code_does_not(sound, tmp_path):
    sprung, folder = tmp_path / "sprung", tmp_path / "player"
    trap = pickle.dumps(Trap(sprung))
    for name, content in sound.items():
        for each in [trap, *with_each_pickle_replaced(content, trap)]:
            write(folder, sound | {name: each})
            with contextlib.suppress(InputError):
                Noise().load(folder)
    assert not sprung.exists()
    pickle.loads(trap)
    assert sprung.exists()


def test_a_model_with_a_trap_among_its_settings_plays_without_springing_it(tmp_path):
    policy = foreign.named_class("stable_baselines.common.policies.MlpPolicy")
    saved = {"policy": policy, "action_space": foreign.LOPSIDED, "rate": Trap(tmp_path / "x")}
    content = foreign.pickled_as_named((saved, list(foreign.sb2_weights().values())), policy)
    (tmp_path / "model.pkl").write_bytes(content)
    assert Noise().mean_actions(Noise().load(tmp_path), np.ones((1, 5))).any()
    assert not (tmp_path / "x").exists()


def test_a_file_cannot_write_to_the_terminal(tmp_path):
    content = foreign.sb2_file("list", foreign.sb2_weights()).replace(b"\x03Box", b"\x03\x1b[J")
    (tmp_path / "model.pkl").write_bytes(content)
    with pytest.raises(InputError, match=r"has \[J actions"):
        Noise().load(tmp_path)


PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@settings(max_examples=40)
@given(PLAIN, st.integers(0, 5))
def test_plain_data_is_read_as_pickle_reads_it(value, protocol):
    assert read_pickle(pickle.dumps(value, protocol)) == value


@given(
    arrays.arrays(
        arrays.floating_dtypes() | arrays.integer_dtypes(), arrays.array_shapes(min_side=0)
    ),
    st.integers(2, 5),
    st.booleans(),
)
def test_arrays_are_read_as_pickle_reads_them(values, protocol, transposed):
    values = values.T if transposed else values
    found = fields_of(read_pickle(pickle.dumps(OrderedDict(a=values), protocol)))["a"]
    np.testing.assert_array_equal(array_of(found), values, strict=True)


class Array:
    def __init__(self, shape, raw, dtype="f4"):
        self.state = (1, shape, np.dtype(dtype), False, raw)

    def __reduce__(self):
        return *np.zeros(0).__reduce__()[:2], self.state


@pytest.mark.parametrize(
    "array", [Array((1,), [0], "O"), Array((3,), bytes(8)), Array((-1,), bytes(8))]
)
def test_objects_and_wrong_byte_counts_are_no_arrays(array):
    with pytest.raises(ValueError, match=r"numbers|shape"):
        array_of(read_pickle(pickle.dumps(array)))


def test_shared_parts_are_not_multiplied_out(tmp_path):
    nested, text = Array((), bytes(4), "i4"), "\0" * 1_000_000
    for _ in range(30):
        nested = Array((nested,) * 30, b"")
    copies = {f"ppo2_model/{number}:0": Array((250_000,), text) for number in range(500)}
    tracemalloc.start()
    try:
        for content in ({"ppo2_model/pi/w:0": nested}, copies):
            (tmp_path / "model.pkl").write_bytes(pickle.dumps(content))
            with pytest.raises(InputError, match="cannot be read"):
                Noise().load(tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("module", "limit", "content"),
    [
        (containers, "MAX_BYTES", zipped({"data": bytes(9000)})),
        (containers, "MAX_SETTINGS_BYTES", zipped({"data": bytes(9000)})),
        (containers, "MAX_MEMBERS", zipped(dict.fromkeys(map(str, range(1001)), b""))),
        (inert, "MAX_OPCODES", pickle.dumps([None] * 9000)),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_each_limit_is_named(tmp_path, monkeypatch, module, limit, content):
    monkeypatch.setattr(module, limit, 1000)
    (tmp_path / "model.zip").write_bytes(content)
    with pytest.raises(InputError, match="limit of 1,000"):
        Noise().load(tmp_path)


def test_a_limit_is_not_blamed_on_the_file(tmp_path):
    (tmp_path / "model.zip").write_bytes(zipped({"data": "{}"}, zipfile.ZIP_BZIP2))
    with pytest.raises(InputError, match="beyond what can be read here"):
        Noise().load(tmp_path)
