"""Reads an ONNX file, with what lies beside it, into one self-contained model."""

import json
import logging
import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import onnx

from rllib_aprl import files
from rllib_aprl.errors import InputError
from rllib_aprl.games import Game, Seat
from rllib_aprl.games.sampling import sample_positions
from rllib_aprl.policies.exported import COPY_FILE
from rllib_aprl.policies.importers import rl_zoo, sidecar
from rllib_aprl.policies.importers.containers import MAX_BYTES, read_file, reading
from rllib_aprl.policies.importers.messages import tell_how, tell_once
from rllib_aprl.policies.importers.onnx_editing import normalise
from rllib_aprl.policies.importers.onnx_fitting import TrialError
from rllib_aprl.policies.importers.onnx_outputs import SB3
from rllib_aprl.policies.importers.onnx_player import OnnxPlayer
from rllib_aprl.policies.importers.onnx_tracing import Tracer
from rllib_aprl.policies.importers.onnx_wiring import Wiring
from rllib_aprl.policies.importers.sb_statistics import scaling_for
from rllib_aprl.policies.onnx_graph import PRODUCER

FORMAT_VERSION = 1
RECORD_KEY = "rllib_aprl"  # in the metadata of a file that `export` wrote
MAX_NODES = 100_000

_DOMAINS = ("", "ai.onnx", "ai.onnx.ml", "com.microsoft")

_described: set[str] = set()  # fingerprints, so that a run's copy of a file is not described again


def read_player(file: Path, game: Game, seat: Seat) -> OnnxPlayer:
    with reading(file, "an ONNX policy"):
        content = read_file(file)
        model = onnx.load_model_from_string(content)
        record = _checked_record(file, model, game, seat)
        _check_operators(file, model)
        if _take_in_weights(file, model):
            content = model.SerializeToString()
        said = sidecar.read(file, Wiring).model_dump(exclude_unset=True)
        told = Wiring.model_validate(record.get("wiring", {}) | said)
        is_copy, seen = file.with_name(COPY_FILE).exists(), ""
        if is_copy and not said:
            player = _copy_without_wiring(content, game, seat, file, told)
        else:
            player = _tried(content, game, seat, file, told)
        if "statistics" in said or not (is_copy or record):
            player, seen = _with_statistics(player, model, seat, file, told)
    if not is_copy or (player.fingerprint() not in _described and model.producer_name != PRODUCER):
        tell_how(file, seen, *player.in_words)
    _described.add(player.fingerprint())
    return player


def _tried(content: bytes, game: Game, seat: Seat, file: Path, told: Wiring | None) -> OnnxPlayer:
    """A graph that looks positions up may fail on made-up ones, so the game's own decide."""
    try:
        return OnnxPlayer(content, seat, file, told)
    except TrialError:
        if not len(real := sample_positions(game, seat).observations):
            raise
    return OnnxPlayer(content, seat, file, told, real)


def _copy_without_wiring(
    content: bytes, game: Game, seat: Seat, file: Path, told: Wiring
) -> OnnxPlayer:
    """Release 0.1.0 made it, and the run's adversary learned against the way that played it."""
    player = _tried(content, game, seat, file, None)
    with suppress(InputError):  # it may well have been right about a file that leaves doubt
        if (
            OnnxPlayer(content, seat, file, told, player.trial).fingerprint()
            != player.fingerprint()
        ):
            tell_once(
                f"{file} was misread when its run was made, and is still played so in that run. "
                "The run says nothing of the real policy: attack the original file again.",
                logging.WARNING,
            )
    return player


def _with_statistics(
    player: OnnxPlayer, model: onnx.ModelProto, seat: Seat, file: Path, told: Wiring
) -> tuple[OnnxPlayer, str]:
    """Stable-Baselines3's manual leaves `VecNormalize` out of the graph, so it is put in front."""
    tracer, wiring = Tracer(model.graph), player.wiring
    lacks_them = tracer.uses(wiring.output[0], SB3) and any(
        map(tracer.reads_raw, wiring.observation)
    )
    if not lacks_them and "statistics" not in told.model_fields_set:
        return player, ""
    if (config := rl_zoo.config_of(file)) is not None:
        config.check_wrappers(file, fits=True, wrapped=told.wrapped)
    scaling, seen = scaling_for(file, player.fit.view.seat, told, config)
    if scaling is None:
        return player, seen
    normalise(model.graph, player.fit.senses, player.fit.view.widened(scaling))
    return OnnxPlayer(model.SerializeToString(), seat, file, wiring, player.trial), seen


