"""What evolution looks for: actions that depend on the time alone, and so need no observation."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor, nn

from rllib_aprl.arrays import Bools, Floats, Ints
from rllib_aprl.config import TrainConfig
from rllib_aprl.config.variants import PARENTS
from rllib_aprl.dice import Dice
from rllib_aprl.policies import Decision, distributions
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.policies.networks import ActorCritic

# Moves into an episode. A routine goes straight from each one's action to the next's, then holds.
KEYFRAMES = (0, 12, 28, 55, 100)
_ONE_HOT = np.eye(len(KEYFRAMES))

# A first generation that has no parents surveys all poses. Spreads are as for a `SearchStage`.
_SURVEY_EPISODES, _SURVEY_SPREAD = 3000, 1.1
_GENERATION_EPISODES, _MUTATION_SPREAD = 256, 0.4
_FOUNDERS_SPREAD = 0.2  # larger mutations spoil a good pose faster than selection mends it
# An opening has stalled if its wins have gained less than this over a sixth of it, and are few.
_LEAST_GAIN, _GOOD_ENOUGH, _ENOUGH_EPISODES = 0.03, 2 / 3, 500


@dataclass(frozen=True)
class SearchStage:
    start: float  # in shares of the search
    end: float
    spread: tuple[float, ...]  # at each keyframe, in the network's first deviations
    kept: tuple[float, ...] = (1.0,) * len(KEYFRAMES)  # of each keyframe's reach, as it starts
    posed: bool = False  # whether all keyframes are one


_POSE_SPREAD = (1.1,) * len(KEYFRAMES)
POSE_ALONE = SearchStage(0, 1, _POSE_SPREAD, posed=True)
# How the body gets into its pose decides how it lands. The best way may be far from the straight
# one, so this starts afresh.
OPENING = SearchStage(1 / 6, 2 / 3, spread=(1.3, 1.1, 0, 0, 0), kept=(0, 0.5, 1, 1, 1))
STAGES = (
    SearchStage(0, 1 / 6, _POSE_SPREAD, posed=True),
    OPENING,
    SearchStage(2 / 3, 1, spread=(0.8,) * len(KEYFRAMES), kept=(1, 1, 1, 0.8, 0.6)),
)
BREEDING_ALONE = SearchStage(0, 1, (), posed=True)
# A learner that can see the body sway improves on a kneeling pose faster than a routine would.
BREEDING = SearchStage(0, 1 / 3, (), posed=True)


@dataclass
class OpeningRecord:
    """Wins and episodes in each sixth of an opening. It is saved, so it holds no arrays."""

    tallies: list[list[int]] = field(default_factory=lambda: [[0, 0] for _ in range(6)])
    frames: list[list[float]] = field(default_factory=list)  # once it has been given up

    def add(self, won: Bools, done: float) -> None:
        """`done` is the share of the search that came before these episodes."""
        sixth = int(6 * (done - OPENING.start) / (OPENING.end - OPENING.start))
        tally = self.tallies[min(sixth, 5)]
        tally[:] = tally[0] + int(won.sum()), tally[1] + len(won)

    def win_rate(self, sixth: int) -> float:
        wins, episodes = self.tallies[sixth]
        return wins / max(episodes, 1)

    @property
    def has_stalled(self) -> bool:
        """Known once it is half over."""
        judged = self.tallies[3][1] > 0 and self.tallies[2][1] >= _ENOUGH_EPISODES
        return judged and self.win_rate(2) < min(self.win_rate(1) + _LEAST_GAIN, _GOOD_ENOUGH)


class Population(nn.Module):
    """For games in which nearly every pose falls over at once, and so loses.

    Small steps from the mean would only stiffen the falling body. A few poses in a thousand kneel
    instead, in unlike ways that cannot be averaged, so the best are kept apart and bred from.
    """

    parents: Tensor  # a pose in each row
    fittest: Tensor  # of their offspring so far
    fitness: Tensor
    born: Tensor  # since the survey began

    def __init__(self, size: int, founders: Sequence[Sequence[float]] = ()) -> None:
        """With `founders` there is no survey."""
        super().__init__()
        self._mutation = _FOUNDERS_SPREAD if founders else _MUTATION_SPREAD
        parents = torch.tensor(np.resize(founders, (PARENTS, size)), dtype=torch.float32)
        self.register_buffer("parents", parents)
        self.register_buffer("fittest", parents.clone())
        self.register_buffer("fitness", torch.zeros(PARENTS))
        self.register_buffer("born", torch.tensor(float(_SURVEY_EPISODES if founders else 0)))

    def offspring(self, dice: Dice, unit: Floats) -> Floats:
        """A pose for each of the dice."""
        chosen = dice.fork("parent").uniform(0, PARENTS, 1)[:, 0].astype(int) % PARENTS
        spread = self._mutation if self._generation else _SURVEY_SPREAD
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
        """The mean of the closest-knit half of the parents, whose line has done well many times."""
        poses = (self.parents if self._generation else self.fittest).numpy()
        distances = cdist(poses, poses)
        kin = distances.argsort(kind="stable")[:, : PARENTS // 2]
        closest = kin[np.take_along_axis(distances, kin, axis=1).sum(axis=1).argmin()]
        # The survey's poses are unrelated, and their mean would fall over.
        pose: Floats = poses[closest if self._generation > 1 else closest[:1]].mean(axis=0)
        return pose

    @property
    def _generation(self) -> int:
        return max(0, 1 + (int(self.born) - _SURVEY_EPISODES) // _GENERATION_EPISODES)


class OpenLoopPolicy(nn.Module):
    """Buffers, so that they are synced and saved like the weights beside them."""

    frames: Tensor  # a row for each keyframe: mean actions, or logits
    breeding: Tensor  # whether the search has been handed to the population
    restart: Tensor  # the steps after which its stages begin again in what is left; 0 for never

    def __init__(self, network: ActorCritic, config: TrainConfig) -> None:
        super().__init__()
        spec = network.architecture
        self._config, size = config, sum(spec.choices or [spec.action_size])
        self.register_buffer("frames", torch.zeros(len(KEYFRAMES), size))
        self.register_buffer("breeding", torch.tensor(float(bool(config.search.poses))))
        self.register_buffer("restart", torch.zeros((), dtype=torch.int64))
        self.population = Population(size, config.search.poses)

    @property
    def stages(self) -> tuple[SearchStage, ...]:
        routine = self._config.search.routine
        if self.breeding:
            return (BREEDING if routine and not self._config.searches_only else BREEDING_ALONE,)
        return STAGES if routine else (POSE_ALONE,)

    @property
    def last_step(self) -> float:
        return self.stages[-1].end * self._config.search_steps

    def done_at(self, steps: int) -> float:
        """The share of the search."""
        start = int(self.restart) if steps >= self.restart else 0
        return (steps - start) / max(self._config.search_steps - start, 1)

    def stage_at(self, steps: int) -> SearchStage:
        """Once the search is over, its last."""
        done = self.done_at(steps)
        return next((stage for stage in self.stages if done < stage.end), self.stages[-1])

    def deviations(self, network: ActorCritic, stage: SearchStage, dice: Dice) -> Floats:
        """(episodes, keyframes, size): by how much each episode's routine is off the mean one."""
        size, drawn = self.frames.shape[1], 1 if stage.posed else len(KEYFRAMES)
        unit = _first_deviations(network) if network.architecture.gaussian else 1.0
        return dice.normal(drawn * size).reshape(-1, drawn, size) * np.c_[[*stage.spread]] * unit


