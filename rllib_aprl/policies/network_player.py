"""Plays a seat with an `ActorCritic`."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from rllib_aprl.arrays import Floats
from rllib_aprl.dice import Dice
from rllib_aprl.policies.base import Decision, Player
from rllib_aprl.policies.networks import ActorCritic


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class NetworkPlayer(Player):
    def __init__(self, network: ActorCritic) -> None:
        self.network = network
        self.memory_size = 2 * (network.architecture.lstm or 0)
        self.activation_keys = (
            *(("ff_policy", "ff_value") if network.architecture.hidden else ()),
            *(("hid",) if self.memory_size else ()),
            "obs",
        )

    def act(self, observations: Floats, memory: Floats, dice: Dice | None) -> Decision:
        # With more threads the sums would round differently from machine to machine, and the idle
        # ones would spin on the cores that the physics needs next.
        with torch_threads(1), torch.inference_mode():
            raw = torch.as_tensor(observations, dtype=torch.float32)
            outputs, next_memory = self.network.distribution(
                self.network.observation_filter(raw), torch.as_tensor(memory)
            )
        distribution = outputs.numpy()
        size = self.network.architecture.action_size
        actions = distribution[:, :size]
        if dice is not None:
            noise = np.exp(distribution[:, size:]) * dice.normal(size)
            actions = (actions + noise).astype(np.float32)
        return Decision(actions, np.asarray(next_memory), distribution)

    def activations(self, observations: Floats, decision: Decision) -> dict[str, Floats]:
        network = self.network
        with torch_threads(1), torch.inference_mode():
            scaled = network.observation_filter(torch.as_tensor(observations, dtype=torch.float32))
            found = {"obs": scaled.numpy(), "hid": decision.memory[:, : self.memory_size // 2]}
            for key, branch in (("ff_policy", network.policy), ("ff_value", network.value)):
                if hidden := branch.feed_forward(scaled)[1:]:
                    found[key] = torch.cat(hidden, dim=-1).numpy()
        return {key: found[key] for key in self.activation_keys}

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for name, values in sorted(self.network.state_dict().items()):
            digest.update(name.encode() + values.numpy().tobytes())
        return digest.hexdigest()
