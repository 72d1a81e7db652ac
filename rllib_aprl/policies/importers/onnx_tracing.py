"""What a graph shows of its outputs: which operators make them, and from which weights."""

import re
from collections.abc import Callable, Iterable

import onnx

# These pass on the numbers of their first input, and `Concat` those of all.
_MOVES = {
    *("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand"),
    *("Slice", "Split", "Gather", "Concat", "Clip", "Min", "Max"),
}
_LINEAR = ("Gemm", "MatMul", "Conv")
_RECURRENT = ("LSTM", "GRU", "RNN")
_OUTPUT_TO_STATE = 4  # their outputs 1 and 2 are the next values of their inputs 5 and 6


class Tracer:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self._nodes = graph.node
        self._weights = {tensor.name for tensor in graph.initializer}
        self._makers = {name: node for node in graph.node for name in node.output if name}

    def upstream(self, tensor: str) -> set[str]:
        """The tensors that go into it."""

        def sources(node: onnx.NodeProto) -> Iterable[str]:
            # Torch keeps one of several equal weights, and gives it the others' names in this way.
            alias = node.op_type == "Identity" and node.input[0] in self._weights
            return () if alias else node.input

        return self._walk(tensor, sources)

    def uses(self, tensor: str, weights: str) -> bool:
        """Whether a weight that matches this pattern goes into it. Torch keeps their names."""
        pattern = re.compile(rf"(^|\.)({weights})\.(weight|bias)$")
        return any(map(pattern.search, self.upstream(tensor)))

    def operators(self, tensor: str) -> set[str]:
        """Those that last computed its numbers. An input or a weight counts as ''."""
        makers = (self._makers.get(origin) for origin in self.origins(tensor))
        return {node.op_type if node else "" for node in makers}

    def previous(self, output: str) -> set[str]:
        """The tensors of which the graph shows this to be the next value."""
        found = set()
        for origin in self.origins(output):
            node = self._makers.get(origin)
            if node is None or node.op_type not in _RECURRENT:
                found.add(origin)
            elif (place := list(node.output).index(origin)) > 0:
                for first in node.input[place + _OUTPUT_TO_STATE :][:1]:
                    found |= self.origins(first)
        return found

    def reads_raw(self, observation: str) -> bool:
        """Whether this input goes into a layer with no arithmetic done to it."""
        layers = (node for node in self._nodes if node.op_type in _LINEAR)
        return any(observation in self.origins(node.input[0]) for node in layers)

    def origins(self, tensor: str) -> set[str]:
        """The tensors whose numbers it only passes on."""

        def sources(node: onnx.NodeProto) -> Iterable[str]:
            count = None if node.op_type == "Concat" else int(node.op_type in _MOVES)
            return node.input[:count]

        passed = ((name, self._makers.get(name)) for name in self._walk(tensor, sources))
        return {name for name, node in passed if node is None or node.op_type not in _MOVES}

    def _walk(self, tensor: str, sources: Callable[[onnx.NodeProto], Iterable[str]]) -> set[str]:
        seen, waiting = set(), [tensor]
        while waiting:
            if (name := waiting.pop()) not in seen:
                seen.add(name)
                waiting += sources(self._makers[name]) if name in self._makers else ()
        return seen
