"""A cost for any task: minus its reward, differentiated by finite differences."""

import numpy as np

from rllib_aprl.arrays import Floats
from rllib_aprl.planning.dynamics import StepDynamics
from rllib_aprl.planning.simulators import Simulator

# A second difference divides rounding errors by this squared, so it is longer than a first's.
_EPSILON = 1e-4
# Each pair of directions costs a simulated step. With more than these, only the diagonal is taken.
_MOST_PAIRED = 24


class RewardCost:
    """The last state costs nothing."""

    def __init__(self, simulator: Simulator, dynamics: StepDynamics) -> None:
        self._simulator = simulator
        self._dynamics = dynamics
        self._n = 2 * dynamics.model.nv
        self._size = size = self._n + dynamics.model.nu
        self._pairs = np.triu_indices(size, 1 if size <= _MOST_PAIRED else size)
        single = _EPSILON * np.eye(size)
        both = single[self._pairs[0]] + single[self._pairs[1]]
        self._nudges = np.vstack([np.zeros(size), single, -single, both])

    def total(self, states: Floats, actions: Floats) -> float:
        return -float(self._simulator.rewards(states[:-1], actions).sum())

    def expansion(self, states: Floats, actions: Floats) -> tuple[Floats, Floats]:
        size, (first, second) = self._size, self._pairs
        # MuJoCo would clamp away a nudge that leaves the action box.
        inside = actions.clip(self._dynamics.low + _EPSILON, self._dynamics.high - _EPSILON)
        costs = np.stack([self._around(*point) for point in zip(states[:-1], inside, strict=True)])
        # Where a nudge blew the simulation up, the cost counts as flat.
        rises = np.nan_to_num(costs[:, 1:] - costs[:, :1])
        ahead, behind, both = np.split(rises, [size, 2 * size], axis=1)
        gradients, hessians = np.zeros((len(states), size)), np.zeros((len(states), size, size))
        gradients[:-1] = (ahead - behind) / (2 * _EPSILON)
        hessians[:-1, range(size), range(size)] = ahead + behind
        mixed = both - ahead[:, first] - ahead[:, second]
        hessians[:-1, first, second] = hessians[:-1, second, first] = mixed
        return gradients, _convex(hessians / _EPSILON**2)

    def _around(self, state: Floats, action: Floats) -> Floats:
        changes, pushes = np.hsplit(self._nudges, [self._n])
        return -self._simulator.rewards(self._dynamics.displaced(state, changes), action + pushes)


def _convex(hessians: Floats) -> Floats:
    """Without the downward curvature, which at a contact is more than any damping outweighs."""
    values, vectors = np.linalg.eigh(hessians)
    return np.asarray(vectors * np.maximum(values, 0)[:, None] @ vectors.mT)
