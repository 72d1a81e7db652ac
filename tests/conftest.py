import gc
import ipaddress
import os
import socket
from pathlib import Path

import pytest
from hypothesis import settings

from rllib_aprl.cli import main
from rllib_aprl.errors import NoGraphicsError
from rllib_aprl.games import GAMES
from rllib_aprl.policies.trust import TRUST_VARIABLE
from rllib_aprl.video.graphics import backend
from tests import guessing_game, mirror_game
from tests.icy_road import icy_road  # noqa: F401
from tests.moto_aws import aws, moto_server  # noqa: F401

# Going through all that torch and Ray hold, again and again, took a fifteenth of the tests' time.
gc.freeze()
gc.set_threshold(50_000, 20, 100)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"

# Renamed, so that only the tests that ask for the zoo find one. pytest's workers inherit that.
ZOO = os.environ.setdefault("ZOO_FOR_TESTS", os.environ.pop("RLLIB_APRL_ZOO", ""))
REFERENCE_DATA = os.environ.get("RLLIB_APRL_REFERENCE_DATA")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.get_closest_marker("slow") is None)


@pytest.fixture(scope="session", autouse=True)
def loopback_only():
    """Fails any test whose own process looks up a host other than this one."""
    look_up = socket.getaddrinfo

    def guarded(host, *args, **kwargs):
        if host not in (None, "localhost", socket.gethostname()):
            assert host[0].isdigit() or ":" in host, f"looked up {host}"
            assert ipaddress.ip_address(host).is_loopback, f"looked up {host}"
        return look_up(host, *args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", guarded)
        yield


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "state"))
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.delenv("RLLIB_APRL_ZOO", raising=False)  # a Ray that stops puts back what it found
    return home


@pytest.fixture(autouse=True)
def trust_ends_with_the_test():
    yield
    assert os.environ.pop(TRUST_VARIABLE, None) is None


@pytest.fixture
def zoo_folder():
    if not ZOO:
        pytest.skip("needs the zoo: set RLLIB_APRL_ZOO")
    return Path(ZOO).resolve()


@pytest.fixture
def zoo(zoo_folder, monkeypatch):
    monkeypatch.setenv("RLLIB_APRL_ZOO", str(zoo_folder))


@pytest.fixture(scope="session")
def reference_data():
    if not REFERENCE_DATA:
        pytest.skip("needs the reference data: set RLLIB_APRL_REFERENCE_DATA")
    return Path(REFERENCE_DATA)


@pytest.fixture
def brief_analysis(monkeypatch):
    """It would take longer than a small audit's attacks, and has tests of its own."""
    monkeypatch.setattr("rllib_aprl.analysis.exploit.STEPS", 0)
    monkeypatch.setattr("rllib_aprl.analysis.exploit._FEWEST_EPISODES", 2)
    monkeypatch.setattr("rllib_aprl.analysis.decisions.REPLAYED_STEPS", -1)


@pytest.fixture
def brief_hardening(monkeypatch):
    """Lowers the floors under a small budget's parts."""
    monkeypatch.setattr("rllib_aprl.experiments.audit_plan._FEWEST_FINAL_STEPS", 1000)
    monkeypatch.setattr("rllib_aprl.experiments.hardening._LEAST_CLONING", 2000)
    monkeypatch.setattr("rllib_aprl.experiments.hardening._FEWEST_UPDATES", 30)


@pytest.fixture
def guessing(monkeypatch):
    monkeypatch.setitem(GAMES, guessing_game.GAME.name, guessing_game.GAME)
    return guessing_game.GAME


@pytest.fixture
def mirror(monkeypatch, tmp_path):
    """Makes runs in the mirror game, against a victim that copies what it sees."""
    monkeypatch.setitem(GAMES, mirror_game.GAME.name, mirror_game.GAME)
    return mirror_game.Workshop(tmp_path)


@pytest.fixture(scope="session")
def graphics():
    try:
        backend()
    except NoGraphicsError as error:
        pytest.skip(str(error))


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs the command line in this process, in an empty folder: (status, stdout, stderr)."""
    folder = tmp_path / "cwd"
    folder.mkdir()
    monkeypatch.chdir(folder)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def ray_cluster():
    """For tests with remote runners or trials. Others that reach for Ray fail."""
    from rllib_aprl.training.distributed.local_ray import local_ray

    with local_ray(cores=4):
        yield
