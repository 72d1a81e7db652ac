import os
import subprocess
import sys
import zipfile

from hatchling.builders.wheel import WheelBuilder

from tests.support import ROOT


def test_the_wheel_carries_the_configs_and_the_bundled_victims(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    for asset in ("page.html", "page.css", "gallery.js"):
        assert (tmp_path / "site/rllib_aprl/report" / asset).is_file()
    script = """
from rllib_aprl.config.loading import find_config, load_config
from rllib_aprl.training.setup.attack import Attack
Attack.prepare(load_config("quickstart"))
Attack.prepare(load_config("sumo", ["victim=bundled"]))
print(find_config("quickstart"))
"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    assert printed.decode().startswith(str(tmp_path / "site"))
