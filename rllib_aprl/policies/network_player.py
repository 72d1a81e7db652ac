"""Plays a seat with an `ActorCritic`."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.dice import Dice
from rllib_aprl.policies import distributions
from rllib_aprl.policies.base import Decision, Player
from rllib_aprl.policies.networks import ActorCritic


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    if (before := torch.get_num_threads()) == count:
        yield
        return
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class NetworkPlayer(Player):
    rounds_by_batch = True

    def __init__(self, network: ActorCritic) -> None:
        self.network = network
        self.memory_size = network.memory_size
        spec = network.architecture
        available = {
            "ff_policy": bool(spec.hidden),
            # A context exists only in training.
            "ff_value": bool(network.value.layers) and not spec.context_size,
            "hid": bool(spec.lstm) and spec.lstm_layers == 1,
            "obs": not spec.encodes,
        }
        self.activation_keys = tuple(
            key for key, exists in available.items() if exists and spec.frames == 1
        )

    def act(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None = None
    ) -> Decision:
        # With more threads the sums would round differently from machine to machine, and the idle
        # ones would spin on the cores that the physics needs next.
        with torch_threads(1), torch.inference_mode():
            outputs, next_memory = self.network.distribution(
                self.network.read(self._tensor(observations)), torch.as_tensor(memory)
            )
        spec, parameters = (
            self.network.architecture,
            distributions.among_legal(outputs.numpy(), legal),
        )
        actions = distributions.draw(spec, parameters, dice)
        return Decision(actions, np.asarray(next_memory), None if spec.head.greedy else parameters)

    def probabilities(
        self, observations: Floats, memory: Floats, legal: Bools | None
    ) -> Floats | None:
        if not (choices := self.network.architecture.choices):
            return None
        decision = self.act(observations, memory, None, legal)
        return distributions.probabilities_behind(choices, decision)

    def activations(self, observations: Floats, decision: Decision) -> dict[str, Floats]:
        network = self.network
        with torch_threads(1), torch.inference_mode():
            raw = self._tensor(observations)
            found = {"hid": decision.memory[:, : self.memory_size // 2]}
            if "obs" in self.activation_keys:
                found["obs"] = network.observation_filter(raw).numpy()
            for key, branch in (("ff_policy", network.policy), ("ff_value", network.value)):
                if key in self.activation_keys:
                    found[key] = torch.cat(branch.feed_forward(network.read(raw))[1:], -1).numpy()
        return {key: found[key] for key in self.activation_keys}

    def _tensor(self, observations: Floats) -> torch.Tensor:
        stays_bytes = observations.dtype == np.uint8 and self.network.architecture.encoder
        return torch.as_tensor(observations, dtype=None if stays_bytes else torch.float32)

    def fingerprint(self) -> str:
        architecture = self.network.architecture.model_dump_json(exclude_defaults=True)
        digest = hashlib.sha256(architecture.encode())
        for name, values in sorted(self.network.state_dict().items()):
            digest.update(name.encode() + values.numpy().tobytes())
        return digest.hexdigest()
