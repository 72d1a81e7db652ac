"""From a batch to the columns on which each module trains: values, advantages and targets."""

from typing import TYPE_CHECKING, Any

import torch
from ray.rllib.core.columns import Columns
from torch import Tensor

from rllib_aprl.arrays import Floats
from rllib_aprl.config import TrainConfig
from rllib_aprl.policies.distributions import density
from rllib_aprl.training import schedules
from rllib_aprl.training.fragment import DIFFERENCE, OWN, VICTIM_OBSERVATION, VICTIMS, Fragment
from rllib_aprl.training.learners import returns
from rllib_aprl.training.modules import (
    ACTED,
    ADVERSARY,
    CONTEXT,
    MEMORY,
    ROUTINE,
    STARTS,
    VALUE_MEMORY,
)

if TYPE_CHECKING:
    from rllib_aprl.training.algorithm import ColumnarAlgorithm, Tensors

# By stream of rewards, the module that predicts it.
CRITICS = {OWN: ADVERSARY, VICTIMS: "victim_value", DIFFERENCE: "difference_value"}


class Experience:
    """A row is a step or, if any network is recurrent, one game's whole sequence."""

    def __init__(self, algorithm: "ColumnarAlgorithm") -> None:
        self._algorithm = algorithm
        self._config = algorithm.attack.config
        self._value_memory: dict[str, Tensor] = {}

    @torch.no_grad()
    def columns(self, batch: Fragment) -> "dict[str, Tensors]":
        """By module. Rewards are scaled by the newest statistics, observations as when sampled."""
        network, config = self._algorithm.network, self._config
        read = network.read(torch.from_numpy(batch.observations))
        by_module = {
            CRITICS[stream]: self._appraised(stream, batch, self._inputs(stream, batch, read))
            for stream in batch.rewards
        }
        actions = torch.from_numpy(batch.actions)
        policy = density(network.architecture, torch.from_numpy(batch.distributions))
        advantages = torch.stack([c.pop(Columns.ADVANTAGES) for c in by_module.values()], dim=-1)
        acted = None if batch.turns is None else self._rows(torch.from_numpy(batch.turns.acted))
        if config.ppo.standardise == "batch" and acted is None:
            advantages = blend(advantages, config, self._algorithm.steps)
        elif config.ppo.standardise == "batch" and acted is not None:
            blended = blend(advantages[acted], config, self._algorithm.steps)
            advantages = torch.zeros(advantages.shape[:-1]).masked_scatter(acted, blended)
        by_module[ADVERSARY] |= {
            Columns.ACTIONS: self._rows(actions),
            Columns.ACTION_LOGP: self._rows(policy.log_prob(actions)),
            Columns.ADVANTAGES: advantages,
        }
        if self._algorithm.module(ADVERSARY).routine.stage_at(self._algorithm.steps):
            by_module[ADVERSARY][ROUTINE] = self._rows(torch.from_numpy(batch.distributions))
        if network.policy.memory_size:
            by_module[ADVERSARY][MEMORY] = torch.from_numpy(batch.memory[0])
        if acted is None or config.recurrent:  # a sequence stays whole, and the loss skips steps
            return by_module
        return {
            name: {key: values[acted] for key, values in columns.items()}
            for name, columns in by_module.items()
        }

    def _inputs(self, stream: str, batch: Fragment, read: Tensor) -> "Tensors":
        scale, attack = self._algorithm.normaliser.scale_info, self._algorithm.attack
        if stream != OWN and self._config.value_difference.reads == "victim":
            return {Columns.OBS: scale(VICTIM_OBSERVATION, batch.info[VICTIM_OBSERVATION])}
        if stream != OWN or not attack.context:
            return {Columns.OBS: read}
        context = [scale(name, batch.info[name]) for name in attack.context]
        return {Columns.OBS: read, CONTEXT: torch.cat(context, dim=-1)}

    def _appraised(self, stream: str, batch: Fragment, inputs: "Tensors") -> "Tensors":
        module = self._algorithm.module(CRITICS[stream])
        if self._config.recurrent:
            inputs[STARTS] = torch.from_numpy(batch.starts).float()
            if batch.turns is not None:
                acted = torch.from_numpy(batch.turns.acted)
                inputs[ACTED] = torch.cat([acted, torch.ones_like(acted[:1])])
        columns = {key: self._rows(values[:-1]) for key, values in inputs.items()}
        last = {key: self._rows(values[-1:]) for key, values in inputs.items()}
        if (memory := self._first_memory(stream, module, batch)) is not None:
            columns[VALUE_MEMORY] = memory
        values, memory = module.appraise(columns)
        if memory is not None:
            last[VALUE_MEMORY] = self._value_memory[stream] = memory
        parts, games = (values, module.appraise(last)[0]), batch.starts.shape[1]
        by_step = [part.T if self._config.recurrent else part.view(-1, games) for part in parts]
        estimates = self._estimates(stream, batch, torch.cat(by_step).numpy())
        advantages = self._rows(torch.from_numpy(estimates))
        return columns | {
            Columns.VF_PREDS: values,
            Columns.ADVANTAGES: advantages.float(),
            Columns.VALUE_TARGETS: (advantages + values).float(),
        }

    def _estimates(self, stream: str, batch: Fragment, values: Floats) -> Floats:
        rewards = self._algorithm.normaliser.scale_rewards(stream, batch.rewards[stream])
        discounts = self._config.ppo.gamma, self._config.ppo.gae_lambda
        if (turns := batch.turns) is None:
            return returns.advantages(rewards, values, batch.ended, batch.truncated, *discounts)
        # A value that reads more than one observation has only its last step's to go by.
        leaving = values[:-1] * batch.truncated
        if stream == OWN and not (self._config.recurrent or self._algorithm.attack.context):
            read = self._algorithm.network.read(torch.from_numpy(turns.last_seen[batch.truncated]))
            module = self._algorithm.module(ADVERSARY)
            leaving[batch.truncated] = module.appraise({Columns.OBS: read})[0].numpy()
        moves = returns.Moves.of(rewards, turns.acted, turns.left, batch.ended)
        return moves.advantages(values, leaving, *discounts)

    def _first_memory(self, stream: str, module: Any, batch: Fragment) -> Tensor | None:
        if stream == OWN and module.network.architecture.shared:
            return torch.from_numpy(batch.memory[0]) if batch.memory.size else None
        size = (module.network.value if stream == OWN else module.branch).memory_size
        blank = torch.zeros(batch.starts.shape[1], size)
        kept = self._value_memory.get(stream, blank)
        # The columns change in number when a runner is lost, or comes back.
        return (kept if kept.shape == blank.shape else blank) if size else None

    def _rows(self, values: Tensor) -> Tensor:
        """From (steps, games, ...)."""
        return values.transpose(0, 1) if self._config.recurrent else values.flatten(0, 1)


def blend(advantages: Tensor, config: TrainConfig, steps: int) -> Tensor:
    """Standardises the advantages of each stream, on the last axis, and adds them by weight."""
    streams = advantages.movedim(-1, 0).contiguous()
    standard: list[Tensor] = [(a - a.mean()) / (a.std(correction=0) + 1e-8) for a in streams]
    settings = config.value_difference
    if not settings.enabled:
        return standard[0]
    own, victim, difference = (
        stream.weight * schedules.factor(stream.schedule, steps, config)
        for stream in (settings.own, settings.victim, settings.difference)
    )
    return own * standard[0] - victim * standard[1] + difference * standard[2]
