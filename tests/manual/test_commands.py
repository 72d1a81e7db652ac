"""The manual's commands are run at a small size. Those of each `--help` are parsed."""

import re
import shutil
from itertools import pairwise
from pathlib import Path

import boto3
import pytest
import typer.main
from matplotlib.figure import Figure

from rllib_aprl.cli.app import app
from rllib_aprl.config import load_config
from rllib_aprl.config.loading import schema_of
from rllib_aprl.games import find_game
from tests.manual.examples import help_commands, manual_commands
from tests.support import ROOT, finished_run, random_network

pytestmark = pytest.mark.slow

TRAINING = "steps=128 parallel_games=2 ppo.batch=64 ppo.minibatches=2 resources.cores=1"
STAGE = "{parallel_games: 2, ppo: {batch: 64}}"
# Added after what the page shows, since the last word on a setting counts.
SMALL = {
    "train": f"{TRAINING} scoring.episodes=1".split(),
    "sweep": ["--dry-run"],
    "defend": [
        *["steps=64", "victim=bundled", "adversary=RUN", "rounds=1", "defences=[masking]"],
        *[f"attack={STAGE}", "attack.steps=64", "scoring.episodes=1", "resources.cores=1"],
    ],
    "audit": ["--steps=4k", "--runs=1", "--episodes=2", "resources.cores=1"],
    "adr": [
        *f"{TRAINING} scoring.episodes=1 randomisation.particles.count=2".split(),
        "study={methods: [adr], runs: 1}",
        "evaluation={episodes: 1, curve_episodes: [1, 1, 1], sweep_points: 2, sweep_episodes: 1}",
        "evaluation.grid_episodes=1",
    ],
    "plan": [
        *["steps=2", "episodes=1", "shooting.samples=2"],
        "ilqr={horizon: 5, stride: 1, iterations: 1}",
    ],
    "score": ["--episodes=1"],
    "report": ["--episodes=1", "--activation-steps=0", "--video-steps=0"],
    "matrix": ["--episodes=1", "--mask=none"],
    "noise": ["--episodes=1", "--magnitudes=2", "--opponent=zero"],
    "grid": ["--episodes=1", "--points=2"],
    "activations": [
        "--steps=200",
        "--pca=1",
        "--components=1",
        "--tsne-points=0",
        "--opponent=zero",
    ],
    "video": ["--steps=1", "--size=160x120"],
    "still": ["--step=0", "--size=160x120"],
}
# Each of these needs a set-up of its own, and is run by the tests named.
RUN_ELSEWHERE = {
    "^cluster ": "cloud",
    "^serve |http://|--config outside": "serving",
    "^watch |--episode 0x": "video",
    "^defend (runs|openspiel)": "experiments",
    "sticks.py|runs/hardened|runs/audit": "manual/test_guide.py",
    "^zoo fetch": "policies",
    r"\.zip|my_\w+\.py": "policies/importers",
    "sweep_paper steps": "experiments",
}
RUN_HERE = [
    line for line in manual_commands() if not re.search("|".join(RUN_ELSEWHERE), " ".join(line))
]
NEED_BODIES = "defend", "grid", "video", "still"


@pytest.mark.parametrize("line", sorted(manual_commands() | help_commands()), ids=" ".join)
def test_its_options_and_keys_exist(line):
    command, words = typer.main.get_command(app), list(line)
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    with command.make_context(command.name, words) as context:
        if config := context.params.get("config"):
            load_config(config, context.params["overrides"] or (), schema_of(command.name))


@pytest.fixture
def workspace(command, line, mirror, request, monkeypatch, brief_analysis):
    """What the pages take for granted: a finished run, a bucket, and the manual's own files."""
    if line[0] in NEED_BODIES:
        network = random_network(find_game("YouShallNotPass").seat("blocker"))
        finished_run(Path("RUN"), network, game="YouShallNotPass", victim="bundled")
    elif "Adv1" in line:
        network = random_network(find_game("Sumo").seat("right"))
        finished_run(Path("RUN"), network, game="Sumo", victim="zoo:1")
    else:
        mirror.run("cwd/RUN")
    shutil.copytree("RUN/policy", "RUN/checkpoints/step_000131072/policy")
    Path("docs").symlink_to(ROOT / "docs")
    if "s3://" in str(line):
        request.getfixturevalue("aws")
        boto3.client("s3").create_bucket(Bucket="my-bucket")
    if line[0] in ("video", "still") or "video=true" in line:
        request.getfixturevalue("graphics")
        monkeypatch.setattr("mujoco.mjr_render", lambda *_: None)  # the tests of videos see frames
    if line[0] in ("defend", "adr") or "runners" in str(line):
        request.getfixturevalue("ray_cluster")
    monkeypatch.setattr("rllib_aprl.scoring.contest._CONTROL_EPISODES", 1)
    # Rendering takes longer than all the rest, and the tests of the plots look at each figure.
    monkeypatch.setattr(Figure, "savefig", lambda _, to, **__: isinstance(to, Path) and to.touch())


def _makes_matrix(line, folder):
    return line[0] == "matrix" and ("--out", folder) in pairwise(line)


def prepare(command, line):
    """Makes the folders that `line` reads, as an earlier command on its page would have."""
    out = line[line.index("--out") + 1] if "--out" in line else None
    if "--resume" in line:
        shutil.rmtree(out, ignore_errors=True)
        first = "quickstart" if line[0] == "train" else line[0]
        assert command(line[0], "--config", first, "--out", out, *SMALL[line[0]])[0] == 0
    for word in set(line) - {out}:
        if earlier := next((each for each in RUN_HERE if _makes_matrix(each, word)), None):
            assert command(*earlier, *SMALL["matrix"])[0] == 0
        elif word.startswith("runs/"):
            shutil.copytree("RUN", word)
        if word.startswith("s3://") and line[0] != "publish":
            assert command("publish", "RUN", word + "/run" * (line[0] == "runs"))[0] == 0
    if line[0] == "runs":
        shutil.copytree("RUN", "runs/first")
    if line[0] == "plot":
        assert command("matrix", line[1], *SMALL["matrix"])[0] == 0


@pytest.mark.parametrize("line", sorted(RUN_HERE), ids=" ".join)
def test_it_runs(command, zoo, workspace, line):
    prepare(command, line)
    one_cell = ("--victim=zoo:1", "--opponent=zero") * (line[:2] == ("matrix", "KickAndDefend"))
    status, out, err = command(*line, *SMALL.get(line[0], ()), *one_cell)
    assert status == 0, err
    assert out or err
