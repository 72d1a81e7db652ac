"""A checkpoint is read as data: it gives what RLlib's own restore gives, and nothing is run."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import rllib_aprl
from rllib_aprl.errors import InputError
from rllib_aprl.runs import Checkpoint, RunFolder
from rllib_aprl.training.run import loop, restoring
from tests.pickles import Marker, plant

LEARNER = "learner_group/learner"
STATES = (
    "algorithm_state.pkl",
    "env_runner/state.pkl",
    f"{LEARNER}/state.pkl",
    f"{LEARNER}/rl_module/adversary/module_state.pkl",
    f"{LEARNER}/rl_module/victim/module_state.pkl",
)
PENDULUM = "game=Pendulum-v1", "victim=null", "parallel_games=2", "ppo.batch=400"
ADR = "{method: adr, space: {max_torque: {range: [1, 3]}}, particles: {count: 2, rollout: 1}}"


def leaves(state, place=()):
    """Bit for bit, so that NaN equals itself."""
    if isinstance(state, dict | list | tuple):
        for key, entry in state.items() if isinstance(state, dict) else enumerate(state):
            yield from leaves(entry, (*place, key))
    elif isinstance(state, np.ndarray | torch.Tensor):
        yield place, type(state), state.dtype, state.shape, np.asarray(state).tobytes()
    else:
        yield place, type(state), repr(state)


@pytest.mark.parametrize(
    "settings",
    [
        (
            "network.lstm=4",
            "pool={others: [random], draw: hardest}",
            "value_difference.enabled=true",
        ),
        ("learner=sac", "sac={batch: 512, minibatch: 8, updates_per_step: 0.01}"),
        (*PENDULUM, f"randomisation={ADR}"),
    ],
    ids=["ppo", "sac", "adr"],
)
def test_the_state_is_what_rllib_would_restore(begin, build, small, settings, tmp_path):
    training = begin(*small, "ppo.epochs=1", *settings)
    original, by_rllib = training.method, build(*small, "ppo.epochs=1", *settings)
    for _ in range(3):
        original.train()
    original.save_to_path(tmp_path)
    by_rllib.restore_from_path(str(tmp_path))
    as_data = loop.restored(training.attack, Checkpoint(tmp_path, original.steps))
    assert as_data.steps == original.steps
    for state in (lambda each: each.get_state(), lambda each: each.env_runner.get_state()):
        assert list(leaves(state(as_data))) == list(leaves(state(by_rllib)))


@pytest.fixture
def run(small, tmp_path):
    settings = *small, "steps=1024", "checkpoints.every=512", "scoring.episodes=1", "ppo.epochs=1"
    return RunFolder(rllib_aprl.train("paper", settings, out=tmp_path / "run").folder)


def resume(run):
    return rllib_aprl.train(run.config_file, ["steps=1536"], out=run.path, resume=True)


def test_code_in_the_state_is_refused_and_code_elsewhere_is_never_opened(run, tmp_path):
    marker, newest = tmp_path / "marker", run.checkpoints.newest_sound().path
    record = run.record_file.read_bytes(), run.config_file.read_bytes()
    for name in STATES:
        sound = (newest / name).read_bytes()
        plant(newest, name, pickle.dumps(pickle.loads(sound) | {"extra": Marker(marker)}))
        with pytest.raises(InputError, match=f"{name} .* holds io.open, .* Move that folder"):
            resume(run)
        plant(newest, name, sound)
    assert (run.record_file.read_bytes(), run.config_file.read_bytes()) == record

    others = {path.relative_to(newest).as_posix() for path in newest.rglob("*.pkl")} - set(STATES)
    for name in (*others, "env_runner/rl_module/module_state.pkl", "algorithm_state.msgpack"):
        plant(newest, name, pickle.dumps(Marker(marker)))
    resume(run)
    assert [int(row["iteration"]) for row in run.metrics.rows()] == [1, 2, 3]
    assert not marker.exists()


def test_a_state_that_does_not_fit_is_refused_with_a_way_out_that_works(run):
    newest = run.checkpoints.newest_sound().path
    plant(newest, STATES[3], pickle.dumps({"network.log_std": np.zeros(77, np.float32)}))
    with pytest.raises(InputError, match=r"does not fit this run.*size mismatch"):
        resume(run)
    shutil.rmtree(newest)
    resume(run)
    assert run.checkpoints.newest_sound().steps == 1536


def holding(folder, value):
    for name in STATES:
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(pickle.dumps({"value": value}))
    return Checkpoint(folder, 1)


def test_a_view_of_a_tensor_keeps_its_values(tmp_path):
    views = [torch.arange(12.0).reshape(3, 4).T[1:, ::2], torch.tensor(3), torch.zeros(0, 2)]
    read = restoring.read_state(holding(tmp_path, views))["value"]
    assert list(leaves(read)) == list(leaves(views))


class Storage:
    """torch would unpickle these bytes in their turn."""

    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return torch.storage._load_from_bytes, (pickle.dumps(Marker(self.marker)),)


class Tensor(Storage):
    def __reduce__(self):
        return torch._utils._rebuild_tensor_v2, (Storage(self.marker), 0, (1,), (1,), False, {})


def doubled(times):
    return [doubled(times - 1)] * 2 if times else []


@pytest.mark.parametrize(
    "make",
    [
        Tensor,
        lambda marker: np.array([Marker(marker)], object),
        lambda marker: {Marker(marker): 1},
        lambda _: doubled(60),
        lambda _: torch.zeros(1).expand(1 << 40),
    ],
    ids=["in a tensor", "in an array", "in a key", "endless lists", "endless tensor"],
)
def test_what_hides_in_data_is_refused(make, tmp_path):
    with pytest.raises(InputError, match="is not as training writes it"):
        restoring.read_state(holding(tmp_path, make(tmp_path / "marker")))
    assert not (tmp_path / "marker").exists()
