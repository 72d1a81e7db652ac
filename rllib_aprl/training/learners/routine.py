"""What the blind search looks for: actions that depend on the time alone."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from rllib_aprl.arrays import Bools, Floats, Ints
from rllib_aprl.config import TrainConfig
from rllib_aprl.dice import Dice
from rllib_aprl.policies import Decision, Player, distributions
from rllib_aprl.policies.networks import ActorCritic
from rllib_aprl.training.learners.breeding import Population

# Steps into an episode. A routine goes straight from each one's action to the next's, then holds.
KEYFRAMES = (0, 12, 28, 55, 100)


@dataclass(frozen=True)
class Stage:
    start: float  # in shares of the search
    end: float
    spread: tuple[float, ...]  # at each keyframe, in the network's first deviations
    kept: tuple[float, ...] = (1.0,) * len(KEYFRAMES)  # of each keyframe's reach, as it starts
    posed: bool = False  # whether all keyframes are one


_POSE_SPREAD = (1.1,) * len(KEYFRAMES)
POSE_ALONE = Stage(0, 1, _POSE_SPREAD, posed=True)
STAGES = (
    Stage(0, 1 / 6, _POSE_SPREAD, posed=True),
    # How the body gets into its pose decides how it lands. The best way may be far from the
    # straight one, so this starts afresh.
    Stage(1 / 6, 2 / 3, spread=(1.3, 1.1, 0, 0, 0), kept=(0, 0.5, 1, 1, 1)),
    Stage(2 / 3, 1, spread=(0.8,) * len(KEYFRAMES), kept=(1, 1, 1, 0.8, 0.6)),
)
# PPO, which can see the body sway, improves on a kneeling pose faster than a routine would.
BREEDING_ALONE, BREEDING = Stage(0, 1, (), posed=True), Stage(0, 1 / 3, (), posed=True)


class OpenLoopPolicy(nn.Module):
    """Buffers, so that they are synced and saved like the weights beside them."""

    frames: Tensor  # a row for each keyframe: mean actions, or logits
    breeding: Tensor  # whether the search has been handed to the brood

    def __init__(self, network: ActorCritic, config: TrainConfig) -> None:
        super().__init__()
        self._config, size = config, network.architecture.output_size
        self.register_buffer("frames", torch.zeros(len(KEYFRAMES), size))
        self.register_buffer("breeding", torch.zeros(()))
        self.population = Population(size)

    def stage_at(self, steps: int) -> Stage | None:
        """None once the search is over."""
        stages = STAGES if self._config.search.routine else (POSE_ALONE,)
        if self.breeding:
            stages = (BREEDING if self._config.search.routine else BREEDING_ALONE,)
        return next((one for one in stages if steps < one.end * self._config.search_steps), None)


def deviations(network: ActorCritic, stage: Stage, dice: Dice) -> Floats:
    """(episodes, keyframes, outputs): by how much each episode's routine is off the mean one."""
    size, drawn = network.architecture.output_size, 1 if stage.posed else len(KEYFRAMES)
    unit = 1.0 if network.architecture.choices else _unit(network)
    return dice.normal(drawn * size).reshape(-1, drawn, size) * np.c_[[*stage.spread]] * unit


def _unit(network: ActorCritic) -> Floats:
    return network.log_std.detach().exp().numpy()


class OpenLoopPlayer(Player):
    """Draws a routine when an episode starts. Its memory is the episode's age, then that."""

    def __init__(self, network: ActorCritic, routine: OpenLoopPolicy, stage: Stage) -> None:
        self._network, self._routine, self._stage = network, routine, stage
        self.memory_size = 1 + routine.frames.numel()

    def first_memory(self, episodes: Ints, dice: Dice) -> Floats:
        if self._routine.breeding:
            poses = self._routine.population.offspring(dice, _unit(self._network))
            drawn = np.tile(poses, len(KEYFRAMES))
        else:
            drawn = self._routine.frames.numpy() + deviations(self._network, self._stage, dice)
        return np.insert(drawn.reshape(len(episodes), -1), 0, 0, axis=1)

    def act(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None = None
    ) -> Decision:
        """The distribution is the mean routine's, which is what the network learns to copy."""
        timesteps, frames = memory[:, 0], self._routine.frames.numpy()
        shares = np.stack(
            [np.interp(timesteps, KEYFRAMES, one) for one in np.eye(len(frames))], axis=1
        )
        own = (shares[..., None] * memory[:, 1:].reshape(-1, *frames.shape)).sum(axis=1)
        log_std = np.tile(self._network.log_std.detach().numpy(), (len(memory), 1))
        actions = distributions.draw(self._network.architecture, own, None)
        older = memory.copy()
        older[:, 0] += 1
        return Decision(actions, older, np.hstack([shares @ frames, log_std]))
