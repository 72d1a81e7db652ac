"""Finds and reads the observation statistics that Stable Baselines keeps beside a model."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from rllib_aprl.errors import InputError
from rllib_aprl.games import Seat
from rllib_aprl.policies.importers import rl_zoo
from rllib_aprl.policies.importers.containers import first_bytes, read_data, reading
from rllib_aprl.policies.importers.inert import Record, array_of, fields_of
from rllib_aprl.policies.importers.saved_spaces import observation_parts
from rllib_aprl.policies.importers.sidecar import Sidecar, path_of, way_out
from rllib_aprl.policies.importers.weights import Scaling

# The last two are from before a whole `VecNormalize` was saved, in Stable Baselines 2 and in OpenAI
# Baselines.
_NAMES = ("vec_normalize.pkl", "vecnormalize.pkl", "obs_rms.pkl", "normalize.pkl")
_DEFAULTS = {"clip_obs": 10.0, "epsilon": 1e-8}


def scaling_for(
    model: Path, seat: Seat, told: Sidecar, config: rl_zoo.ZooConfig | None, needed: bool = False
) -> tuple[Scaling | None, str]:
    """With a phrase that says which. `needed` is whether the model shows that it had any."""
    if not isinstance(path := statistics_file(model, told, config, needed), Path):
        return None, path
    with reading(path, "observation statistics"):
        arguments = (config and config.normalize) or {}
        scaling = _scaling(arguments | read_data(path), seat, path)
    if scaling is None:
        return None, f"raw observations, as {path} says"
    return scaling, f"observations normalised by {path}"


def statistics_file(
    model: Path, told: Sidecar, config: rl_zoo.ZooConfig | None, needed: bool = False
) -> Path | str:
    """Or else a phrase that says why it has none."""
    if "statistics" in told.model_fields_set:
        if told.statistics is None:
            return "raw observations"
        return model.parent / Path(told.statistics).expanduser()
    if config is not None and config.normalize is None:
        return f"raw observations, as {config.path} says"
    if found := _find(model):
        return found
    if needed or config is not None:
        raise InputError(
            f"{model} was trained under VecNormalize, but no statistics lie beside it. Name their "
            "file, or `none` if only rewards were normalised: "
            + way_out(model, "statistics", "PATH/vec_normalize.pkl")
        )
    return "raw observations, as no VecNormalize statistics lie beside it"


def _find(model: Path) -> Path | None:
    """Files that are named after the model come first. Those named after another never count."""
    folder = model.parent
    saved = _saved_in(folder, model)
    models = [*folder.glob(f"*{model.suffix}"), *folder.glob("*.zip")]
    others = {_evaluation(other) for other in models if other not in saved}
    found = [p for p in saved if _evaluation(p) == _evaluation(model)]
    found += _saved_in(folder / model.stem, model)
    for zoo in [] if found else rl_zoo.folders_of(model):
        found += [zoo / name for name in _NAMES if (zoo / name).exists()][:1]
    # A checkpoint's statistics are its own even when the checkpoint has been deleted.
    unclaimed = [p for p in saved if _evaluation(p) not in others and not p.stem.endswith("_steps")]
    found = found or [p for p in unclaimed if not _evaluation(p)] or unclaimed
    if len(found) > 1:
        first, second = (path.relative_to(folder) for path in found[:2])
        raise InputError(
            f"{model} could go with {first} or {second}. Name its own statistics, or `none`: "
            + way_out(model, "statistics", str(first))
        )
    # By name too, so that a damaged file is reported and not passed over.
    named = [folder / name for name in _usual_names(model) if (folder / name).exists()]
    return next(iter([*found, *named]), None)


def companions(model: Path) -> list[str]:
    """From its folder, the files that may decide how it plays, where that cannot be listed."""
    if model.suffix.lower() not in (".zip", ".pkl", ".npy", ".onnx"):
        return []
    zoo = (f"{model.stem}/{name}" for name in rl_zoo.CONTENTS)
    return [path_of(model).name, *_usual_names(model), rl_zoo.CONFIG, *zoo]


def own_name(model: Path) -> str:
    """Of the statistics that are this model's and no other's."""
    return re.sub(r"_(?=\d+_steps$)|$", "_vecnormalize_", model.stem, count=1).rstrip("_") + ".pkl"


def _usual_names(model: Path) -> tuple[str, ...]:
    return own_name(model), *_NAMES


def _saved_in(folder: Path, model: Path) -> list[Path]:
    pickles = sorted(folder.glob("*.pkl"))
    return [path for path in pickles if path != model and b"VecNormalize" in first_bytes(path, 256)]


def _evaluation(path: Path) -> str:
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
        f"{seat.observation_size:,}. If it is another model's, move it to another folder. If the "
        "game stacks frames, name it without that."
    )
