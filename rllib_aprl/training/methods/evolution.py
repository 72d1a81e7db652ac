"""The blind search: an evolution strategy over a pose, and perhaps a routine.

PPO's noise is drawn afresh each step and averages out, so it takes millions of steps to try a new
pose. Here the noise is drawn once per episode, and the mean moves towards the draws that ranked
best. An episode's seed gives its draw back, so none has to be kept. Meanwhile a network copies what
has been found and fits its value, so that any other method can go on from it.
"""

import copy
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from scipy.stats import rankdata
from torch import Tensor

from rllib_aprl.arrays import Bools, Floats, Ints
from rllib_aprl.config.variants import PARENTS
from rllib_aprl.dice import Dice
from rllib_aprl.policies.composite import NoiseBall
from rllib_aprl.policies.networks import NOISELESS, ActorCritic
from rllib_aprl.rollout import Entrant, Episode
from rllib_aprl.rollout.match import starting_dice
from rllib_aprl.training.callbacks import State, Tensors
from rllib_aprl.training.fragment import Fragment
from rllib_aprl.training.methods.on_policy import (
    VALUE_METRICS,
    OnPolicyMethod,
    ValueLearner,
    copying_loss,
)
from rllib_aprl.training.methods.open_loop import (
    OPENING,
    OpeningRecord,
    OpenLoopPlayer,
    OpenLoopPolicy,
    SearchStage,
)
from rllib_aprl.training.modules import AdversaryModule, Batch
from rllib_aprl.training.setup.attack import AttackSpec

# The step, at a stage's start and end. Fewer episodes than a generation take a part of one.
_RATES, _GENERATION = (2.0, 0.7), 128
# What the network copies before this last part of the search is soon out of date.
_LAST_SHARE, _LAST_BATCHES = 1 / 8, 16
# The mean may lie this share of the range beyond a bound: most draws are then at the bound, but
# some still try the inside.
_OVERSHOOT = 0.25
_SQUASHED_REACH = 2.0  # likewise, before tanh
# No option falls further than this below the likeliest, so that PPO can still come to try it.
LOWEST_LOGIT = -4.0
_LAST_TURN_TO_BREEDING = 1 / 8  # of the search
_RARE_WINS, _SHORT_EPISODE = 0.1, 75
_POSE_KEPT = 1 / 3


class _SearchingBall(NoiseBall):
    def first_memory(self, episodes: Ints, dice: Dice) -> Floats:
        own = self.corrector.first_memory(episodes, dice)
        return np.hstack([self.base.blank_memory(len(episodes)), own])


class EvolutionModule(AdversaryModule):
    """With `start_from`, that network is kept as the `base`, to whose outputs the routine adds."""

    def setup(self) -> None:
        super().setup()
        config = self.model_config["config"]
        self.routine = OpenLoopPolicy(self.network, config)
        self.base = copy.deepcopy(self.network).requires_grad_(False) if config.start_from else None
        self._explorers: dict[tuple[SearchStage, int], Entrant] = {}

    def start_from(self, network: ActorCritic) -> None:
        super().start_from(network)
        assert self.base is not None
        self.base.load_state_dict(self.network.state_dict())

    def explorer(self, steps: int, side: int) -> Entrant:
        """A team's seats share one, and so one draw. In self-play each side has its own."""
        stage = self.routine.stage_at(steps)
        if (stage, side) not in self._explorers:
            searcher = OpenLoopPlayer(self.network, self.routine, stage, self.base)
            self._explorers[stage, side] = Entrant(self.player_around(searcher, _SearchingBall))
        return self._explorers[stage, side]

    @torch.no_grad()
    def take_pose(self, pose: Tensor) -> None:
        policy = self.network.policy
        if self.base is not None:
            policy.load_state_dict(self.base.policy.state_dict())
        bias = policy.head.bias[: len(pose)]
        bias.copy_(pose if self.base is None else bias + pose)


