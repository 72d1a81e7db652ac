"""Writes a network as an ONNX graph, out of operators that every runtime has.

Stored runs know some imported policies by these bytes, so those must not change. Torch's exporter
gives other bytes with each version.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper

from rllib_aprl.games import Seat
from rllib_aprl.policies import symmetry
from rllib_aprl.policies.distributions import IMPOSSIBLE
from rllib_aprl.policies.encoders import Encoder
from rllib_aprl.policies.networks import Activation, ActorCritic, NetworkSpec

OPSET, IR_VERSION, PRODUCER = 17, 8, "rllib_aprl"
OBSERVATION, LEGAL, MEMORY, NEXT_MEMORY = "observation", "legal", "memory", "next_memory"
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


class Graph:
    """Each method adds nodes, and returns the names of the tensors that they make."""

    def __init__(self, seat: Seat, masks: bool) -> None:
        """`masks` is whether the graph itself keeps to the seat's legal moves, if it has any."""
        self._seat = seat
        self._masks = masks and seat.has_legal_moves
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

    def policy(self, network: ActorCritic, features: str) -> dict[str, Output]:
        """The outputs by name. The action is not yet clipped."""
        spec, branch = network.architecture, network.policy
        features = self._read(network, features)
        if branch.encoder is not None:
            features = self._encoded(branch.encoder, features)
        if spec.symmetric:
            features, motors = self._ants_view(features)
        if spec.frames > 1:
            features = self._stacked(features, spec.input_size // spec.frames, spec.frames)
        hidden = []
        for layer in branch.layers:
            hidden.append(features := self._dense(layer, features, spec.activation))
        for lstm in branch.lstms:
            features = self._lstm(lstm, features)
        for layer in branch.head_layers:
            hidden.append(features := self._dense(layer, features, spec.head_activation))
        head = self._dense(branch.head, features)
        head = self._each_times(head, motors) if spec.symmetric else head
        outputs = self._choices(spec, head) if spec.choices else self._means(network, head)
        # Only layers that depend on no memory are handed out.
        widths = spec.hidden + spec.head_hidden * (not spec.lstm)
        if widths and spec.frames == 1:
            joined = self.node("Concat", *hidden[: len(widths)], axis=1)
            outputs[HIDDEN] = Output(joined, (sum(widths),))
        return outputs

    def model(self, outputs: dict[str, Output]) -> onnx.ModelProto:
        seat, outputs = self._seat, dict(outputs)
        inputs = {OBSERVATION: seat.observation_size}
        if self._masks and seat.legal_entries is None:
            inputs[LEGAL] = sum(seat.choices or ())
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
        values = values.detach().numpy() if isinstance(values, torch.Tensor) else values
        self._constants.append(numpy_helper.from_array(np.array(values, dtype), name))
        return name

    def _indices(self, *numbers: int) -> str:
        return self._constant(numbers, np.int64)

    def _columns(self, tensor: str, start: int, count: int) -> str:
        return self.node("Slice", tensor, *map(self._indices, (start, start + count, 1)))

    def _read(self, network: ActorCritic, row: str) -> str:
        spec, statistics = network.architecture, network.observation_filter
        mean, std = torch.zeros(spec.observation_size), torch.ones(spec.observation_size)
        mean[spec.measured], std[spec.measured] = statistics.mean, statistics.std
        if spec.observation_clip is not None or mean.any() or (std != 1).any():
            clips = torch.full_like(mean, math.inf)
            clips[spec.measured] = spec.clips[spec.measured]
            row = self.clip(self.node("Div", self.node("Sub", row, mean), std), -clips, clips)
        return self.node("Gather", row, self._indices(*spec.inputs), axis=1) if spec.inputs else row

    def _encoded(self, encoder: Encoder, row: str) -> str:
        pictures = [self._picture(each, row) for each in encoder.pictures]
        others = [self._columns(row, start, stop - start) for start, stop in encoder.others]
        return self.node("Concat", *pictures, *others, axis=1)

    def _ants_view(self, row: str) -> tuple[str, str]:
        """With each game's matrix for its actions."""
        node, known = self.node, symmetry.matrices()
        x = node("Pad", row, self._indices(0, 0, 0, 1), 1.0)
        factors = (node("Gather", x, self._indices(*f.tolist()), axis=1) for f in known[:2])
        features = node("MatMul", node("Mul", *factors), known.sums)
        chosen = node("ArgMax", node("MatMul", features, known.bearings), axis=1, keepdims=0)
        turned = self._each_times(features, node("Gather", known.turns, chosen))
        seen = self.clip(turned, -symmetry.LIMIT, symmetry.LIMIT)
        return seen, node("Gather", known.motors, chosen)

    def _each_times(self, rows: str, matrices: str) -> str:
        stacked = self.node("Unsqueeze", rows, self._indices(1))
        return self.node("Flatten", self.node("MatMul", stacked, matrices))

    def _picture(self, encoder: Any, row: str) -> str:
        node, spec = self.node, encoder.spec
        x = node("Div", self._columns(row, spec.start, spec.stop - spec.start), spec.white)
        x = node("Reshape", x, self._indices(-1, *spec.shape))
        x = x if spec.channels_first else node("Transpose", x, perm=(0, 3, 1, 2))
        for layer in encoder.convolutions:
            window = {"strides": layer.stride, "pads": layer.padding * 2}
            x = node("Relu", node("Conv", x, layer.weight, layer.bias, **window))
        x = node("Flatten", x)
        return x if encoder.dense is None else self._dense(encoder.dense, x, "relu")

    def _dense(self, layer: Any, features: str, activation: Activation = "linear") -> str:
        node = self.node
        x = node("Gemm", features, layer.weight, layer.bias, transB=1)
        match activation:
            case "linear":
                return x
            case "silu":
                return node("Mul", x, node("Sigmoid", x))
            case "mish":
                return node("Mul", x, node("Tanh", node("Softplus", x)))
            case "gelu":
                twice_phi = node("Add", node("Erf", node("Div", x, math.sqrt(2))), 1)
                return node("Mul", node("Mul", x, 0.5), twice_phi)
        return node(_OPERATORS[activation], x)

    def _stacked(self, features: str, size: int, frames: int) -> str:
        kept = (frames - 1) * size
        stack = self.node(
            "Concat", self._columns(MEMORY, self._memory_size, kept), features, axis=1
        )
        self._next_memory.append(self._columns(stack, size, kept))
        self._memory_size += kept
        return stack

    def _lstm(self, layer: Any, features: str) -> str:
        node, size = self.node, layer.hidden_size
        h, c = (self._columns(MEMORY, self._memory_size + start, size) for start in (0, size))
        gates = node(
            "Add",
            node("Gemm", features, layer.weight_ih, layer.bias_ih, transB=1),
            node("Gemm", h, layer.weight_hh, layer.bias_hh, transB=1),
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

    def _masked(self, logits: str) -> str:
        """A mask that allows no option of an entry allows them all, as in the games."""
        node, entries = self.node, self._seat.legal_entries
        mask = LEGAL if entries is None else self._columns(OBSERVATION, entries.start, len(entries))
        parts, start = [], 0
        for count in self._seat.choices or ():
            own, start = self._columns(mask, start, count), start + count
            parts.append(node("GreaterOrEqual", own, node("ReduceMax", own, axes=[1])))
        return node("Where", node("Concat", *parts, axis=1), logits, IMPOSSIBLE)

    def _choices(self, spec: NetworkSpec, logits: str) -> dict[str, Output]:
        choices = spec.choices or ()
        logits = self._masked(logits) if self._masks else logits
        several = len(choices) > 1
        best = [
            self.node(
                "ArgMax", self._columns(logits, sum(choices[:n]), count), axis=1, keepdims=several
            )
            for n, count in enumerate(choices)
        ]
        action = self.node("Concat", *best, axis=1) if several else best[0]
        outputs = {ACTION: Output(action, (len(choices),) * several, TensorProto.INT64)}
        return outputs | ({} if spec.head.greedy else {LOGITS: Output(logits, (sum(choices),))})

    def _means(self, network: ActorCritic, head: str) -> dict[str, Output]:
        spec, size = network.architecture, self._seat.action_size
        action = mean = self._columns(head, 0, size)
        if (limit := spec.head.mean_clip) is not None:
            action = mean = self.clip(mean, -limit, limit)
        if spec.squashed_into:
            low, high = self._seat.action_bounds
            stretched = self.node("Mul", self.node("Tanh", mean), (high - low) / 2)
            action = self.node("Add", stretched, (high + low) / 2)
        outputs = {ACTION: action}
        if not spec.head.greedy:
            if spec.gives_log_std:
                log_std = self._columns(head, size, size)
            else:
                log_std = self.node("Expand", network.log_std, self.node("Shape", mean))
            if spec.log_std_range is not None:
                log_std = self.clip(log_std, *spec.log_std_range)
            outputs |= {PRE_TANH_MEAN if spec.squashed_into else MEAN: mean, LOG_STD: log_std}
        return {name: Output(tensor, (size,)) for name, tensor in outputs.items()}
