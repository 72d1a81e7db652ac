"""Writes a tiny sample of everything that a user can store, for later releases to open.

python -m tools.write_samples RELEASE

Run it once, when a release changes a format. Samples that exist are never written again.
"""

import argparse
import contextlib
import io
import shlex
import shutil
import tarfile
import tempfile
from pathlib import Path

from rllib_aprl.cli import main as rllib_aprl
from rllib_aprl.training.distributed.local_ray import local_ray

ROOT = Path(__file__).parents[1]
TINY = "parallel_games: 2, ppo: {batch: 400, epochs: 1, minibatches: 1}, network: {hidden: [2]}"
RUN = "steps=800 parallel_games=2 ppo.batch=400 ppo.minibatches=1 network.hidden=[2]"
SCORED = "scoring.episodes=3 resources.cores=1"
COMMANDS = f"""
train --config toy --out rival {RUN} {SCORED} network.lstm=2
train --config toy --out run victim=rival {RUN} {SCORED} capture.every=800 capture.steps=8
score run --episodes 1 --trajectories steps.npz
matrix run --episodes 2 --opponent zero --mask none
noise run --episodes 2 --magnitudes 2 --opponent zero
activations run --steps 40 --components 1 --tsne-points 0 --opponent zero --opponent run
export run --out policy.onnx
video Sumo --victim zero --opponent zero --steps 1 --size 160x120 --out evaluation
sweep --config sweep.yaml --out sweep {RUN} {SCORED}
defend --config defend --out defence game=RockPaperScissors victim=zero adversary=run steps=400
    defences=[masking] 'attack={{{TINY}}}' {SCORED}
audit RockPaperScissors --victim constant:0 --steps 4000 --episodes 3 --out audit
    network.hidden=[2] resources.cores=1
adr --config adr --out adr game=Pendulum-v1 {RUN} {SCORED} 'study={{methods: [adr], runs: 1}}'
    'randomisation.space={{max_torque: {{range: [1, 3]}}, main_engine_power: null}}'
    randomisation.particles.hidden=[2] randomisation.particles.count=2
    randomisation.discriminator.hidden=[2]
    'evaluation={{episodes: 2, curve_episodes: [1, 1, 1], sweep_points: 2, sweep_episodes: 1}}'
plan --config plan --out plan game=Reacher-v5 shooting.samples=2 shooting.horizon=1 steps=2
    episodes=2
"""
# Nothing reads these again.
LEFT_OUT = ("tensorboard", "*.log", "*.png", "*.html", ".lock", "*.gif", "sweep.yaml")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release")
    samples = ROOT / "tests/formats/samples" / f"{parser.parse_args().release}.tar.xz"
    if samples.exists():
        parser.error(f"{samples} exists.")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), local_ray(cores=2):
        Path("sweep.yaml").write_text("game: MatchingPennies\nvictim: zero\nsweep: {seeds: 1}\n")
        for line in COMMANDS.replace("\n    ", " ").strip().splitlines():
            _run(line)
        shutil.copy(ROOT / "cluster/aws.yaml", "cluster.yaml")
        with tarfile.open(samples, "w:xz") as archive:
            archive.add(".", filter=_kept)


def _kept(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    return None if any(map(Path(entry.name).match, LEFT_OUT)) else entry


def _run(line: str) -> None:
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            rllib_aprl(shlex.split(line))
    except SystemExit as stop:
        if stop.code:
            raise SystemExit(f"This failed: {line}") from None


if __name__ == "__main__":
    main()