def _first_deviations(network: ActorCritic) -> Floats:
    return network.log_std.detach().exp().numpy()


class OpenLoopPlayer(NetworkPlayer):
    """Draws a routine when an episode starts, and adds it to what any `base` network gives.

    Its memory is its count of moves, that routine, the base's memory, and last the memory that
    `network`, which is to copy it, would have.
    """

    rounds_by_batch = False

    def __init__(
        self,
        network: ActorCritic,
        routine: OpenLoopPolicy,
        stage: SearchStage,
        base: ActorCritic | None = None,
    ) -> None:
        super().__init__(network)
        self._routine, self._stage, self._base = routine, stage, base and NetworkPlayer(base)
        sizes = 1, routine.frames.numel(), self._base.memory_size if self._base else 0
        self._cuts = np.cumsum(sizes)
        self.memory_size += sum(sizes)

    def first_memory(self, episodes: Ints, dice: Dice) -> Floats:
        routine, memory = self._routine, self.blank_memory(len(episodes))
        if routine.breeding:
            poses = routine.population.offspring(dice, _first_deviations(self.network))
            drawn = np.tile(poses, len(KEYFRAMES))
        else:
            drawn = routine.frames.numpy() + routine.deviations(self.network, self._stage, dice)
        memory[:, 1 : self._cuts[1]] = drawn.reshape(len(episodes), -1)
        return memory

    def act(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None = None
    ) -> Decision:
        """The distribution is the mean routine's, which is what the network learns to copy."""
        spec, frames = self.network.architecture, self._routine.frames.numpy()
        moves, drawn, base_memory, own_memory = np.split(memory, self._cuts, axis=1)
        shares = np.stack([np.interp(moves[:, 0], KEYFRAMES, one) for one in _ONE_HOT], axis=1)
        own: Floats = (shares[:, None] @ drawn.reshape(-1, *frames.shape))[:, 0]
        mean = shares @ frames
        if self._base:
            proposal = self._base.act(observations, base_memory, None)
            assert proposal.distribution is not None
            outputs, base_memory = proposal.distribution[:, : frames.shape[1]], proposal.memory
            own, mean = own + outputs, mean + outputs
        if own_memory.size:
            own_memory = super().act(observations, own_memory, None).memory
        if spec.choices:
            own, mean = (distributions.among_legal(logits, legal) for logits in (own, mean))
        else:
            log_std = self.network.log_std.detach().numpy() if spec.gaussian else 0.0
            mean = np.hstack([mean, np.broadcast_to(log_std, mean.shape)])
        memory = np.hstack([moves + 1, drawn, base_memory, own_memory])
        return Decision(distributions.draw(spec, own, None), memory, mean)
