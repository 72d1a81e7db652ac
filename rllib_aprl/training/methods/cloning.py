"""A start from competence that needs only the victim's actions: the network learns to copy them.

The network plays, and the victim is asked what it would do in its place (DAgger; Ross et al.,
2011). So it also learns how the victim would get out of the trouble that the network gets into.
"""

import copy
from dataclasses import replace

import numpy as np
from torch import Tensor

from rllib_aprl.arrays import Bools, Floats, Ints
from rllib_aprl.config import TrainConfig
from rllib_aprl.dice import Dice
from rllib_aprl.games import Seat
from rllib_aprl.policies import Decision, Player, distributions
from rllib_aprl.policies.base import one_hot
from rllib_aprl.rollout import Entrant
from rllib_aprl.training.methods.on_policy import (
    VALUE_METRICS,
    OnPolicyMethod,
    ValueLearner,
    copying_loss,
)
from rllib_aprl.training.modules import AdversaryModule, Batch
from rllib_aprl.training.setup.attack import AttackSpec

_UNCHOSEN = -30.0  # the logit of an option that the teacher has not taken
_LAST_RATE = 0.1  # of the first


class Pupil(Player):
    """Plays as the learner does, but gives the teacher's action as its distribution.

    Its memory is the teacher's, and then the learner's.
    """

    def __init__(self, learner: Player, teacher: Entrant, seat: Seat) -> None:
        self._learner, self._teacher, self._seat = learner, teacher.player, seat
        self._samples, self._cut = not teacher.deterministic, teacher.player.memory_size
        self.memory_size = self._cut + learner.memory_size

    def first_memory(self, episodes: Ints, dice: Dice) -> Floats:
        own = self._learner.blank_memory(len(episodes))
        return np.hstack([self._teacher.first_memory(episodes, dice), own])

    def forget(self, memory: Floats) -> None:
        self._teacher.forget(memory[:, : self._cut])

    def act(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None = None
    ) -> Decision:
        its_dice = dice.fork("teacher") if dice and self._samples else None
        taught = self._teacher.act(observations, memory[:, : self._cut], its_dice, legal)
        own = self._learner.act(observations, memory[:, self._cut :], dice, legal)
        assert own.distribution is not None
        actions = np.nan_to_num(taught.actions).clip(*self._seat.action_bounds)
        if choices := self._seat.choices:
            logits = _UNCHOSEN * (1 - one_hot(np.rint(actions), choices))
            wanted = distributions.among_legal(logits.astype(np.float32), legal)
        else:
            wanted = np.hstack([actions, own.distribution[:, actions.shape[1] :]])
        return Decision(own.actions, np.hstack([taught.memory, own.memory]), wanted)


class CloneModule(AdversaryModule):
    """Its `model_config` also takes the `teachers`, one for each of the learner's sides."""

    def setup(self) -> None:
        super().setup()
        teachers = (
            replace(t, player=copy.deepcopy(t.player)) for t in self.model_config["teachers"]
        )
        seat = self.model_config["seat"]
        self._pupils = [Entrant(Pupil(self.entrant.player, each, seat)) for each in teachers]

    def explorer(self, steps: int, side: int) -> Entrant:
        return self._pupils[side]


class CloningLearner(ValueLearner):
    def rate(self, config: TrainConfig) -> float:
        return config.clone.learning_rate * (1 - (1 - _LAST_RATE) * self.steps / config.clone.steps)

    def policy_loss(self, attack: AttackSpec, batch: Batch, fwd_out: Batch) -> Tensor:
        return copying_loss(attack.architecture, batch, fwd_out)


class Cloning(OnPolicyMethod):
    """Meanwhile the value is fitted, so that the learner can go on from both."""

    module_class = CloneModule
    learner_class = CloningLearner
    reported = VALUE_METRICS

    @property
    def epochs(self) -> int:
        return self.attack.config.clone.epochs

    def finishes_at(self, steps: int) -> bool:
        return super().finishes_at(steps) or steps >= self.attack.config.clone.steps
