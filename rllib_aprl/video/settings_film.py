"""A video of one episode in physics of one's choosing, of a game or of a Gymnasium task."""

import itertools
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.games import Game, GameBatch
from rllib_aprl.games.tasks.game import TaskBatch
from rllib_aprl.video import encoding
from rllib_aprl.video.graphics import backend, photographer
from rllib_aprl.video.settings import SIZES, STEPS_PER_SECOND
from rllib_aprl.video.stage import Stage

_STEPS_PER_FRAME = 2


def check_filmable(game: Game) -> None:
    if game.solo:
        batch = game.make_batch(1)
        assert isinstance(batch, TaskBatch)
        env = batch.env(0).unwrapped
        if "rgb_array" not in env.metadata.get("render_modes", ()):
            raise InputError(f"{game.name} draws no pictures. Set evaluation.videos=false.")
        if not hasattr(env, "mujoco_renderer"):
            return
    os.environ["MUJOCO_GL"] = backend()  # which is where Gymnasium looks


def film_setting(matchup: Matchup, setting: Mapping[str, float], seed: int, path: Path) -> None:
    game = matchup.game
    check_filmable(game)

    def set_up(seated: Game, size: int, physics: str, threads: int) -> GameBatch:
        batch = game.batch_factory(seated, size, physics, threads)
        batch.set_parameters(np.array([0]), {k: np.array([v]) for k, v in setting.items()})
        return batch

    film = _film_task if game.solo else _film_game
    film(replace(matchup, game=replace(game, batch_factory=set_up)), seed, path)


def _film_game(matchup: Matchup, seed: int, path: Path) -> None:
    stage, size = Stage(matchup, "default"), SIZES["small"]
    with photographer(stage, size) as draw:
        moments = itertools.islice(stage.perform(seed), 0, None, _STEPS_PER_FRAME)
        encoding.encode((draw() for _ in moments), size, STEPS_PER_SECOND / _STEPS_PER_FRAME, path)


def _film_task(matchup: Matchup, seed: int, path: Path) -> None:
    match = matchup.replay(seed)
    assert isinstance(match.batch, TaskBatch)
    with match.batch.env(0).unwrapped as env:

        def draw() -> Image.Image:
            # Only for the moment: the lander would add exhaust to its world, and play differently.
            env.render_mode = "rgb_array"
            picture = Image.fromarray(np.asarray(env.render()))
            env.render_mode = None
            return picture.crop((0, 0, picture.width // 2 * 2, picture.height // 2 * 2))

        def frames() -> Iterator[Image.Image]:
            while not match.over:
                if match.play_turn().timesteps[0] % _STEPS_PER_FRAME == 0:
                    yield draw()

        rate = env.metadata.get("render_fps", STEPS_PER_SECOND) / _STEPS_PER_FRAME
        encoding.encode(frames(), draw().size, rate, path)
