"""For tests of what surrounds a sweep's trials. Each start of Tune costs a new process."""

import pytest

from rllib_aprl.training.run.session import best_response


@pytest.fixture
def without_tune(ray_cluster, monkeypatch):
    """Trials train one after another, in this process."""

    def in_turn(configs, waiting, cores, folder, callback, *_):
        for name, attack in waiting.items():
            best_response(attack.config, name, folder / name, True, callback)
        return {}

    monkeypatch.setattr("rllib_aprl.training.distributed.tuning.run_on_tune", in_turn)
