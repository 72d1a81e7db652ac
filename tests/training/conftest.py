import pytest

from rllib_aprl.config import load_config
from rllib_aprl.training.rllib_config import build_algorithm
from rllib_aprl.training.setup.attack import Attack


@pytest.fixture
def build(ray_cluster):
    """Builds a shipped config with overrides, and stops it after the test."""
    built = []

    def build(*overrides, config="paper"):
        attack = Attack.prepare(load_config(config, overrides)).with_start()
        built.append(build_algorithm(attack))
        return built[-1]

    yield build
    for algorithm in built:
        algorithm.stop()


@pytest.fixture
def small(guessing):
    """Overrides for the guessing game. Its networks are too small to gain from a second core."""
    return "game=Guessing", "victim=zero", "parallel_games=32", "ppo.batch=512", "resources.cores=1"
