"""Finds an ONNX file, and reads it into one self-contained model."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from rllib_aprl import files
from rllib_aprl.errors import InputError
from rllib_aprl.games import Game, Seat
from rllib_aprl.policies.base import Player
from rllib_aprl.policies.importers.containers import MAX_BYTES, read_file, reading
from rllib_aprl.policies.importers.messages import tell_once

if TYPE_CHECKING:
    import onnx

SUFFIX = ".onnx"
COPY_NAME = "policy.onnx"  # in a run's copy of its player
FORMAT_VERSION = 1
RECORD_KEY = "rllib_aprl"  # in the metadata of a file that `export` wrote
MAX_NODES = 100_000

_DOMAINS = ("", "ai.onnx", "ai.onnx.ml", "com.microsoft")
_RANDOM = ("Random", "Multinomial", "Bernoulli")


def recognises(path: Path) -> bool:
    return bool(_files_at(path))


def load(path: Path, game: Game, seat: Seat) -> Player:
    # Imported late, since most commands never need ONNX's libraries.
    import onnx

    from rllib_aprl.policies.importers.onnx_player import OnnxPlayer

    file, *others = _files_at(path)
    if others:
        raise InputError(f"{path} holds several ONNX files. Name one, such as {file}.")
    with reading(file, "an ONNX policy"):
        content = read_file(file)
        model = onnx.load_model_from_string(content)
        _check_record(file, model, game, seat)
        _check_operators(file, model)
        if _take_in_weights(file, model):
            content = model.SerializeToString()
        return OnnxPlayer(content, seat, str(file))


def _files_at(path: Path) -> list[Path]:
    candidates = sorted(path.glob("*")) if path.is_dir() else [path]
    return [file for file in candidates if file.suffix.lower() == SUFFIX]


def _check_record(file: Path, model: "onnx.ModelProto", game: Game, seat: Seat) -> None:
    for entry in model.metadata_props:
        if entry.key != RECORD_KEY:
            continue
        record = json.loads(entry.value)
        files.check_version(file, record["format_version"], FORMAT_VERSION)
        if record["family"] != game.family or (record["seat"] != seat.name and not game.symmetric):
            raise InputError(
                f"{file} plays '{record['seat']}' in {record['game']}, not '{seat.name}' in "
                f"{game.name}. Name that game and seat, or another player."
            )


def _nodes(model: "onnx.ModelProto") -> Iterator["onnx.NodeProto"]:
    waiting = [*model.graph.node, *(node for f in model.functions for node in f.node)]
    while waiting:
        yield (node := waiting.pop())
        waiting += (inner for graph in _subgraphs(node) for inner in graph.node)


def _subgraphs(node: "onnx.NodeProto") -> list["onnx.GraphProto"]:
    return [graph for attribute in node.attribute for graph in (attribute.g, *attribute.graphs)]


def _check_operators(file: Path, model: "onnx.ModelProto") -> None:
    own = {function.domain for function in model.functions}
    operators = [(node.domain, node.op_type) for node in _nodes(model)]
    if len(operators) > MAX_NODES:
        raise InputError(f"{file} is over the limit of {MAX_NODES:,} operations.")
    for domain, name in operators:
        if name in ("Loop", "EPContext") or domain not in (*_DOMAINS, *own):
            raise InputError(
                f"{file} uses the operator {name[:40]!r}, which may run without end or need other "
                "code. Export it with standard operators and no Loop."
            )
    if any(name.startswith(_RANDOM) for _, name in operators):
        tell_once(
            f"{file} draws random numbers of its own, so seeds and --deterministic do not hold for "
            "it. Export its `logits`, or its `mean` and `log_std`, to have it sampled repeatably."
        )


def _take_in_weights(file: Path, model: "onnx.ModelProto") -> bool:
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
