"""Turns a player into an ONNX file that needs nothing else: statistics and bounds are inside."""

import json

import numpy as np
import onnx
import torch

from rllib_aprl import machine
from rllib_aprl.errors import InputError
from rllib_aprl.games import Game, Seat
from rllib_aprl.policies.base import ConstantPlayer, Player
from rllib_aprl.policies.composite import NoiseBall
from rllib_aprl.policies.importers.onnx_player import OnnxPlayer
from rllib_aprl.policies.importers.onnx_reading import FORMAT_VERSION, RECORD_KEY
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.policies.networks import ActorCritic, Head, NetworkSpec
from rllib_aprl.policies.onnx_graph import ACTION, OBSERVATION, Graph, Output


def onnx_model(player: Player, name: str, game: Game, seat: Seat) -> onnx.ModelProto:
    wiring = {}
    if isinstance(player, OnnxPlayer) and player.network is None:
        model = onnx.load_model_from_string(player.model)
        wiring = {"wiring": player.wiring.record}  # it keeps its own ports
    else:
        graph = Graph(seat, masks=True)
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
        return graph.policy(_network(player, name, seat), OBSERVATION)
    # The corrector reads the base's action, so there is no one distribution to hand out.
    proposal = _outputs(graph, player.base, player.base_name, seat)[ACTION]
    seen = graph.node("Concat", OBSERVATION, proposal.tensor, axis=1)
    correction = graph.policy(player.corrector.network, seen)[ACTION].tensor
    within = graph.clip(correction, *(player.epsilon * bound for bound in seat.action_bounds))
    return {ACTION: Output(graph.node("Add", proposal.tensor, within), proposal.shape)}


def _network(player: Player, name: str, seat: Seat) -> ActorCritic:
    if isinstance(player, NetworkPlayer | OnnxPlayer) and player.network is not None:
        return player.network
    if not isinstance(player, ConstantPlayer):
        raise InputError(
            f"'{name}' cannot be written as ONNX: only a network can that was trained here, or "
            "rebuilt from its weights. Name such a player."
        )
    seen = np.zeros((1, seat.observation_size))
    answer = player.act(seen, player.blank_memory(1), None).actions[0]
    if seat.choices:
        options = zip(seat.choices, answer, strict=True)
        answer = np.hstack([np.arange(count) == chosen for count, chosen in options])
    spec = NetworkSpec(
        hidden=(),
        observation_size=seat.observation_size,
        action_size=seat.action_size,
        observation_clip=None,
        choices=seat.choices,
        head=Head(greedy=True),
    )
    network = ActorCritic(spec).requires_grad_(False)
    network.policy.head.weight.zero_()
    network.policy.head.bias.copy_(torch.from_numpy(answer))
    return network