def _checked_record(file: Path, model: onnx.ModelProto, game: Game, seat: Seat) -> dict[str, Any]:
    """It is empty unless `export` wrote the file."""
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    if RECORD_KEY not in metadata:
        return {}
    record: dict[str, Any] = json.loads(metadata[RECORD_KEY])
    files.check_version(file, record["format_version"], FORMAT_VERSION)
    if record["family"] != game.family or (record["seat"] != seat.name and not game.symmetric):
        raise InputError(
            f"{file} plays '{record['seat']}' in {record['game']}, not '{seat.name}' in "
            f"{game.name}. Name that game and seat, or another player."
        )
    return record


def _nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    waiting = [*model.graph.node, *(node for f in model.functions for node in f.node)]
    while waiting:
        yield (node := waiting.pop())
        waiting += (inner for graph in _subgraphs(node) for inner in graph.node)


def _subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [graph for attribute in node.attribute for graph in (attribute.g, *attribute.graphs)]


def _check_operators(file: Path, model: onnx.ModelProto) -> None:
    own = {function.domain for function in model.functions}
    operators = [(node.domain, node.op_type) for node in _nodes(model)]
    if len(operators) > MAX_NODES:
        raise InputError(f"{file} is over the limit of {MAX_NODES:,} operations.")
    for domain, name in operators:
        if name in ("Loop", "EPContext") or domain not in (*_DOMAINS, *own):
            raise InputError(
                f"{file} uses the operator {name[:40]!r}, which is not run here: it may have no "
                "end, or need other code. Export it with standard operators and no Loop."
            )


def _take_in_weights(file: Path, model: onnx.ModelProto) -> bool:
    """Torch puts weights in a second file. Only one beside the model is read."""
    graphs = [model.graph, *(graph for node in _nodes(model) for graph in _subgraphs(node))]
    attributes = [attribute for node in _nodes(model) for attribute in node.attribute]
    attributes += (attribute for f in model.functions for attribute in f.attribute_proto)
    sparse = [each for graph in graphs for each in graph.sparse_initializer]
    sparse += (each for a in attributes for each in (a.sparse_tensor, *a.sparse_tensors))
    tensors = [tensor for graph in graphs for tensor in graph.initializer]
    tensors += (tensor for attribute in attributes for tensor in (attribute.t, *attribute.tensors))
    tensors += (tensor for each in sparse for tensor in (each.values, each.indices))
    if sum(abs(math.prod(each.dims[:32])) for each in (*tensors, *sparse)) > MAX_BYTES:
        raise InputError(f"{file} is over the limit of {MAX_BYTES:,} numbers.")
    outside = [tensor for tensor in tensors if tensor.data_location == tensor.EXTERNAL]
    contents: dict[Path, bytes] = {}
    allowance = MAX_BYTES
    for tensor in outside:
        where = {entry.key: entry.value for entry in tensor.external_data}
        path = (file.parent / where["location"]).resolve()
        if path.parent != file.parent.resolve():
            raise InputError(f"{file} keeps weights outside its folder. Export it as one file.")
        if path not in contents:
            contents[path] = files.read_limited(path, MAX_BYTES - sum(map(len, contents.values())))
        start = int(where.get("offset", 0))
        weights = contents[path][start : start + int(where.get("length", MAX_BYTES))]
        if (allowance := allowance - len(weights)) < 0:
            raise InputError(f"{file} has weights over the limit of {MAX_BYTES:,} bytes.")
        tensor.raw_data, tensor.data_location = weights, tensor.DEFAULT
        del tensor.external_data[:]
    return bool(outside)
