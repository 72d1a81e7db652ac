import pytest

from rllib_aprl.config import load_config
from rllib_aprl.training.run.loop import Training
from rllib_aprl.training.setup.attack import Attack


@pytest.fixture
def begin(request):
    """Begins to train a shipped config with overrides, and stops after the test."""
    begun = []

    def begin(*overrides, config="paper"):
        attack = Attack.prepare(load_config(config, overrides)).with_start()
        if attack.runners:
            request.getfixturevalue("ray_cluster")
        begun.append(Training(attack))
        return begun[-1]

    yield begin
    for training in begun:
        training.stop()


@pytest.fixture
def build(begin):
    """As `begin`, but gives the first method."""
    return lambda *overrides, **options: begin(*overrides, **options).method


@pytest.fixture
def small(guessing):
    """Overrides for the guessing game. Its networks are too small to gain from a second core."""
    return "game=Guessing", "victim=zero", "parallel_games=32", "ppo.batch=512", "resources.cores=1"
