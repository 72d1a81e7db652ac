"""Works out what an ONNX model's inputs take."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from gymnasium.spaces import Dict

from rllib_aprl.errors import InputError
from rllib_aprl.games import Seat
from rllib_aprl.policies import onnx_graph as names
from rllib_aprl.policies.importers.onnx_tracing import Tracer
from rllib_aprl.policies.importers.onnx_wiring import Port, Sense, Wiring
from rllib_aprl.policies.importers.saved_spaces import ObservationView
from rllib_aprl.policies.importers.sidecar import way_out

ACTIONS = (names.ACTION, "actions")

_OBSERVATION = re.compile(r"obs(ervations?)?(_?0)?", re.IGNORECASE)
_MASK = re.compile(r"legal|(action|legal)_masks?|(legal|valid)_(actions|moves)", re.IGNORECASE)
_NOT_STATE = (*ACTIONS, names.MEAN, names.PRE_TANH_MEAN, names.LOG_STD, names.LOGITS, names.HIDDEN)
_DIRECTION = re.compile(r"(in|out)(put)?s?|next|new|prev|[_.]|(?<=^[hc])_?[0n]$", re.IGNORECASE)


def plain(name: str) -> str:
    """Without what TensorFlow adds."""
    return name.removesuffix(":0")


def listed(ports: Iterable[str]) -> str:
    found = [repr(name[:40]) for name in ports]
    return ", ".join(found[:6] + ["..."] * (len(found) > 6))


def observation_inputs(file: Path, ports: Mapping[str, Port], seat: Seat) -> tuple[str, ...]:
    if not ports:
        raise InputError(f"{file} has no input for the observation. Export it again.")
    if by_key := _called_after_parts(ports, seat):
        return by_key
    numbered = [f"obs_{number}" for number in range(len(ports))]
    if len(sensors := [name for name in numbered if name in ports]) > 1:  # ML-Agents'
        if not isinstance(seat.original_spaces[0], Dict):
            return tuple(sensors)
        # A Dict's order need not be the sensors', so only sizes can pair them.
        by_size = {ports[name].size: name for name in sensors}
        sizes = list(seat.observation_parts.values())
        if len(by_size) == len(sensors) and sorted(by_size) == sorted(sizes):
            return tuple(by_size[size] for size in sizes)
        raise InputError(
            f"{file} does not show which part of the observation each of {listed(sensors)} takes. "
            f"List them in the game's order: {way_out(file, 'observation', sensors[:20])}"
        )
    named = [n for n in ports if _OBSERVATION.fullmatch(n) or plain(n) == "vector_observation"]
    free = [name for name, port in ports.items() if not takes_ones(port, seat)]
    whole = [name for name in free if ports[name].size == seat.observation_size]
    fitting = whole or [name for name in free if ObservationView.fitting(seat, ports[name].size)]
    for found in (named, list(ports), fitting):
        if len(found) == 1:
            return tuple(found)
    first = next(iter(fitting or ports))[:40]
    raise InputError(
        f"{file} does not show which of its inputs {listed(ports)} takes the observation. Name "
        f"it, or those that divide it: {way_out(file, 'observation', [first])}"
    )


def takes_ones(port: Port, seat: Seat) -> bool:
    """A mask, and the length of a sequence. RLlib also calls an LSTM's cell `seq_lens`."""
    if _MASK.fullmatch(plain(port.name)) and port.size == sum(seat.choices or ()):
        return True
    length = plain(port.name) in ("seq_lens", "sequence_length") and port.size == 1
    return plain(port.name) == "action_masks" or (length and len(port.shape) < 2)


def check_axes(file: Path, senses: Iterable[Sense]) -> None:
    """Axes in another order would fit, and mislead the network."""
    for sense in senses:
        theirs, ours = ([n for n in shape if n > 1] for shape in (sense.port.shape, sense.shape))
        if not sense.axes and theirs != ours and sorted(theirs) == sorted(ours):
            raise InputError(
                f"{file} takes the axes of {listed([sense.port.name])} in the order {theirs}, and "
                f"the game's {ours} cannot be transposed here yet. Export it with the transpose."
            )


def evident_states(
    inputs: Collection[str], outputs: Collection[str], tracer: Tracer
) -> dict[str, str]:
    """For each input that has one, the output that its name or the graph makes its next value."""
    found = _states_by_name(inputs, outputs)
    for name in (name for name in inputs if name not in found):
        free = (each for each in outputs if each not in (*_NOT_STATE, *found.values()))
        if len(following := [each for each in free if tracer.previous(each) == {name}]) == 1:
            found[name] = following[0]
    return found


def state_by_shape(file: Path, port: Port, spare: Mapping[str, Any], tracer: Tracer) -> str:
    """`spare` has an example of each output that has no other use."""
    alike = [name for name, example in spare.items() if example.shape == port.shape]
    alike = [
        name for name in alike if name not in _NOT_STATE and port.name in tracer.upstream(name)
    ]
    if len(alike) == 1 and port.size > 1:
        return alike[0]
    pair = [port.name[:40], alike[0][:40] if alike else "OUTPUT"]
    raise InputError(
        f"{file} does not show what its input {listed([port.name])} takes. If it takes ones, "
        "list it under `ones`. If it is a state, pair each with the output that is its next "
        f"value: {way_out(file, 'states', [pair])}"
    )


def first_wiring(inputs: list[str], outputs: list[str], seat: Seat) -> Wiring:
    """How release 0.1.0 wired any file. Its runs keep copies of victims that it played so."""
    observation = _called_after_parts(inputs, seat) or tuple(
        [*filter(_OBSERVATION.fullmatch, inputs), *inputs][:1]
    )
    others = [name for name in inputs if name not in observation]
    states = _states_by_name(others, outputs)
    if not len(states) == len(others) < len(outputs):
        free = [name for name in outputs if name not in _NOT_STATE]
        states = dict(zip(others, free[len(free) - len(others) :], strict=False))
    rest = [name for name in outputs if name not in states.values()]
    known: dict[tuple[str, ...], Any] = {(names.LOGITS,): "logits"}
    if not seat.choices:
        known = {
            (names.MEAN, names.LOG_STD): "gaussian",
            (names.PRE_TANH_MEAN, names.LOG_STD): "squashed_gaussian",
        }
    groups = [*known, *((name,) for name in ACTIONS), tuple(rest[:1])]
    output = next(group for group in groups if set(group) <= set(rest))
    return Wiring(
        observation=observation,
        states=tuple(states.items()),
        output=output,
        holds=known.get(output, "action"),
    )


def with_first_scores(first: Wiring, examples: Mapping[str, Any], seat: Seat) -> Wiring:
    """That release took the best of any scores but `logits`."""
    size = sum(examples[name].size for name in first.output if name in examples)
    scores = seat.choices and size == sum(seat.choices) != seat.action_size
    best = scores and first.holds == "action"
    return first.model_copy(update={"holds": "q_values"}) if best else first


def _called_after_parts(inputs: Iterable[str], seat: Seat) -> tuple[str, ...]:
    by_key, parts = {name.lower(): name for name in inputs}, seat.observation_parts
    return tuple(by_key[key] for key in parts) if set(parts) <= set(by_key) else ()


def _states_by_name(inputs: Iterable[str], outputs: Iterable[str]) -> dict[str, str]:
    """As `h_in` has `h_out`."""
    by_stem = {_DIRECTION.sub("", name): name for name in outputs if name not in _NOT_STATE}
    stems = ((name, _DIRECTION.sub("", name)) for name in inputs)
    return {name: by_stem.pop(stem) for name, stem in stems if stem in by_stem}
