"""What RLlib's connectors did between a game and a network."""

import base64
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Space, Tuple
from numpy.typing import NDArray

from rllib_aprl.errors import InputError
from rllib_aprl.games import Seat
from rllib_aprl.games.base import seat_name
from rllib_aprl.policies.importers.containers import read_data, read_npy
from rllib_aprl.policies.importers.inert import array_of, fields_of, text_of
from rllib_aprl.policies.importers.messages import UnsupportedError
from rllib_aprl.policies.importers.saved_spaces import ObservationView
from rllib_aprl.policies.importers.weights import Scaling

MAKER_FILE = "class_and_ctor_args.pkl"

_FILTER, _OLD_FILTER = "MeanStdFilter", "MeanStdObservationFilterAgentConnector"
_ACTIONS, _OLD_ACTIONS = "NormalizeAndClipActions", "NormalizeActionsConnector"
_FLATTEN = "FlattenObservations"
# These only move values about, or do what a game does anyway.
_PLUMBING = {
    *("AddObservationsFromEpisodesToBatch", "AddTimeDimToBatchAndZeroPad", "GetActions"),
    *("AddStatesFromEpisodesToBatch", "AgentToModuleMapping", "ModuleToAgentUnmapping"),
    *("BatchIndividualItems", "UnBatchToIndividualItems", "NumpyToTensor", "TensorToNumpy"),
    *("RemoveSingleTsTimeRankFromBatch", "ListifyDataForVectorEnv"),
    *("ObsPreprocessorConnector", "StateBufferConnector", "ViewRequirementAgentConnector"),
    *("ConvertToNumpyConnector", "ClipActionsConnector", "ImmutableActionsConnector"),
    "ClipRewardAgentConnector",
}
_EPSILON = 1e-6  # which RLlib adds to a deviation
_MAX_ARRAY_BYTES = 1 << 20


@dataclass(frozen=True)
class Connectors:
    scaling: Scaling | None
    stretches: bool  # whether actions from -1 to 1 are spread over the seat's bounds
    alone: bool = False  # whether these are only the defaults, for a module saved on its own
    files: tuple[Path, ...] = ()  # from which they were read, if not the policy's

    def scaling_of(self, view: ObservationView) -> Scaling | None:
        """A filter may have seen an `action_mask` that the network did not."""
        if self.scaling is None or len(self.scaling.mean) == len(view.entries):
            return self.scaling
        return Scaling(*(values[view.columns] for values in self.scaling))

    @property
    def in_words(self) -> str:
        seen = (
            "raw observations" if self.scaling is None else "observations normalised by its filter"
        )
        stretched = "; outputs rescaled from ±1 to the bounds" * self.stretches
        return seen + stretched + " (RLlib's defaults: it lies outside a checkpoint)" * self.alone


def of_algorithm(algorithm: Path | None, module: Path, seat: Seat) -> Connectors:
    """In the new API stack, where the module itself does not know them."""
    _check_order(module, seat.original_spaces[0])
    if algorithm is None:
        return Connectors(None, _can_stretch(module, seat), alone=True)
    holder = algorithm / "env_runner" if (algorithm / "env_runner").is_dir() else algorithm
    inward, outward = holder / "env_to_module_connector", holder / "module_to_env_connector"
    settings: dict[str, dict[str, Any]] = {}
    for pipeline in (inward, outward):
        _, arguments = read_data(pipeline / MAKER_FILE)["ctor_args_and_kwargs"]
        for kind, _, options in arguments["connectors"]:
            known = kind.kind in (*_PLUMBING, _FILTER, _FLATTEN, _ACTIONS)
            if not known or not kind.name.startswith("ray.rllib.") or kind.kind in settings:
                raise UnsupportedError(module, f"the connector {text_of(kind)}")
            settings[kind.kind] = options
    scaling = None
    if _FILTER in settings:
        state = _for_seat(read_data(inward / _FILTER / "state.pkl"), module, seat)
        keys = ("running_stats", "de_mean_to_zero", "de_std_to_one", "clip_by_value")
        scaling = _scaling(module, seat, *(state[key] for key in keys))
    stretches = settings.get(_ACTIONS, {}).get("normalize_actions", False)
    files = (inward / MAKER_FILE, outward / MAKER_FILE, *inward.glob(f"{_FILTER}/state.pkl"))
    return Connectors(scaling, bool(stretches) and _can_stretch(module, seat), files=files)


