"""Changes to someone else's graph: inputs for random numbers and legal moves, and statistics."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from rllib_aprl.policies.distributions import IMPOSSIBLE
from rllib_aprl.policies.importers.onnx_tracing import Tracer
from rllib_aprl.policies.importers.onnx_wiring import Draw, Port, Sense
from rllib_aprl.policies.importers.weights import Scaling

RANDOM = (
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
    *("Multinomial", "Bernoulli"),
)

_CHOOSERS = ("ArgMax", "Multinomial")
_OURS = "rllib_aprl/"  # before the names of what is added


def random_tensors(graph: onnx.GraphProto) -> list[str]:
    """Those whose shapes say how many numbers are drawn."""
    nodes = (node for node in graph.node if node.op_type in RANDOM)
    return [node.input[0] if node.op_type == "Multinomial" else node.output[0] for node in nodes]


def chosen_from(graph: onnx.GraphProto) -> list[str]:
    """The tensors of scores among which the graph itself chooses."""
    return [node.input[0] for node in graph.node if node.op_type in _CHOOSERS]


def feed_legal(
    graph: onnx.GraphProto, outputs: Collection[str], options: int, examples: dict[str, Any]
) -> list[Port]:
    """Masks the scores, where one of `outputs` is a choice among all the `options` and no more.

    `examples` has one game's `chosen_from`, and is given the masked ones.
    """
    tracer = Tracer(graph)
    choices = {
        each for name in outputs if len(found := tracer.origins(name)) == 1 for each in found
    }
    nodes: list[onnx.NodeProto] = []
    ports: list[Port] = []
    for node in graph.node:
        chooses = node.op_type in _CHOOSERS and node.output[0] in choices
        scores = examples[node.input[0]] if chooses else np.zeros(0)
        if scores.size == options and scores.dtype in (np.float32, np.float64):
            chain = _Chain(f"legal_{len(ports)}")
            ports.append(Port(chain.name, np.dtype(bool), (1, options), 0))
            graph.input.append(
                helper.make_tensor_value_info(chain.name, TensorProto.BOOL, (None, None))
            )
            legal = chain.add("Reshape", chain.name, chain.add("Shape", node.input[0]))
            floor, lower = (chain.constant(np.array(IMPOSSIBLE * n, scores.dtype)) for n in (1, 2))
            node.input[0] = chain.add("Where", legal, chain.add("Max", node.input[0], floor), lower)
            examples[node.input[0]] = scores
            nodes += chain.nodes
        nodes.append(node)
    _set_nodes(graph, nodes)
    return ports


def feed_draws(graph: onnx.GraphProto, examples: Mapping[str, Any]) -> list[Draw]:
    """Replaces each random operator. `examples` has one game's `random_tensors`."""
    nodes: list[onnx.NodeProto] = []
    draws: list[Draw] = []
    for node in graph.node:
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        if node.op_type not in RANDOM or attributes.get("sample_size", 1) != 1:
            nodes.append(node)
            continue
        chain = _Chain(f"draw_{len(draws)}")
        example = examples[node.input[0] if node.op_type == "Multinomial" else node.output[0]]
        like = helper.np_dtype_to_tensor_dtype(example.dtype)
        port = Port(chain.name, np.dtype(np.float32), (1, example.size), 0)
        graph.input.append(
            helper.make_tensor_value_info(port.name, TensorProto.FLOAT, (None, None))
        )
        if node.input:
            shape = chain.add("Shape", node.input[0])
        else:
            shape = chain.constant(np.array(example.shape, np.int64))
        noise = chain.add("Reshape", port.name, shape)
        if node.op_type == "Multinomial":
            noisy = chain.add("Add", chain.add("Cast", node.input[0], to=TensorProto.FLOAT), noise)
            result, like = (
                chain.add("ArgMax", noisy, axis=1),
                attributes.get("dtype", TensorProto.INT32),
            )
            draws.append(Draw(port, "gumbel"))
        elif node.op_type == "Bernoulli":
            result = chain.add(
                "Less", noise, chain.add("Cast", node.input[0], to=TensorProto.FLOAT)
            )
            draws.append(Draw(port, "uniform", 0.5, 1.0))
        elif node.op_type.startswith("RandomNormal"):
            result = noise
            draws.append(
                Draw(port, "normal", attributes.get("mean", 0), attributes.get("scale", 1))
            )
        else:
            result, low, high = noise, attributes.get("low", 0), attributes.get("high", 1)
            draws.append(Draw(port, "uniform", (low + high) / 2, high - low))
        nodes += [*chain.nodes, helper.make_node("Cast", [result], node.output, to=like)]
    _set_nodes(graph, nodes)
    return draws


def normalise(graph: onnx.GraphProto, senses: tuple[Sense, ...], scaling: Scaling) -> None:
    """Discrete entries that are taken by number are left alone, as `VecNormalize` leaves them."""
    continuous = (sense for sense in senses if sense.port.dtype.kind == "f" and not sense.options)
    for number, sense in enumerate(continuous):
        port, chain = sense.port, _Chain(f"scaling_{number}")
        mean, std, high, low = (
            chain.constant(sense.feed(values[None]))
            for values in (scaling.mean, scaling.std, scaling.clip, -scaling.clip)
        )
        scaled = chain.add("Div", chain.add("Sub", port.name, mean), std)
        clipped = chain.add("Min", chain.add("Max", scaled, low), high)
        for node in graph.node:
            node.input[:] = [clipped if name == port.name else name for name in node.input]
        _set_nodes(graph, [*chain.nodes, *graph.node])


class _Chain:
    """New nodes, in order. Each method returns the name of the tensor that it makes."""

    def __init__(self, name: str) -> None:
        self.name = _OURS + name
        self.nodes: list[onnx.NodeProto] = []

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"{self.name}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(self, values: Any) -> str:
        return self.add("Constant", value=numpy_helper.from_array(values))


def _set_nodes(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> None:
    copies = onnx.GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(copies.node)
