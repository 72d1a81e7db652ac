"""What RL Baselines Zoo and RL Baselines3 Zoo keep beside a model, and what that asks of a game."""

import ast
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from rllib_aprl import files
from rllib_aprl.config import yaml_text
from rllib_aprl.errors import InputError
from rllib_aprl.policies.importers import sidecar
from rllib_aprl.policies.importers.containers import first_bytes, reading

CONFIG = "config.yml"
CONTENTS = (CONFIG, "vecnormalize.pkl", "obs_rms.pkl")
_WRAPPER_KEYS = ("env_wrapper", "vec_env_wrapper")
_ITS_KEYS = {"n_timesteps", "policy", "normalize", "frame_stack", *_WRAPPER_KEYS}
_SNAPSHOT = re.compile(r"best_model|rl_model_\d+_steps")
# These change rewards, endings or logs, or do what is done here anyway.
_HARMLESS = {
    *("Monitor", "VecMonitor", "RecordEpisodeStatistics", "PlotActionWrapper", "VecCheckNan"),
    *("TimeLimit", "DoneOnSuccessWrapper", "TruncatedOnSuccessWrapper", "DelayedRewardWrapper"),
    *("TransformReward", "NormalizeReward", "ClipReward", "FlattenObservation", "ClipAction"),
}
# A game that lacks one of these has an observation of another size.
_RESIZING = {"TimeFeatureWrapper", "HistoryWrapper", "HistoryWrapperObsDict"}


@dataclass(frozen=True)
class ZooConfig:
    path: Path
    normalize: dict[str, Any] | None  # `VecNormalize`'s arguments, if it scaled observations
    frames: int
    wrappers: tuple[str, ...]  # those that change what the model sees or does

    def check_wrappers(self, model: Path, fits: bool, wrapped: bool) -> None:
        """`fits` is whether the game's observation has the size that the model reads."""
        unseen = [name for name in self.wrappers if not (fits and (wrapped or name in _RESIZING))]
        if unseen:
            then = f", and then say so: {sidecar.way_out(model, 'wrapped', True)}" if fits else "."
            raise InputError(
                f"{model} was trained in {', '.join(unseen[:5])}, says {self.path}. Wrappers are "
                f"code, and are not applied here. Name a game that includes them{then}"
            )


def folders_of(model: Path) -> list[Path]:
    """There should be one. It is called after the final model, and serves the snapshots too."""
    if _is_zoo_folder(own := model.with_suffix("")):
        return [own]
    beside = sorted(model.parent.glob("*/")) if _SNAPSHOT.fullmatch(model.stem) else []
    return [each for each in beside if _is_zoo_folder(each) and not _holds_a_model(each)]


def config_of(model: Path) -> ZooConfig | None:
    folders = folders_of(model)
    if len(folders) != 1 or not (path := folders[0] / CONFIG).is_file():
        path = model.with_name(CONFIG)  # as on the Hugging Face Hub
        if b"n_timesteps" not in first_bytes(path, yaml_text.MAX_BYTES):
            return None
    with reading(path, "RL Zoo's config"):
        # This loader ignores tags, so the `OrderedDict` comes as its one argument: a list of pairs.
        saved = yaml.load(files.read_limited(path, yaml_text.MAX_BYTES), yaml.BaseLoader) or {}
        if isinstance(saved, list):
            saved = dict(saved[0])
        elif not _ITS_KEYS & saved.keys():
            return None
        wrappers = [name for key in _WRAPPER_KEYS for name in _wrappers(saved.get(key))]
        return ZooConfig(
            path,
            _normalize(saved.get("normalize")),
            max(int(_value(saved.get("frame_stack")) or 1), 1),
            tuple(name for name in wrappers if name not in _HARMLESS),
        )


def _is_zoo_folder(folder: Path) -> bool:
    return any(path.name in CONTENTS for path in folder.glob("*"))


def _holds_a_model(folder: Path) -> bool:
    """Then it is another run's, which keeps its files side by side."""
    return any(folder.glob("*.zip")) or (folder / "model.pkl").exists()


def _value(text: Any) -> Any:
    """Of a scalar. Any other text stays as it is."""
    words = {"true": True, "yes": True, "false": False, "no": False, "null": None, "~": None}
    return words.get(text.lower(), text) if isinstance(text, str) else text


def _normalize(saved: Any) -> dict[str, Any] | None:
    if not (saved := _value(saved)):
        return None
    if isinstance(saved, str):  # Python, which the zoos evaluate
        node = ast.parse(saved, mode="eval").body
        if isinstance(node, ast.Call):
            saved = {each.arg: ast.literal_eval(each.value) for each in node.keywords}
        else:
            saved = ast.literal_eval(node)
    arguments = {} if saved is True else saved
    if not _value(arguments.get("norm_obs", True)):
        return None
    return {key: float(arguments[key]) for key in ("clip_obs", "epsilon") if key in arguments}


def _wrappers(saved: Any) -> list[str]:
    """One or a list, each a class's path or a mapping of that to its arguments."""
    entries = saved if isinstance(saved, list) else [] if _value(saved) is None else [saved]
    paths = (next(iter(each)) if isinstance(each, dict) else each for each in entries)
    return [path.rpartition(".")[2][:60] or "a wrapper of its author" for path in paths]
