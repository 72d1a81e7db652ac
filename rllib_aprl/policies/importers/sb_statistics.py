"""Finds and reads the observation statistics that Stable Baselines keeps beside a model."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from rllib_aprl.errors import InputError
from rllib_aprl.games import Seat
from rllib_aprl.policies.blueprint import Scaling
from rllib_aprl.policies.importers.containers import first_bytes, read_data, reading
from rllib_aprl.policies.importers.inert import Record, array_of, fields_of
from rllib_aprl.policies.importers.messages import tell_once
from rllib_aprl.policies.importers.saved_spaces import observation_parts

# Before a whole `VecNormalize` was saved, in Stable Baselines 2 and in OpenAI Baselines.
_OLDER_NAMES = ("obs_rms.pkl", "normalize.pkl")
_DEFAULTS = {"clip_obs": 10.0, "epsilon": 1e-8}


def scaling_for(model: Path, seat: Seat) -> Scaling | None:
    """Says which it uses, because a model without its statistics plays badly but does not fail."""
    if (path := _find(model)) is None:
        tell_once(f"{model} has no VecNormalize statistics beside it, so it sees raw observations.")
        return None
    with reading(path, "observation statistics"):
        scaling = _scaling(read_data(path), seat, path)
    if scaling is not None:
        tell_once(f"{model.name} normalises its observations by {path}.")
    return scaling


def _find(model: Path) -> Path | None:
    """Files that are named after the model come first. Those named after another never count."""
    folder = model.parent
    # The second folder is where RL Baselines3 Zoo puts them.
    pickles = sorted([*folder.glob("*.pkl"), *(folder / model.stem).glob("*.pkl")])
    saved = [p for p in pickles if p != model and b"VecNormalize" in first_bytes(p, 256)]
    others = {_subject(other) for other in folder.glob(f"*{model.suffix}") if other not in saved}
    own = [p for p in saved if p.parent != folder or _subject(p) == _subject(model)]
    unclaimed = [p for p in saved if _subject(p) not in others]
    found = own or [p for p in unclaimed if not _subject(p)] or unclaimed
    if len(found) > 1:
        raise InputError(
            f"{model} could go with {found[0].name} or {found[1].name}. Rename its own statistics "
            f"to {model.stem}_vecnormalize.pkl, or give it a folder of its own."
        )
    # By name too, so that a damaged file is reported and not passed over.
    names = (f"{model.stem}_vecnormalize.pkl", "vec_normalize.pkl", "vecnormalize.pkl")
    named = [folder / name for name in (*names, *_OLDER_NAMES) if (folder / name).exists()]
    return next(iter([*found, *named]), None)


def _subject(path: Path) -> str:
    """`rl_model_vecnormalize_100_steps.pkl` has the same as `rl_model_100_steps.zip`."""
    return re.sub(r"vec[-_]?norm(ali[sz]e)?|[-_. ]", "", path.stem.lower())


def _scaling(saved: dict[str, Any], seat: Seat, path: Path) -> Scaling | None:
    if not saved.get("norm_obs", True):
        return None
    moments = saved if "mean" in saved else saved["ob_rms" if "ob_rms" in saved else "obs_rms"]
    if moments is None:
        return None
    clip, epsilon = (float(array_of(saved.get(key, usual))) for key, usual in _DEFAULTS.items())

    def scale(part: Any) -> Scaling:
        mean, variance = (array_of(fields_of(part)[key]).ravel() for key in ("mean", "var"))
        if len(mean) > seat.observation_size:
            raise _misfit(path, len(mean), seat)
        return Scaling(mean, np.sqrt(variance + epsilon), np.full(len(mean), clip))

    space = saved.get("observation_space")
    if isinstance(space, Record) and space.kind == "Dict":
        parts = observation_parts(space)
        if (size := sum(part.size for part in parts)) != seat.observation_size:
            raise _misfit(path, size, seat)
        by_key = fields_of(moments)
        scaling = Scaling.joined(
            [scale(by_key[p.key]) if p.key in by_key else Scaling.none(p.size) for p in parts]
        )
    else:
        scaling = scale(moments)
    if len(scaling.mean) != seat.observation_size:
        raise _misfit(path, len(scaling.mean), seat)
    return scaling


def _misfit(path: Path, size: int, seat: Seat) -> InputError:
    return InputError(
        f"{path} has statistics for {size:,} observations, but '{seat.name}' has "
        f"{seat.observation_size:,}. If it is another model's, move it to another folder."
    )
