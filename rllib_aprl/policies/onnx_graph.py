"""Writes blueprints as ONNX graphs, out of operators that every runtime has."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from rllib_aprl.games import Seat
from rllib_aprl.policies.blueprint import Blueprint, Dense, Lstm

OPSET, IR_VERSION, PRODUCER = 17, 8, "rllib_aprl"
OBSERVATION, MEMORY, NEXT_MEMORY = "observation", "memory", "next_memory"
ACTION, MEAN, PRE_TANH_MEAN, LOG_STD = "action", "mean", "pre_tanh_mean", "log_std"
LOGITS, HIDDEN = "logits", "ff_policy"

_BATCH = "games"
_OPERATORS = {
    "tanh": "Tanh",
    "relu": "Relu",
    "elu": "Elu",
    "selu": "Selu",
    "leaky_relu": "LeakyRelu",
    "sigmoid": "Sigmoid",
}


@dataclass(frozen=True)
class Output:
    tensor: str
    shape: tuple[int, ...]  # of one game's part
    kind: int = TensorProto.FLOAT


def graph_of(blueprint: Blueprint, seat: Seat) -> onnx.ModelProto:
    graph = Graph(seat)
    return graph.model(graph.policy(blueprint, OBSERVATION))


class Graph:
    """Each method adds nodes, and returns the names of the tensors that they make."""

    def __init__(self, seat: Seat) -> None:
        self._seat = seat
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._next_memory: list[str] = []
        self._memory_size = 0

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """An input is a tensor's name, or else numbers."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"{operator.lower()}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def clip(self, tensor: str, low: Any, high: Any) -> str:
        return self.node("Min", self.node("Max", tensor, low), high)

    def policy(self, blueprint: Blueprint, features: str) -> dict[str, Output]:
        """The outputs by name. The action is not yet clipped."""
        if (scaling := blueprint.scaling) is not None:
            features = self.node("Div", self.node("Sub", features, scaling.mean), scaling.std)
            features = self.clip(features, -scaling.clip, scaling.clip)
        if blueprint.inputs is not None:
            features = self.node("Gather", features, self._indices(*blueprint.inputs), axis=1)
        if blueprint.frames > 1:
            features = self._stacked(features, blueprint.frames)
        # Only layers that depend on no memory are handed out.
        hidden, width, remembers = [], 0, blueprint.frames > 1
        for layer in blueprint.layers:
            if isinstance(layer, Lstm):
                features, remembers = self._lstm(layer, features), True
                continue
            features = self._dense(layer, features)
            if layer is not blueprint.layers[-1] and not remembers:
                hidden.append(features)
                width += layer.outputs
        outputs = (self._choices if self._seat.choices else self._means)(blueprint, features)
        if hidden:
            outputs[HIDDEN] = Output(self.node("Concat", *hidden, axis=1), (width,))
        return outputs

    def model(self, outputs: dict[str, Output]) -> onnx.ModelProto:
        seat, outputs = self._seat, dict(outputs)
        inputs = {OBSERVATION: seat.observation_size}
        if not seat.choices:
            clipped = self.clip(outputs[ACTION].tensor, *seat.action_bounds)
            outputs[ACTION] = Output(clipped, (seat.action_size,))
        if self._next_memory:
            inputs[MEMORY] = self._memory_size
            joined = self.node("Concat", *self._next_memory, axis=1)
            outputs[NEXT_MEMORY] = Output(joined, (self._memory_size,))
        named = [helper.make_node("Identity", [o.tensor], [name]) for name, o in outputs.items()]
        describe = helper.make_tensor_value_info
        graph = helper.make_graph(
            self._nodes + named,
            "policy",
            [describe(name, TensorProto.FLOAT, (_BATCH, size)) for name, size in inputs.items()],
            [describe(name, o.kind, (_BATCH, *o.shape)) for name, o in outputs.items()],
            self._constants,
        )
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(
            graph, producer_name=PRODUCER, ir_version=IR_VERSION, opset_imports=opsets
        )

    def _constant(self, values: Any, dtype: type = np.float32) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.array(values, dtype), name))
        return name

    def _indices(self, *numbers: int) -> str:
        return self._constant(numbers, np.int64)

    def _columns(self, tensor: str, start: int, count: int) -> str:
        return self.node("Slice", tensor, *map(self._indices, (start, start + count, 1)))

    def _dense(self, layer: Dense, features: str) -> str:
        node = self.node
        x = node("Gemm", features, layer.weight, layer.bias, transB=1)
        match layer.activation:
            case None:
                return x
            case "silu":
                return node("Mul", x, node("Sigmoid", x))
            case "mish":
                return node("Mul", x, node("Tanh", node("Softplus", x)))
            case "gelu":
                twice_phi = node("Add", node("Erf", node("Div", x, math.sqrt(2))), 1)
                return node("Mul", node("Mul", x, 0.5), twice_phi)
        return node(_OPERATORS[layer.activation], x)

    def _stacked(self, features: str, frames: int) -> str:
        size = self._seat.observation_size
        kept = (frames - 1) * size
        stack = self.node(
            "Concat", self._columns(MEMORY, self._memory_size, kept), features, axis=1
        )
        self._next_memory.append(self._columns(stack, size, kept))
        self._memory_size += kept
        return stack

    def _lstm(self, layer: Lstm, features: str) -> str:
        node, size = self.node, layer.outputs
        h, c = (self._columns(MEMORY, self._memory_size + start, size) for start in (0, size))
        gates = node(
            "Add",
            self._dense(Dense(layer.weight_ih, layer.bias_ih), features),
            self._dense(Dense(layer.weight_hh, layer.bias_hh), h),
        )
        i, f, g, o = (
            node(operator, self._columns(gates, number * size, size))
            for number, operator in enumerate(("Sigmoid", "Sigmoid", "Tanh", "Sigmoid"))
        )
        c = node("Add", node("Mul", f, c), node("Mul", i, g))
        h = node("Mul", o, node("Tanh", c))
        self._next_memory += [h, c]
        self._memory_size += 2 * size
        return h

    def _choices(self, blueprint: Blueprint, logits: str) -> dict[str, Output]:
        choices = self._seat.choices or ()
        several = len(choices) > 1
        best = [
            self.node(
                "ArgMax", self._columns(logits, sum(choices[:n]), count), axis=1, keepdims=several
            )
            for n, count in enumerate(choices)
        ]
        action = self.node("Concat", *best, axis=1) if several else best[0]
        outputs = {ACTION: Output(action, (len(choices),) * several, TensorProto.INT64)}
        return outputs | ({LOGITS: Output(logits, (sum(choices),))} if blueprint.sampled else {})

    def _means(self, blueprint: Blueprint, head: str) -> dict[str, Output]:
        size = self._seat.action_size
        action = mean = self._columns(head, 0, size)
        if blueprint.mean_clip is not None:
            action = mean = self.clip(mean, -blueprint.mean_clip, blueprint.mean_clip)
        if blueprint.squashed:
            low, high = self._seat.action_bounds
            stretched = self.node("Mul", self.node("Tanh", mean), (high - low) / 2)
            action = self.node("Add", stretched, (high + low) / 2)
        outputs = {ACTION: action}
        if blueprint.sampled:
            if blueprint.log_std is None:
                log_std = self._columns(head, size, size)
            else:
                log_std = self.node("Expand", blueprint.log_std, self.node("Shape", mean))
            if blueprint.log_std_range is not None:
                log_std = self.clip(log_std, *blueprint.log_std_range)
            outputs |= {PRE_TANH_MEAN if blueprint.squashed else MEAN: mean, LOG_STD: log_std}
        return {name: Output(tensor, (size,)) for name, tensor in outputs.items()}
