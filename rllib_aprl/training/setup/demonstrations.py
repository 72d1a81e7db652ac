"""The recorded steps that a learner imitates."""

import numpy as np

from rllib_aprl.arrays import Floats
from rllib_aprl.config import TrainConfig
from rllib_aprl.errors import InputError
from rllib_aprl.games import Game, Seat
from rllib_aprl.rollout.trajectories import read_episodes
from rllib_aprl.runs.s3.session import readable

MAX_BYTES = 2 << 30

_FIX = "Record some with: rllib_aprl score GAME --victim P --opponent P --trajectories FILE"


def read_demonstrations(
    config: TrainConfig, game: Game, seat: Seat
) -> tuple[Floats, Floats] | None:
    """`seat`'s observations and actions; where seats are alike and it has none, another's."""
    if config.imitation.trajectories is None:
        return None
    if not (path := readable(config.imitation.trajectories)).is_file():
        raise InputError(f"imitation.trajectories: {path} does not exist. {_FIX}")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 30} GiB. Record fewer episodes.")
    for name in (seat.name, *(game.seat_names if game.symmetric else ())):
        if episodes := [steps for _, steps in read_episodes(path, name) if "actions" in steps]:
            break
    else:
        raise InputError(f"{path} holds no actions of the {seat.name}. {_FIX}")
    observations, actions = (
        np.concatenate([steps[key] for steps in episodes]) for key in ("observations", "actions")
    )
    sizes = observations.shape[1:], actions.shape[1:]
    if sizes != ((seat.observation_size,), (seat.action_size,)):
        raise InputError(f"{path} was recorded in another game than {game.name}. {_FIX}")
    if not (np.isfinite(observations).all() and np.isfinite(actions).all()):
        raise InputError(f"{path} holds numbers that are not finite. {_FIX}")
    return observations.astype(seat.observation_space.dtype, copy=False), actions.astype("f4")