class CopyingLearner(ValueLearner):
    def policy_loss(self, attack: AttackSpec, batch: Batch, fwd_out: Batch) -> Tensor:
        """The policy has no clock, so it learns to tell the routine's actions from what it sees."""
        if self.module[attack.learner_id].routine.stage_at(self.steps).posed:
            return super().policy_loss(attack, batch, fwd_out)
        return copying_loss(attack.architecture, batch, fwd_out)


class Evolution(OnPolicyMethod):
    module_class = EvolutionModule
    learner_class = CopyingLearner
    reported = VALUE_METRICS

    def setup(self, config: Any) -> None:
        self._posed_last = False
        self._openings = [OpeningRecord()]
        super().setup(config)
        self.routine: OpenLoopPolicy = self.learning_module.routine

    @property
    def epochs(self) -> int:
        end = min(self.routine.last_step, self.attack.config.steps)
        last = max(_LAST_SHARE * end, _LAST_BATCHES * self.attack.config.batch)
        nearly_over = self.steps >= end - last
        return super().epochs if nearly_over else 1

    def finishes_at(self, steps: int) -> bool:
        return super().finishes_at(steps) or steps >= self.routine.last_step

    def samples_ahead(self, steps: int) -> bool:
        """A new stage, like a new generation, has to start from all that came before."""
        stage_at = self.routine.stage_at
        goes_on = stage_at(steps) == stage_at(self.steps) and not self.routine.breeding
        return super().samples_ahead(steps) and goes_on

    def best_network(self) -> ActorCritic:
        """While it looks for a pose, that is what has been found."""
        if self._posed_last and self.attack.config.start_from is None:
            return statue(self.network)
        return super().best_network()

    def learn_from(self, batch: Fragment) -> None:
        routine = self.routine
        stage = routine.stage_at(self.steps)
        following = routine.stage_at(self.steps + batch.game_steps)
        self._posed_last = stage.posed
        if batch.episodes:
            self._select(batch, stage)
        super().learn_from(batch)
        if stage.posed:
            self.learning_module.take_pose(routine.frames[0])
        if following != stage:
            self._begin(following)

    def improve(self, by_module: dict[str, Tensors]) -> None:
        if self.attack.config.search.routine or not self.attack.config.searches_only:
            super().improve(by_module)

    def method_state(self) -> State:
        return {"posed_last": self._posed_last, "openings": list(map(asdict, self._openings))}

    def set_method_state(self, state: State) -> None:
        self._posed_last = state["posed_last"]
        self._openings = [OpeningRecord(**each) for each in state.get("openings", [{}])]

    def _select(self, batch: Fragment, stage: SearchStage) -> None:
        """Moves the routine towards the better episodes of `batch`."""
        routine, sides, episodes = self.routine, self.attack.learning_sides, batch.episodes
        frames, done = routine.frames.numpy(), routine.done_at(self.steps)
        won = np.array([episode.winner in side for side in sides for episode in episodes])
        lengths = np.array([episode.length for episode in episodes] * len(sides))
        if routine.breeding:
            held = dict(zip(batch.seeds[batch.ended], batch.actions[batch.ended], strict=True))
            poses = np.array([held[episode.seed] for episode in episodes])
            self._confine(poses)
            routine.population.select(poses, won, lengths)
            frames[:] = routine.population.typical
        elif self._may_breed(done) and falls_at_once(won, lengths, batch.game_steps):
            routine.breeding.fill_(1)
        else:
            seeds = np.array([episode.seed for episode in episodes], np.uint64)
            dice = [starting_dice(seeds, side[0]) for side in sides]
            tried = np.concatenate([routine.deviations(self.network, stage, d) for d in dice])
            ranks = merits(won, lengths)
            if self.attack.game.solo:  # there is nobody to win against
                ranks = _standard_ranks([_return_of(each, sides[0][0]) for each in episodes])
            elif self.attack.config.search.measure == "return" and len(sides) == 1:
                victim = self.attack.victim_seat.name
                ranks = _standard([-each.sparse_returns[victim] for each in episodes])
            rate = np.interp(done, (stage.start, stage.end), _RATES)
            frames += rate * np.tensordot(ranks, tried, 1) / max(len(won), _GENERATION)
            self._confine(frames)
            if stage == OPENING and len(sides) == 1:
                self._watch_opening(won, done, batch.game_steps)

    def _watch_opening(self, won: Bools, done: float, batch: int) -> None:
        """Some poses allow only a poor landing, and no small step leads out of one."""
        self._openings[-1].add(won, done)
        by_wins = not self.attack.game.solo and self.attack.config.search.measure == "wins"
        if by_wins and not self.routine.restart and self._openings[-1].has_stalled:
            self.routine.restart.fill_(self.steps + 2 * batch)  # the next may be in play already

    def _begin(self, stage: SearchStage) -> None:
        frames, first, last = self.routine.frames.numpy(), self._openings[0], self._openings[-1]
        if stage.posed:  # a restart, at which the joints that matter little are free to turn
            first.frames = frames.tolist()
            self._openings.append(OpeningRecord())
            frames[:] = _POSE_KEPT * frames[-1]
        elif stage != OPENING and first.frames and first.win_rate(2) > last.win_rate(-1):
            frames[:] = first.frames
        frames *= np.c_[[*stage.kept]]

    def _may_breed(self, done: float) -> bool:
        """Breeding takes the actions of a body for its pose, which they are only in this case."""
        attack = self.attack
        plain = attack.architecture.gaussian and not attack.config.builds_on_a_policy
        alone = len(attack.learning_seats) == 1 and not attack.game.solo
        return attack.game.physical and plain and alone and done < _LAST_TURN_TO_BREEDING

    def _confine(self, frames: Floats) -> None:
        seat = self.attack.adversary_seat
        if seat.choices:
            for logits in np.split(frames, np.cumsum(seat.choices)[:-1], axis=1):
                logits[:] = np.maximum(logits - logits.max(axis=1, keepdims=True), LOWEST_LOGIT)
        elif self.attack.architecture.squashed_into:
            frames[:] = frames.clip(-_SQUASHED_REACH, _SQUASHED_REACH)
        else:
            low, high = seat.action_bounds
            width = high.astype(float) - low
            if self.attack.config.builds_on_a_policy:  # the frames are then offsets
                low, high = -width / 2, width / 2
            frames[:] = frames.clip(low - _OVERSHOOT * width, high + _OVERSHOOT * width)


