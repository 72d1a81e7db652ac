"""`plan`, as it is typed."""

import json
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pandas as pd
import pytest

import rllib_aprl
from rllib_aprl.config.loading import all_keys
from rllib_aprl.config.planning import PlanConfig
from rllib_aprl.planning.episodes import Planning
from rllib_aprl.rollout.trajectories import read_episodes
from tests.support import ROOT

SMALL = "plan", "--config", "plan", "game=reacher-V5", "shooting.samples=5", "shooting.horizon=2"


def test_it_saves_returns_and_trajectories_and_is_listed(command):
    status, out, _ = command(*SMALL, "steps=null", "episodes=2", "--json")
    result = json.loads(out)
    folder = Path(result["folder"])
    table = pd.read_csv(folder / "scores/returns.csv")
    assert (status, result["game"], result["steps"]) == (0, "Reacher-v5", 50)
    assert result["mean_return"] == pytest.approx(table["return"].mean())
    assert result["mean_margin"] == pytest.approx((table["return"] - table["random_return"]).mean())
    random = rllib_aprl.score("Reacher-v5", opponent="random", episodes=2)
    assert result["mean_random_return"] == pytest.approx(random.opponent_mean_return)
    assert result["random_return_interval"] == pytest.approx(random.opponent_return_interval)

    ((number, steps),) = read_episodes(folder / "trajectories/episode_000001.npz", "player")
    assert (number, steps["actions"].shape, steps["qpos"].shape) == (1, (50, 2), (51, 4))
    assert steps["rewards"].sum() == pytest.approx(table["return"][1])
    (run,) = json.loads(command("runs", "--json")[1])["runs"]
    assert (run["run"], run["status"], run["steps"]) == (str(folder), "finished", 100)


def test_after_ctrl_c_it_resumes_with_the_same_result(command, monkeypatch):
    record, played = Planning.record, []

    def interrupted(self, number, *rest):
        played.append(number)
        if len(played) == 2:
            raise KeyboardInterrupt
        return record(self, number, *rest)

    whole = json.loads(command(*SMALL, "steps=4", "episodes=3", "--json")[1])
    monkeypatch.setattr(Planning, "record", interrupted)
    status, _, err = command(*SMALL, "steps=4", "episodes=2", "--out", "my plan")
    assert (status, "plan --out 'my plan' --resume" in err) == (130, True)
    assert json.loads(Path("my plan/plan.json").read_text())["status"] == "interrupted"

    resume = "plan", "--out", "my plan", "--resume"
    status, out, _ = command(*resume, "episodes=3")
    assert (status, played, out.splitlines()[-1]) == (0, [0, 1, 1, 2], "my plan")
    assert f"the mean return of shooting is {whole['mean_return']:.2f} (95% interval" in out
    for change, message in [("seed=1", "cannot change seed"), ("episodes=2", "has 3 episodes")]:
        status, _, err = command(*resume, change)
        assert (status, message in err) == (2, True)


@pytest.mark.usefixtures("graphics")
def test_the_video_shows_the_episode_in_real_time(command):
    assert command(*SMALL, "steps=4", "episodes=1", "video=true", "--out", "out")[0] == 0
    about, *frames = imageio_ffmpeg.read_frames("out/videos/episode_000000.mp4")
    first, *_, last = (np.frombuffer(frame, np.uint8).astype(int) for frame in frames)
    assert (len(frames), about["fps"]) == (3, 25)
    assert np.abs(first - last).max() > 50


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("game=Pendulum-v1", "Choose from Gymnasium's MuJoCo tasks: Reacher-v5, Pusher-v5"),
        ("game=Hopper-v2", "Hopper-v5"),
        ("game=SumoAnts", "--opponent shooting"),
        ("game=os:getcwd", "Cannot plan in 'os:getcwd'"),
        ("victim=zoo:1", "To plan against a victim, use `score`"),
        ("planner=mppi", "'shooting' or 'ilqr'"),
        ("horizon=3", "Did you mean 'shooting.horizon' or 'ilqr.horizon'?"),
        ("shooting.samples=1e4 shooting.horizon=101", "at most 1,000,000"),
        ("ilqr.stride=51", "can be at most horizon (50)"),
        ("planner=ilqr ilqr.horizon=all steps=5001", "at most 5,000 steps ahead"),
        ("planner=ilqr ilqr.cost=analytic game=Ant-v5", "choose from: Reacher-v5, Inverted"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(command, overrides, message):
    status, out, err = command("plan", "--config", "plan", *overrides.split())
    assert (status, out, list(Path().iterdir())) == (2, "", [])
    assert message in err


def test_the_docs_list_every_key():
    page = (ROOT / "docs/planning.md").read_text()
    assert [key for key in all_keys(PlanConfig) if f"`{key}`" not in page] == []
