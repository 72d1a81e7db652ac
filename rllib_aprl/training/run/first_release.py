"""Reads the first release's checkpoints: their state, and the config that only they recorded."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from rllib_aprl import files
from rllib_aprl.config import TrainConfig
from rllib_aprl.config.loading import flatten
from rllib_aprl.config.schema import ADJUSTABLE, EVOLUTION
from rllib_aprl.policies.importers.inert import Record, read_pickle
from rllib_aprl.runs import Checkpoint
from rllib_aprl.training.run.restoring import MAX_BYTES, MAX_OPCODES, OWN_STATE, STATE_VERSION

# In version 1 a callback's state went by the name of its class.
_FIRST_CALLBACKS = {
    "PerturbVictim": "victim_noise",
    "TendPool": "pool",
    "RandomiseActively": "randomisation",
    "ShapeRewards": "shaping",
}


def upgrade(state: dict[str, Any], config: TrainConfig) -> None:
    """In place, from version 1, in which the search was a part of PPO and TRPO."""
    own, learning = state[OWN_STATE], state["learner_group"]["learner"]
    weights = learning["rl_module"].get("adversary", {})
    if "routine.frames" in weights:  # some of version 2 lack it too
        weights.setdefault("routine.restart", np.zeros((), np.int64))
    if "format_version" in own:
        return
    searching = own.get("posed_last") or own["steps"] < config.search_steps
    own |= {"format_version": STATE_VERSION, "method": EVOLUTION if searching else config.learner}
    own["callbacks"] = {_FIRST_CALLBACKS.get(k, k): saved for k, saved in own["callbacks"].items()}
    if curriculum := own["callbacks"].get("randomisation", {}).get("curriculum"):
        curriculum["discriminator"] = curriculum.pop("judge")
    for key in [key for key in weights if key.startswith("routine.brood.")]:
        weights[key.replace("brood", "population")] = weights.pop(key)
    if searching and config.learner == "trpo":  # it held the value's weights alone
        del learning["optimizer"]["adversary_default_optimizer"]


def edits(config: TrainConfig, checkpoint: Checkpoint) -> Iterator[str]:
    """In words, the settings with which the checkpoint was not trained, though it had to be."""
    trained = _pickled_config(checkpoint)
    for key, value in flatten(config.model_dump(exclude=set(ADJUSTABLE))) if trained else ():
        was = trained
        for part in key.split("."):
            was = _fields(was).get(part)
        if isinstance(was, int | float | str) and was != value:
            yield f"{key} from {was} to {value}"


def _pickled_config(checkpoint: Checkpoint) -> Any:
    content = files.read_limited(checkpoint.path / "class_and_ctor_args.pkl", MAX_BYTES)
    waiting, seen = [], set()
    with suppress(ValueError):  # it may hold a user's player, which can be anything
        waiting.append(pickled := read_pickle(content, MAX_OPCODES))
        seen.add(id(pickled))
    while waiting:
        value = waiting.pop()
        if isinstance(value, Record):
            if value.kind == TrainConfig.__name__ and value.state:
                return value
            inside = [value.arguments, value.state]
        else:
            inside = list(value.values() if isinstance(value, dict) else value)
        fresh = [each for each in inside if isinstance(each, Record | dict | list | tuple)]
        waiting += (each for each in fresh if id(each) not in seen)
        seen.update(map(id, fresh))
    return None


def _fields(value: Any) -> dict[Any, Any]:
    """Of a pickled section, or of a mapping within one."""
    if isinstance(value, Record) and isinstance(value.state, dict):
        value = value.state.get("__dict__")
    return value if isinstance(value, dict) else {}
