"""From a batch to the columns on which each module trains: values, advantages and targets."""

from collections.abc import Callable
from typing import Any

import torch
from ray.rllib.core.columns import Columns
from torch import Tensor

from rllib_aprl.arrays import Floats
from rllib_aprl.config import TrainConfig
from rllib_aprl.policies.distributions import density
from rllib_aprl.training import schedules
from rllib_aprl.training.callbacks import Tensors
from rllib_aprl.training.fragment import DIFFERENCE, OWN, VICTIM_OBSERVATION, VICTIMS, Fragment
from rllib_aprl.training.methods.normaliser import Normaliser
from rllib_aprl.training.methods.returns import Moves
from rllib_aprl.training.modules import ACTED, CONTEXT, MEMORY, STARTS, VALUE_MEMORY
from rllib_aprl.training.setup.attack import AttackSpec

# By stream of rewards, the module that predicts it. The learner's own predicts `OWN`.
CRITICS = {VICTIMS: "victim_value", DIFFERENCE: "difference_value"}

# Pictures become floats inside a network, which is therefore shown about so many entries at once.
_ENTRIES_AT_ONCE = 1 << 22


class Experience:
    """A row is a move or, if any network is recurrent, one column's whole sequence."""

    def __init__(
        self, attack: AttackSpec, modules: Callable[[str], Any], normaliser: Normaliser
    ) -> None:
        self._config, self._context = attack.config, attack.context
        self._modules, self._normaliser = modules, normaliser
        self._ids = {OWN: attack.learner_id, **CRITICS}
        self._network = modules(attack.learner_id).network
        self._value_memory: dict[str, Tensor] = {}

    @torch.no_grad()
    def columns(self, batch: Fragment, steps: int) -> dict[str, Tensors]:
        """By module. Rewards are scaled by the newest statistics, observations as when sampled."""
        network, config = self._network, self._config
        read = network.read(torch.from_numpy(batch.observations))
        by_module = {
            self._ids[stream]: self._appraised(stream, batch, self._inputs(stream, batch, read))
            for stream in batch.rewards
        }
        actions, played = torch.from_numpy(batch.actions), torch.from_numpy(batch.distributions)
        advantages = torch.stack([c.pop(Columns.ADVANTAGES) for c in by_module.values()], dim=-1)
        acted = self._rows(torch.from_numpy(batch.acted))
        if config.ppo.standardise == "batch":
            blended = blend(advantages[acted], config, steps)
            advantages = torch.zeros(advantages.shape[:-1]).masked_scatter(acted, blended)
        by_module[self._ids[OWN]] |= {
            Columns.ACTIONS: self._rows(actions),
            Columns.ACTION_DIST_INPUTS: self._rows(played),
            Columns.ACTION_LOGP: self._rows(
                density(network.architecture, played).log_prob(actions)
            ),
            Columns.ADVANTAGES: advantages,
        }
        if network.policy.memory_size:
            by_module[self._ids[OWN]][MEMORY] = torch.from_numpy(batch.memory[0])
        if config.recurrent or acted.all():  # a sequence stays whole, and the loss skips steps
            return by_module
        return {
            name: {key: values[acted] for key, values in columns.items()}
            for name, columns in by_module.items()
        }

    def _inputs(self, stream: str, batch: Fragment, read: Tensor) -> Tensors:
        scale = self._normaliser.scale_info
        if stream != OWN and self._config.value_difference.reads == "victim":
            return {Columns.OBS: scale(VICTIM_OBSERVATION, batch.info[VICTIM_OBSERVATION])}
        if stream != OWN or not self._context:
            return {Columns.OBS: read}
        context = [scale(name, batch.info[name]) for name in self._context]
        return {Columns.OBS: read, CONTEXT: torch.cat(context, dim=-1)}

    def _appraised(self, stream: str, batch: Fragment, inputs: Tensors) -> Tensors:
        module = self._modules(self._ids[stream])
        if self._config.recurrent:
            inputs[STARTS] = torch.from_numpy(batch.starts).float()
            if not (acted := torch.from_numpy(batch.acted)).all():
                inputs[ACTED] = torch.cat([acted, torch.ones_like(acted[:1])])
        columns = {key: self._rows(values[:-1]) for key, values in inputs.items()}
        last = {key: self._rows(values[-1:]) for key, values in inputs.items()}
        if module.value_memory_size:
            columns[VALUE_MEMORY] = self._first_memory(stream, module.value_memory_size, batch)
        values, memory = self._appraise(module, columns)
        if memory is not None:
            last[VALUE_MEMORY] = self._value_memory[stream] = memory
        parts, games = (values, self._appraise(module, last)[0]), batch.starts.shape[1]
        by_step = [part.T if self._config.recurrent else part.view(-1, games) for part in parts]
        estimates = self._estimates(stream, batch, torch.cat(by_step).numpy())
        advantages = self._rows(torch.from_numpy(estimates))
        return columns | {
            Columns.VF_PREDS: values,
            Columns.ADVANTAGES: advantages.float(),
            Columns.VALUE_TARGETS: (advantages + values).float(),
        }

    def _appraise(self, module: Any, columns: Tensors) -> tuple[Tensor, Tensor | None]:
        seen = columns[Columns.OBS]
        size = max(_ENTRIES_AT_ONCE // seen[0].numel(), 1)
        size = size if self._network.architecture.encoder else len(seen)
        parts = (
            module.appraise({key: column[first : first + size] for key, column in columns.items()})
            for first in range(0, len(seen), size)
        )
        values, memories = zip(*parts, strict=True)
        return torch.cat(values), None if memories[0] is None else torch.cat(memories)

    def _estimates(self, stream: str, batch: Fragment, values: Floats) -> Floats:
        config, cut = self._config, batch.truncated
        # A value that reads more than one observation has only its last step's to go by.
        leaving = values[:-1] * cut
        if stream == OWN and not (config.recurrent or self._context) and cut.any():
            read = self._network.read(torch.from_numpy(batch.last_seen))
            found = self._appraise(self._modules(self._ids[OWN]), {Columns.OBS: read})[0].numpy()
            leaving[cut] = found[batch.last_seen_rows[cut]]
        rewards = self._normaliser.scale_rewards(stream, batch.rewards[stream])
        return Moves.of(rewards, batch.acted, batch.left, batch.ended).advantages(
            values, leaving, batch.unresolved, config.ppo.gamma, config.ppo.gae_lambda
        )

    def _first_memory(self, stream: str, size: int, batch: Fragment) -> Tensor:
        if stream == OWN and self._network.architecture.shared:
            return torch.from_numpy(batch.memory[0])
        blank = torch.zeros(batch.starts.shape[1], size)
        kept = self._value_memory.get(stream, blank)
        # The columns change in number when a runner is lost, or comes back.
        return kept if kept.shape == blank.shape else blank

    def _rows(self, values: Tensor) -> Tensor:
        """From (steps, columns, ...)."""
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
