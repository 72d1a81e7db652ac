"""A video of one episode in physics of one's choosing, of a game or of a Gymnasium task."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from rllib_aprl.errors import InputError, RunError
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.games import Game, GameBatch, showing
from rllib_aprl.video import encoding
from rllib_aprl.video.captions import framed
from rllib_aprl.video.graphics import backend
from rllib_aprl.video.replay import Cue
from rllib_aprl.video.settings import SIZES
from rllib_aprl.video.shows import open_show

_STEPS_PER_FRAME = 2


def check_filmable(game: Game) -> None:
    if game.solo:
        env = showing.layers(game.make_batch(1), 0)[0].unwrapped
        if "rgb_array" not in env.metadata.get("render_modes", ()):
            raise InputError(f"{game.name} draws no pictures. Set evaluation.videos=false.")
        if not hasattr(env, "mujoco_renderer"):
            return
    backend()


def film_setting(matchup: Matchup, setting: Mapping[str, float], seed: int, path: Path) -> None:
    game = matchup.game
    check_filmable(game)

    def set_up(seated: Game, size: int, physics: str, threads: int) -> GameBatch:
        batch = game.batch_factory(seated, size, physics, threads)
        batch.set_parameters(np.array([0]), {k: np.array([v]) for k, v in setting.items()})
        return batch

    size = SIZES["small"]
    with open_show(replace(matchup, game=replace(game, batch_factory=set_up)), size) as show:
        if show.fault:
            raise RunError(show.fault)
        shown = itertools.islice(show.play(Cue(seed)), 0, None, _STEPS_PER_FRAME)
        frames = (framed(show.picture(), size, None) for _ in shown)
        encoding.encode(frames, size, show.rate / _STEPS_PER_FRAME, path)
