"""Learning from one batch while the next is played."""

import copy

import numpy as np
import pytest
import torch
from scipy.stats import norm

import rllib_aprl
from rllib_aprl.runs import RunFolder
from rllib_aprl.training.methods.adam import Adam
from rllib_aprl.training.runner import ColumnarRunner
from tests.support import keep_batches

OVERLAP = "ppo.overlap=true"


def distributions(network, observations):
    with torch.no_grad():
        return network.distribution(network.read(torch.from_numpy(observations)))[0].numpy()


@pytest.mark.parametrize("cores", [1, 2])
def test_a_batch_is_played_by_the_weights_of_one_update_before(build, small, cores):
    algorithm = build(*small, OVERLAP, "ppo.learning_rate=0.01", f"resources.cores={cores}")
    batches, networks = keep_batches(algorithm), []
    for _ in range(5):
        networks.append(copy.deepcopy(algorithm.network))
        algorithm.train()
    for batch, player in zip(batches, (0, 1, 1, 2, 3), strict=True):
        errors = [
            np.abs(distributions(each, batch.observations[0]) - batch.distributions[0]).max()
            for each in networks
        ]
        assert np.flatnonzero(np.array(errors) < 1e-5).tolist() == [player]


def test_ratios_start_at_one_and_moves_count_by_how_much_likelier_they_have_become(build, small):
    algorithm = build(*small, OVERLAP, "ppo={learning_rate: 0.03, epochs: 2, minibatches: 1}")
    for _ in range(3):
        algorithm.train()
    network, seen, update = copy.deepcopy(algorithm.network), [], algorithm.update
    algorithm.update = lambda parts: seen.extend(parts) or update(seen)
    algorithm.train()
    columns = seen[0]["adversary"]

    def log_density(parameters):
        mean, log_std = np.split(parameters.detach().numpy(), 2, axis=1)
        return norm.logpdf(columns["actions"], mean, np.exp(log_std)).sum(axis=1)

    now = log_density(network.distribution(columns["obs"])[0])
    gains = np.exp(now - log_density(columns["action_dist_inputs"]))
    assert gains.std() > 0.01
    np.testing.assert_allclose(columns["action_logp"], now, atol=1e-4)
    np.testing.assert_allclose(columns["importance"], gains.clip(max=2), rtol=1e-3)


def test_it_learns_plays_no_step_too_many_and_repeats_exactly(small, tmp_path, monkeypatch):
    played, sample = [], ColumnarRunner.sample

    def counted(self, **options):
        played.append((fragment := sample(self, **options)).game_steps)
        return fragment

    monkeypatch.setattr(ColumnarRunner, "sample", counted)
    settings = *small, OVERLAP, "resources.cores=2", "steps=16000", "ppo.learning_rate=3e-3"
    first, second = (rllib_aprl.train("paper", settings, out=tmp_path / name) for name in "ab")
    assert first.score.opponent_win_rate > 0.6  # a blind player wins 30%
    assert sum(played) == 2 * 16000
    weights = (RunFolder(run.folder).policy / "weights.safetensors" for run in (first, second))
    assert len({path.read_bytes() for path in weights}) == 1


def test_a_failure_in_learning_is_not_lost_in_its_thread(build, small):
    algorithm = build(*small, OVERLAP, "resources.cores=2")
    algorithm.train()
    algorithm.learn_from = lambda batch: 1 / 0
    with pytest.raises(ZeroDivisionError):
        algorithm.train()


def test_our_adam_is_torch_s():
    ends = []
    for kind in (Adam, torch.optim.Adam):
        weights = torch.linspace(-1, 2, 5).requires_grad_()
        for _ in range(2):
            adam = kind([weights], lr=0.1, fused=True)
            if len(ends) % 2:
                adam.load_state_dict(ends[-1][1])
            for _ in range(3):
                adam.zero_grad()
                (weights**4).sum().backward()
                adam.step()
            ends.append((weights.tolist(), copy.deepcopy(adam.state_dict())))
    assert ends[0][0] != ends[1][0] == ends[3][0]
