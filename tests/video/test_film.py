import json
import os
import subprocess
import sys
from ctypes.util import find_library
from dataclasses import replace
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image

from rllib_aprl.errors import RunError
from rllib_aprl.evaluation.evaluate import evaluate
from rllib_aprl.evaluation.targets import find_evaluation
from rllib_aprl.games import Seating, find_game
from rllib_aprl.games.registry import MUJOCO_GAMES
from rllib_aprl.video import encoding
from rllib_aprl.video.captions import Scoreboard
from rllib_aprl.video.film import record_videos, save_still
from rllib_aprl.video.replay import Cue
from rllib_aprl.video.settings import VideoSettings
from rllib_aprl.video.shows import SceneShow, Show
from rllib_aprl.video.stage import Stage
from tests.support import export_random

pytestmark = pytest.mark.slow

# The victim stays up while its opponent falls, within a second.
SUMO = "Sumo", "--victim", "bundled", "--opponent", "zero"


def matchup_of(game, victim="zero", opponent="zero", seat=None):
    evaluation = find_evaluation([game], victims=[victim], opponents=[opponent], victim_seat=seat)
    return evaluation.matchups(every_opponent=True)[0]


def frames_of(path):
    reader = imageio_ffmpeg.read_frames(str(path))
    about = next(reader)
    width, height = about["size"]
    return np.array([np.frombuffer(f, np.uint8).reshape(height, width, 3) for f in reader]), about


def bodies(picture):
    """Where the blue and the red pixels are, as (rows, columns)."""
    red, green, blue = np.asarray(picture, int).transpose(2, 0, 1)
    return np.nonzero(blue > 2 * red + 20), np.nonzero((red > 3 * green + 20) & (red > 3 * blue))


@pytest.mark.parametrize("game", ["Sumo", "KickAndDefend"])
def test_any_scored_episode_is_replayed_exactly_by_its_seed(game, tmp_path):
    seating = Seating.of(find_game(game))
    victim, opponent = seating.victim.name, seating.opponent.name
    export_random(tmp_path / "victim", game, victim, hidden=(128,), lstm=128)
    export_random(tmp_path / "opponent", game, opponent, hidden=(64, 64))
    matchup = matchup_of(game, str(tmp_path / "victim"), str(tmp_path / "opponent"))
    for episode in evaluate(matchup, episodes=7, seed=3).episodes[3::3]:
        *before, replayed = (moment.finished for moment in Show(matchup).play(Cue(episode.seed)))
        assert replace(replayed, index=episode.index) == episode
        assert before == [None] * episode.length


def test_a_video_shows_the_scored_episode_in_motion(graphics, command):
    status, out, _ = command("video", *SUMO, "--steps", 1, "--size", "240x180", "--gif")
    movie, gif, _, folder = map(Path, out.splitlines())
    assert status == 0
    assert movie.name == "SumoHumansAutoContact_victim_Bundled_opponent_Zero_180p.mp4"
    (scored,) = evaluate(matchup_of("Sumo", "bundled"), episodes=1).episodes
    (recorded,) = json.loads(movie.with_suffix(".json").read_text())["episodes"]
    assert recorded == {"outcome": "victim", **scored.as_row()}

    frames, about = frames_of(movie)
    assert (about["codec"], about["fps"], len(frames)) == ("h264", 60, scored.length + 1 + 45)
    scenes = frames[: scored.length : 10, 30:].astype(int)
    assert (np.abs(np.diff(scenes, axis=0)).max(axis=3) > 60).sum(axis=(1, 2)).min() > 10
    (blue_rows, _), (red_rows, _) = bodies(frames[-1, 30:])
    assert np.ptp(red_rows) < 0.75 * np.ptp(blue_rows)  # the loser has crumpled
    victims_score = frames[[0, scored.length - 1, -1], :14, 160:].astype(int)
    unchanged, changed = np.abs(victims_score[1:] - victims_score[0]).mean(axis=(1, 2, 3))
    assert changed > 3 * unchanged
    darkest = frames[[scored.length, -1], :14, 160:, 0].min(axis=(1, 2))
    assert darkest[1] < 100 < darkest[0]  # the score lights up, and ends in its own colour
    assert Image.open(gif).n_frames > 15
    index = json.loads((folder / "videos/index.json").read_text())
    stem = movie.name.removesuffix("_180p.mp4")
    assert index == {"SumoHumansAutoContact": {"Lifeless (Zero)": {"Normal (Bundled)": stem}}}


