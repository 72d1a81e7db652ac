"""Fits an ONNX model to a seat, from what it is told and what a trial run shows."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnxruntime

from rllib_aprl.arrays import Floats
from rllib_aprl.errors import InputError
from rllib_aprl.games import Seat
from rllib_aprl.policies.importers import onnx_editing, onnx_inputs, sidecar
from rllib_aprl.policies.importers.answers import MAX_MEMORY
from rllib_aprl.policies.importers.onnx_inputs import listed, plain
from rllib_aprl.policies.importers.onnx_outputs import Outputs
from rllib_aprl.policies.importers.onnx_tracing import Tracer
from rllib_aprl.policies.importers.onnx_wiring import Draw, Port, Sense, Wiring, senses_of
from rllib_aprl.policies.importers.saved_spaces import ObservationView
from rllib_aprl.policies.onnx_graph import PRODUCER

_FATAL_ONLY = 4  # its errors are raised too


class TrialError(InputError):
    """A model failed on the observations that it was tried on."""


@dataclass(frozen=True)
class Fit:
    runnable: bytes  # the model, with inputs for its random numbers and its legal moves
    wiring: Wiring
    as_at_first: bool  # whether that is its `first_wiring`
    ports: dict[str, Port]
    senses: tuple[Sense, ...]
    draws: tuple[Draw, ...]
    masks: tuple[Port, ...]  # which take the legal moves
    view: ObservationView


def session_of(model: bytes) -> Any:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # As for networks: sums that round alike everywhere, and no threads that spin.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = _FATAL_ONLY
    options.add_session_config_entry("session.load_model_format", "ONNX")
    return onnxruntime.InferenceSession(
        model, options, providers=["CPUExecutionProvider"], enable_fallback=False
    )


def fit(content: bytes, seat: Seat, file: Path, told: Wiring | None, trial: Floats) -> Fit:
    """What `told` leaves unset is worked out. Without it, the wiring is `first_wiring`."""
    session = session_of(content)
    ports = {each.name: Port.of(each) for each in session.get_inputs()}
    outputs = [each.name for each in session.get_outputs()]
    first = onnx_inputs.first_wiring(list(ports), outputs, seat)
    if told is not None:
        _check_names(file, told, list(ports), outputs)
    wiring, senses, view = _with_inputs(first if told is None else told, ports, seat, file)

    model = onnx.load_model_from_string(content)
    model = onnx.inliner.inline_local_functions(model) if model.functions else model
    try:
        examples = _trial_run(model, session, ports, senses, wiring, seat, trial[:1])
    except Exception as error:  # onnxruntime's have no common base
        raise TrialError(
            f"{file} fails when it is run for one game, as is needed here ({str(error)[-150:]}). "
            "Export it with a batch of one, or wrap it in a Python object with an `act` method."
        ) from error
    returned = {name: examples[name] for name in outputs if name in examples}
    first = onnx_inputs.with_first_scores(first, returned, seat)
    wiring = first if told is None else _with_outputs(wiring, model, ports, returned, seat, file)

    options, added = sum(seat.choices or ()), []
    if seat.has_legal_moves and wiring.holds == "action" and wiring.add_start:
        chosen = [*wiring.output, *filter(None, [wiring.mean_output])]
        added = onnx_editing.feed_legal(model.graph, chosen, options, examples)
    masks = (*added, *(ports[name] for name in wiring.ones if ports[name].size == options))
    # onnxruntime's own random numbers depend on the batch, and on what was played before.
    draws = onnx_editing.feed_draws(model.graph, examples)
    runnable = model.SerializeToString() if draws or added else content
    draws += (Draw(ports[name], "normal") for name in wiring.noise)
    if sum(draw.port.size for draw in draws) > MAX_MEMORY:
        raise InputError(f"{file} is over the limit of {MAX_MEMORY:,} random numbers for a step.")
    as_at_first = wiring.record == first.record
    return Fit(runnable, wiring, as_at_first, ports, senses, tuple(draws), masks, view)


def _check_names(file: Path, told: Wiring, inputs: list[str], outputs: list[str]) -> None:
    fed = [*told.observation, *told.ones, *told.noise, *(name for name, _ in told.states)]
    read = [*told.output, *filter(None, [told.mean_output]), *(name for _, name in told.states)]
    for kind, named, present in (("input", fed, inputs), ("output", read, outputs)):
        if absent := [name for name in named if name not in present]:
            raise InputError(
                f"{sidecar.path_of(file)} names the {kind} {listed(absent)}, but the graph has "
                f"{listed(present)}."
            )


def _with_inputs(
    told: Wiring, ports: dict[str, Port], seat: Seat, file: Path
) -> tuple[Wiring, tuple[Sense, ...], ObservationView]:
    observation = told.observation or onnx_inputs.observation_inputs(file, ports, seat)
    senses, view = senses_of([ports[name] for name in observation], seat, str(file))
    if not told.observation:
        onnx_inputs.check_axes(file, senses)
    others = [port for name, port in ports.items() if name not in observation]
    if sum(port.size for port in others) > MAX_MEMORY:
        raise InputError(f"{file} is over the limit of {MAX_MEMORY:,} numbers of state.")
    taken = (*dict(told.states), *told.ones, *told.noise)
    free = [port for port in others if port.name not in taken]
    found = {
        "observation": observation,
        "ones": (*told.ones, *(port.name for port in free if onnx_inputs.takes_ones(port, seat))),
        "noise": (*told.noise, *(port.name for port in free if plain(port.name) == "epsilon")),
    }
    return told.model_copy(update=found), senses, view


def _trial_run(
    model: onnx.ModelProto,
    session: Any,
    ports: dict[str, Port],
    senses: tuple[Sense, ...],
    wiring: Wiring,
    seat: Seat,
    row: Floats,
) -> dict[str, Any]:
    """For one game, each output that is a tensor, and each tensor that an edit must know."""
    names = [each.name for each in session.get_outputs()]
    wanted = onnx_editing.random_tensors(model.graph)
    wanted += onnx_editing.chosen_from(model.graph) * seat.has_legal_moves
    if inner := sorted(set(wanted) - set(names)):
        probe = onnx.ModelProto()
        probe.CopyFrom(model)
        probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
        session, names = session_of(probe.SerializeToString()), names + inner
    feed = {n: np.full(port.shape, n in wiring.ones, port.dtype) for n, port in ports.items()}
    feed |= {sense.port.name: sense.feed(row) for sense in senses}
    results = zip(names, session.run(names, feed), strict=True)
    return {name: each for name, each in results if isinstance(each, np.ndarray)}


def _with_outputs(
    told: Wiring,
    model: onnx.ModelProto,
    ports: dict[str, Port],
    examples: dict[str, Any],
    seat: Seat,
    file: Path,
) -> Wiring:
    """The evident states come first, then the policy, and then any state that is left."""
    tracer, states = Tracer(model.graph), dict(told.states)
    carried = [name for name in ports if name not in (*told.observation, *told.ones, *told.noise)]

    def unpaired() -> list[str]:
        return [name for name in carried if name not in states]

    def spare(*but: str) -> dict[str, Any]:
        return {n: each for n, each in examples.items() if n not in (*states.values(), *but)}

    states |= onnx_inputs.evident_states(unpaired(), spare(*told.output), tracer)
    ours = model.producer_name == PRODUCER
    found = Outputs(file, spare(), ports, tracer, seat, ours).wiring(told)
    for name in unpaired():
        states[name] = onnx_inputs.state_by_shape(
            file, ports[name], spare(*found["output"]), tracer
        )
    pairs = tuple((name, states[name]) for name in carried)
    return Wiring(
        observation=told.observation, states=pairs, ones=told.ones, noise=told.noise, **found
    )
