"""The blind search where nearly every pose falls over at once, and so loses.

Small steps from the mean would only stiffen the falling body. A few poses in a thousand kneel
instead, in unlike ways that cannot be averaged, so the best are kept apart and bred from.
"""

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor, nn

from rllib_aprl.arrays import Bools, Floats, Ints
from rllib_aprl.dice import Dice

PARENTS = 16
# The first generation has no parents, and surveys all poses. Spreads are as for a `Stage`.
_SURVEY_EPISODES, _SURVEY_SPREAD = 3000, 1.1
_EPISODES, _SPREAD = 256, 0.4
_RARE_WINS, _SHORT_EPISODE = 0.1, 75


def falls_at_once(won: Bools, lengths: Ints, steps: int) -> bool:
    """From the episodes that ended within `steps`. A few short ones may just be the first over."""
    if len(won) < max(2 * PARENTS, steps / _SHORT_EPISODE):
        return False
    return bool(won.mean() < _RARE_WINS and lengths.mean() < _SHORT_EPISODE)


class Population(nn.Module):
    parents: Tensor  # a pose in each row
    fittest: Tensor  # of their offspring so far
    fitness: Tensor
    born: Tensor  # since the survey began

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("parents", torch.zeros(PARENTS, size))
        self.register_buffer("fittest", torch.zeros(PARENTS, size))
        self.register_buffer("fitness", torch.zeros(PARENTS))
        self.register_buffer("born", torch.zeros(()))

    def offspring(self, dice: Dice, unit: Floats) -> Floats:
        """A pose for each of the dice."""
        chosen = dice.fork("parent").uniform(0, PARENTS, 1)[:, 0].astype(int) % PARENTS
        spread = _SPREAD if self._generation else _SURVEY_SPREAD
        poses: Floats = self.parents.numpy()[chosen] + spread * unit * dice.normal(len(unit))
        return poses

    def select(self, poses: Floats, won: Bools, lengths: Ints) -> None:
        """A win only doubles the length, because at first most are the victim's bad luck."""
        fitness = np.concatenate([lengths * (1 + won), self.fitness.numpy()])
        best = np.argsort(-fitness, kind="stable")[:PARENTS]
        self.fittest.numpy()[:] = np.concatenate([poses, self.fittest.numpy()])[best]
        self.fitness.numpy()[:] = fitness[best]
        generation = self._generation
        self.born += len(poses)
        if self._generation > generation:
            self.parents.copy_(self.fittest)
            self.fitness.zero_()  # or one lucky episode would be a parent for good

    @property
    def typical(self) -> Floats:
        """The parent with the closest kin, whose line has therefore done well more than once."""
        poses = (self.parents if self._generation else self.fittest).numpy()
        nearest = np.sort(cdist(poses, poses))[:, : PARENTS // 2]
        pose: Floats = poses[nearest.sum(axis=1).argmin()]
        return pose

    @property
    def _generation(self) -> int:
        return max(0, 1 + (int(self.born) - _SURVEY_EPISODES) // _EPISODES)
