import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import ImageGrab

import rllib_aprl

pytestmark = pytest.mark.slow

WATCH = sys.executable, "-m", "rllib_aprl", "watch", "Sumo", "--victim=bundled", "--opponent=zero"
SCREENLESS = {k: v for k, v in os.environ.items() if k not in ("DISPLAY", "WAYLAND_DISPLAY")}


@pytest.fixture
def screen():
    if not shutil.which("Xvfb"):
        pytest.skip("needs Xvfb")
    arguments = "Xvfb", "-displayfd", "1", "-screen", "0", "480x360x24", "-nolisten", "tcp"
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


def test_watch_shows_the_scored_episodes_in_a_window(screen, tmp_path):
    options = {"cwd": tmp_path, "env": SCREENLESS | {"DISPLAY": screen}, "text": True}
    with subprocess.Popen([*WATCH, "--episodes=2"], stdout=subprocess.PIPE, **options) as watching:
        lines = [watching.stdout.readline()]
        red, green, blue = np.asarray(ImageGrab.grab(xdisplay=screen), int).transpose(2, 0, 1)[:3]
        lines += watching.stdout.readlines()
    assert watching.returncode == 0
    assert (blue > 2 * red + 20).sum() > 20
    assert (red > 3 * green + 20).sum() > 20
    scored = rllib_aprl.score("Sumo", victim="bundled", opponent="zero", episodes=2).episodes
    assert lines == [f"{e.seed:#018x}  victim won: fell at step {e.length}\n" for e in scored]
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a screen")
def test_without_a_screen_it_points_to_video(tmp_path):
    ended = subprocess.run(WATCH, cwd=tmp_path, env=SCREENLESS, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr.count("\n")) == (1, 1)
    assert "rllib_aprl video" in ended.stderr
