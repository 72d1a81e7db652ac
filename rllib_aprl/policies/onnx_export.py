"""Turns a player into an ONNX file that needs nothing else: statistics and bounds are inside."""

import json

import numpy as np
import onnx

from rllib_aprl import machine
from rllib_aprl.errors import InputError
from rllib_aprl.games import Game, Seat
from rllib_aprl.policies.base import ConstantPlayer, Player
from rllib_aprl.policies.blueprint import Blueprint, Dense
from rllib_aprl.policies.composite import NoiseBall
from rllib_aprl.policies.importers.onnx_player import OnnxPlayer
from rllib_aprl.policies.importers.onnx_reading import FORMAT_VERSION, RECORD_KEY
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.policies.onnx_graph import ACTION, OBSERVATION, Graph, Output


def onnx_model(player: Player, name: str, game: Game, seat: Seat) -> onnx.ModelProto:
    wiring = {}
    if isinstance(player, OnnxPlayer):
        model = onnx.load_model_from_string(player.model)
        wiring = {"wiring": player.wiring.record}  # it keeps its own ports
    else:
        graph = Graph(seat)
        model = graph.model(_outputs(graph, player, name, seat))
    record = {
        "format_version": FORMAT_VERSION,
        "game": game.name,
        "family": game.family,
        "seat": seat.name,
        "versions": machine.versions(),
        **wiring,
    }
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    onnx.helper.set_model_props(model, metadata | {RECORD_KEY: json.dumps(record)})
    return model


def _outputs(graph: Graph, player: Player, name: str, seat: Seat) -> dict[str, Output]:
    if not isinstance(player, NoiseBall):
        return graph.policy(_blueprint(player, name, seat), OBSERVATION)
    # The corrector reads the base's action, so there is no one distribution to hand out.
    proposal = _outputs(graph, player.base, player.base_name, seat)[ACTION]
    seen = graph.node("Concat", OBSERVATION, proposal.tensor, axis=1)
    correction = graph.policy(Blueprint.of(player.corrector.network), seen)[ACTION].tensor
    within = graph.clip(correction, *(player.epsilon * bound for bound in seat.action_bounds))
    return {ACTION: Output(graph.node("Add", proposal.tensor, within), proposal.shape)}


def _blueprint(player: Player, name: str, seat: Seat) -> Blueprint:
    if isinstance(player, NetworkPlayer):
        return Blueprint.of(player.network)
    if not isinstance(player, ConstantPlayer):
        raise InputError(f"'{name}' cannot be written as ONNX. Name a player that has weights.")
    seen = np.zeros((1, seat.observation_size))
    answer = player.act(seen, player.blank_memory(1), None).actions[0]
    if seat.choices:
        options = zip(seat.choices, answer, strict=True)
        answer = np.hstack([np.arange(count) == chosen for count, chosen in options])
    return Blueprint(
        (Dense(np.zeros((len(answer), seat.observation_size)), answer),), sampled=False
    )