def merits(won: Bools, lengths: Ints) -> Floats:
    """A win is better the sooner it comes, and any other end the later.

    Wins alone would say little, since they are rare at first and much depends on luck.
    """
    return _standard_ranks(np.where(won, 1, -1) / (1 + lengths))


def falls_at_once(won: Bools, lengths: Ints, steps: int) -> bool:
    """From the episodes that ended within `steps`. A few short ones may just be the first over."""
    if len(won) < max(2 * PARENTS, steps / _SHORT_EPISODE):
        return False
    return bool(won.mean() < _RARE_WINS and lengths.mean() < _SHORT_EPISODE)


def statue(network: ActorCritic) -> ActorCritic:
    """A copy that holds the mean pose, or takes its likeliest legal option, whatever it sees."""
    blind, spec = network.without_noise(), network.architecture
    blind.policy.head.weight.zero_()
    if spec.choices:
        for logits in torch.split(blind.policy.head.bias, list(spec.choices)):
            logits.copy_(NOISELESS * logits.argsort(descending=True, stable=True).argsort())
    elif spec.squashed_into:
        blind.policy.head.bias[spec.action_size :] = NOISELESS
    return blind


def _standard_ranks(scores: Any) -> Floats:
    return _standard(rankdata(scores))


def _standard(scores: Any) -> Floats:
    standard: Floats = (scores - np.mean(scores)) / (np.std(scores) or 1)
    return standard


def _return_of(episode: Episode, seat: str) -> float:
    return episode.sparse_returns[seat] + episode.dense_returns[seat]
