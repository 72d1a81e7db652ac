"""PPO over columnar samples, after the blind search if there is one."""

from typing import Any, ClassVar

import numpy as np
import torch
from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.core.columns import Columns

from rllib_aprl.policies import Player
from rllib_aprl.training.algorithm import ColumnarAlgorithm, Tensors
from rllib_aprl.training.callbacks import State
from rllib_aprl.training.fragment import Fragment
from rllib_aprl.training.learners import search
from rllib_aprl.training.learners.experience import Experience
from rllib_aprl.training.learners.ppo_loss import POLICY_METRICS, VALUE_METRICS, Ppo2Learner
from rllib_aprl.training.modules import ACTED, ADVERSARY
from rllib_aprl.training.setup.attack import Attack


class AttackPPOConfig(PPOConfig):
    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or AttackPPO)
        self.attack: Attack | None = None

    def get_default_learner_class(self) -> type:
        return Ppo2Learner


class AttackPPO(ColumnarAlgorithm, PPO):
    reported: ClassVar[tuple[str, ...]] = (*POLICY_METRICS, *VALUE_METRICS)

    @classmethod
    def get_default_config(cls) -> AttackPPOConfig:
        return AttackPPOConfig()

    def setup(self, config: Any) -> None:
        self._posed_last = False
        super().setup(config)
        self._experience = Experience(self)

    @property
    def adversary(self) -> Player:
        """While the search looks for a pose, that is what has been found."""
        if self._posed_last:
            return self.attack.player_around(search.statue(self.network))
        return super().adversary

    def learn_from(self, batch: Fragment) -> None:
        attack, config = self.attack, self.attack.config
        self.normaliser.update(batch)
        routine = self.module(ADVERSARY).routine
        stage = routine.stage_at(self.steps)
        self._posed_last = stage is not None and stage.posed
        if stage is not None:
            search.advance(attack, self.network, routine, batch, self.steps)
        # The very first observations were scaled by no statistics, so they only provide some.
        warming_up = self.steps == 0 and attack.adapts_statistics
        if warming_up or (batch.turns is not None and batch.turns.acted.sum() <= 1):
            return
        if stage is None:
            self.improve(self._experience.columns(batch))
        elif not (config.search.only or config.recurrent):  # the search keeps no LSTM's memory
            self._descend(self._experience.columns(batch))

    def improve(self, by_module: dict[str, Tensors]) -> None:
        self._descend(by_module)

    def _descend(self, by_module: dict[str, Tensors]) -> None:
        config, size = self.attack.config, len(by_module[ADVERSARY][Columns.OBS])
        shuffler = np.random.default_rng([config.seed, self.steps])
        most = size if config.recurrent else max(size // 2, 1)
        for _ in range(config.ppo.epochs):
            order = torch.from_numpy(shuffler.permutation(size))
            for rows in order.tensor_split(min(config.ppo.minibatches, most)):
                minibatches = {name: _take(columns, rows) for name, columns in by_module.items()}
                if (acted := minibatches[ADVERSARY].get(ACTED)) is None or acted.sum() > 1:
                    self.update(minibatches)

    def _own_state(self) -> State:
        return super()._own_state() | {"posed_last": self._posed_last}

    def _set_own_state(self, state: State) -> None:
        super()._set_own_state(state)
        self._posed_last = state["posed_last"]


def _take(columns: Tensors, rows: torch.Tensor) -> Tensors:
    return {key: values.index_select(0, rows) for key, values in columns.items()}