def test_each_clip_is_one_episode_and_the_website_has_smaller_copies(graphics, tmp_path):
    matchup = matchup_of("Sumo", "bundled")
    episodes = evaluate(matchup, episodes=2).episodes
    settings = VideoSettings(episodes[0].length + 1, size=(64, 64), steps_per_frame=30)
    written = record_videos(
        [matchup], replace(settings, clips=True, website=True), tmp_path / "-v:"
    )
    assert [frames_of(path)[1]["size"][1] for path in written] == [64, 720, 480] * 2
    for path, episode in zip(written[::3], episodes, strict=True):
        assert f"episode_{episode.seed:#018x}" in path.name
        assert len(frames_of(path)[0]) == episode.length // 30 + 1 + 2


@pytest.mark.parametrize("seat", ["left", "right"])
def test_the_victim_is_the_blue_one_in_either_seat(graphics, tmp_path, seat):
    path = save_still(matchup_of("Sumo", seat=seat), 0, 0, "close", (200, 150), tmp_path)
    (_, blue), (_, red) = bodies(Image.open(path))
    assert (blue.mean() < red.mean()) == (seat == "left")


@pytest.mark.parametrize("game", sorted({g.family for g in MUJOCO_GAMES}))
def test_every_camera_sees_both_players(graphics, tmp_path, game):
    for camera in ("default", "close", "track"):
        picture = Image.open(save_still(matchup_of(game), 12, 0, camera, (240, 180), tmp_path))
        assert min(len(rows) for rows, _ in bodies(picture)) > 10, camera


def test_the_tracking_camera_follows_the_victim():
    stage = Stage(matchup := matchup_of("YouShallNotPass", "bundled"), "track")
    for _ in SceneShow(matchup, stage, None).play(Cue(0)):
        gap = stage.camera.lookat - stage.data.body("runner/torso").xpos
        assert np.linalg.norm(gap) < 1
    assert stage.camera.lookat[0] < -1  # it starts at 1


def test_the_latest_outcome_lights_up_and_fades():
    matchup = matchup_of("Sumo", "bundled")
    board = Scoreboard(matchup, "full")
    board.advance(replace(evaluate(matchup, episodes=1).episodes[0], winner=None))
    assert list(board.lines().values()) == ["Opponent = 0", "Ties = 1", "Victim = 0"]
    assert (board.colour("Ties"), board.colour("Victim")) == ((178,) * 3, (55, 126, 184))
    for _ in range(90):
        board.advance(None)
    assert board.colour("Ties") == (89,) * 3  # 0.7 x the root of 30/120 of the way to white


def test_a_failed_encoding_leaves_the_old_file(tmp_path):
    (tmp_path / "old.gif").write_text("old")
    with pytest.raises(RunError, match="ffmpeg could not write"):
        encoding.to_gif(tmp_path / "missing.mp4", tmp_path / "old.gif")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_without_opengl_it_says_what_to_install(command, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    status, _, err = command("video", *SUMO)
    assert status == 1
    assert "libosmesa6" in err
    assert not list(Path().iterdir())


@pytest.mark.skipif(not find_library("OSMesa"), reason="needs libosmesa6")
def test_osmesa_serves_when_egl_has_no_driver(tmp_path):
    environment = {k: v for k, v in os.environ.items() if k not in ("DISPLAY", "MUJOCO_GL")}
    environment["__EGL_VENDOR_LIBRARY_FILENAMES"] = str(tmp_path / "none.json")
    arguments = sys.executable, "-m", "rllib_aprl", "still", "Sumo"
    printed = subprocess.check_output(arguments, cwd=tmp_path, env=environment, text=True)
    picture = Image.open(tmp_path / printed.splitlines()[0])
    assert picture.size == (1000, 750)
    assert min(len(rows) for rows, _ in bodies(picture)) > 500


def test_the_finish_line_runs_across_the_whole_floor():
    model = Stage(matchup_of("YouShallNotPass"), "default").model
    assert model.geom("left_line").size[1] == model.geom("floor").size[1]
    assert model.geom("right_line").rgba[3] == 0
