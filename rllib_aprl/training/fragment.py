"""What a runner returns: columns of steps, with no episode objects."""

from dataclasses import dataclass, field

from rllib_aprl.arrays import Bools, Floats, Ints
from rllib_aprl.rollout import Episode
from rllib_aprl.rollout.trajectories import Arrays
from rllib_aprl.stats import Moments


@dataclass
class Fragment:
    """T steps of the learner in N columns: one per game, and per seat that it plays."""

    game_steps: int
    observations: Floats  # (T, N, observation size), scaled
    actions: Floats  # (T, N, action size), unclipped
    distributions: Floats  # (T, N, 2 x action size): means, then log deviations
    log_probs: Floats  # (T, N)
    values: Floats  # (T + 1, N); the last row is for the state that the next fragment starts in
    ended: Bools  # (T, N)
    cut_short: Bools  # (T, N); those of `ended` that were stopped from outside the rules
    results: Ints  # (T, N): 1 where the learner won, -1 where it lost, and otherwise 0
    terms: dict[str, Floats]  # (T, N) each
    rewards: Floats  # (T, N); zero until callbacks add to it
    episodes: list[Episode]  # those that ended here
    observation_moments: Moments  # of the raw observations
    return_moments: Moments = field(init=False)  # of the discounted sums of `rewards`
    victim_activations: Arrays = field(default_factory=dict)  # if a callback captured any