def of_policy(policy: Path, state: dict[str, Any], seat: Seat) -> Connectors:
    """In the old API stack."""
    _check_order(policy, seat.original_spaces[0])
    if not (pipelines := state.get("connector_configs")):
        raise UnsupportedError(policy, "the form of a policy that ran without connectors")
    settings = {
        text_of(name): each for side in ("agent", "action") for name, each in pipelines[side][1]
    }
    for name in settings:
        if name not in (*_PLUMBING, _OLD_FILTER, _OLD_ACTIONS):
            raise UnsupportedError(policy, f"the connector {name}")
    scaling = None
    if _OLD_FILTER in settings:
        keys = ("running_stats", "demean", "destd", "clip")
        scaling = _scaling(policy, seat, *(settings[_OLD_FILTER][key] for key in keys))
    return Connectors(scaling, _OLD_ACTIONS in settings and _can_stretch(policy, seat))


def _check_order(path: Path, space: Space[Any]) -> None:
    """RLlib flattens a `Dict` by its sorted keys, and a seat in the space's own order."""
    if isinstance(space, Dict) and list(space.spaces) != sorted(space.spaces):
        raise InputError(
            f"{path} reads a Dict's parts in sorted order, and they cannot be reordered here. List "
            f"the game's as {sorted(space.spaces)}."
        )
    if isinstance(space, Dict | Tuple):
        for part in space.spaces.values() if isinstance(space, Dict) else space.spaces:
            _check_order(path, part)


def _can_stretch(path: Path, seat: Seat) -> bool:
    if seat.choices or not np.isfinite(seat.action_bounds).all():
        return False
    if np.dtype(seat.original_spaces[1].dtype).kind != "f":
        raise UnsupportedError(path, "normalised actions in a Box of integers")
    return True


def _for_seat(by_agent: Any, path: Path, seat: Seat) -> dict[str, Any]:
    for agent, state in fields_of(by_agent).items():
        if agent is None or (isinstance(agent, str | int) and seat_name(agent) == seat.name):
            return fields_of(state)
    raise InputError(
        f"{path} has no observation statistics for an agent called '{seat.name}'. Name the game "
        "and seat that it was trained for."
    )


def _scaling(path: Path, seat: Seat, parts: Any, centre: bool, divide: bool, clip: Any) -> Scaling:
    size, means, stds = seat.observation_size, [], []
    for part in parts:
        means.append(_array(part["mean_array"]))
        count = max(int(array_of(part["num_pushes"])) - 1, 1)
        # Despite its name, the older field holds the same sum.
        squares = part["std_array" if "std_array" in part else "sum_sq_diff_array"]
        stds.append(np.sqrt(_array(squares) / count) + _EPSILON)
        if sum(map(len, means)) > size or not len(means[-1]):
            break
    mean, std = np.hstack(means), np.hstack(stds)
    if ObservationView.fitting(seat, len(mean)) is None:
        raise InputError(
            f"{path} has statistics for other observations than the {size:,} of '{seat.name}'. "
            "Name the game and seat that it was trained for."
        )
    size, limit = len(mean), float(array_of(clip)) if clip else np.inf
    return Scaling(mean * bool(centre), std if divide else np.ones(size), np.full(size, limit))


def _array(text: str) -> NDArray[Any]:
    content = zlib.decompressobj().decompress(base64.b64decode(text), _MAX_ARRAY_BYTES)
    return read_npy(content).ravel()
