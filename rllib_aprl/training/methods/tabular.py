"""The table: where observations repeat, it counts what follows each move, and plans on that.

It explores by posterior sampling (Osband et al., 2013): each episode plays the best moves of one
game that the counts leave plausible. It ends with the moves that are best beyond doubt, which a
network then learns by heart, so that the result is a policy like any other.
"""

import copy
import logging
from typing import Any

import numpy as np
import torch
from ray.rllib.utils.metrics import LEARNER_RESULTS
from torch import Tensor, nn

from rllib_aprl.arrays import Bools, Floats, Ints
from rllib_aprl.dice import Dice
from rllib_aprl.policies import Decision, Player, distributions
from rllib_aprl.policies.network_player import torch_threads
from rllib_aprl.policies.networks import ActorCritic
from rllib_aprl.rollout import Entrant
from rllib_aprl.training.callbacks import State
from rllib_aprl.training.fragment import OWN, Fragment
from rllib_aprl.training.methods.adam import Adam
from rllib_aprl.training.methods.counts import END, CountedGame, Counts, Plan, find, keys_of
from rllib_aprl.training.methods.on_policy import OnPolicyMethod, ValueLearner
from rllib_aprl.training.modules import AdversaryModule

_SAMPLES = 16  # plausible games, drawn anew for each batch
_LONGEST_HORIZON = 200  # moves
_NOTHING = -1
_TELLING_MOVES, _MOSTLY_NEW = (
    2000,
    0.9,
)  # a table is no use once so many moves are so seldom met again

_COPY_RATE, _COPY_ROWS, _COPY_UPDATES, _UPDATES_PER_CHECK = 3e-3, 256, 4000, 50
_ASTRAY = 1e-4  # the network may differ from the table in so many moves of an episode
_UNPLANNED_SHARE = 0.2  # of the rows that it is shown: states that the plan is not known to reach

_logger = logging.getLogger(__name__)


class SampledMoves(nn.Module):
    """Buffers, so that they reach the runners like the weights beside them."""

    keys: Tensor  # of the states, in order; each in two halves, as RLlib cuts integers to 32 bits
    moves: Tensor  # (states, samples)

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("keys", torch.zeros(2, dtype=torch.int32))
        self.register_buffer("moves", torch.zeros(1, _SAMPLES, dtype=torch.int32))

    def _load_from_state_dict(self, state: Any, prefix: str, *arguments: Any) -> None:
        """They grow."""
        for name, buffer in self.named_buffers():
            setattr(self, name, buffer.new_empty(state[prefix + name].shape))
        super()._load_from_state_dict(state, prefix, *arguments)


class TableExplorer(Player):
    """Its memory is the sample that it follows. In a new state it moves at random."""

    memory_size = 1

    def __init__(self, sampled: SampledMoves, options: int) -> None:
        self._sampled, self._options = sampled, options

    def first_memory(self, episodes: Ints, dice: Dice) -> Floats:
        return np.floor(dice.uniform(0, _SAMPLES, 1)).astype(np.float32)

    def act(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None = None
    ) -> Decision:
        logits = np.zeros((len(memory), self._options), np.float32)
        logits = distributions.among_legal(logits, legal)
        keys = keys_of(observations, logits == 0)
        places, known = find(self._sampled.keys.numpy().view(np.uint64), keys)
        actions = distributions.choose((self._options,), logits, dice)
        actions[known, 0] = self._sampled.moves.numpy()[places, memory[:, 0].astype(int)][known]
        return Decision(actions, memory, logits)


class TableModule(AdversaryModule):
    def setup(self) -> None:
        super().setup()
        self.sampled = SampledMoves()
        self._explorer = Entrant(TableExplorer(self.sampled, self.network.architecture.output_size))

    def explorer(self, steps: int, side: int) -> Entrant:
        return self._explorer


class Table(OnPolicyMethod):
    module_class = TableModule
    learner_class = ValueLearner  # which is never asked for an update
    reported = ("states",)

    def setup(self, config: Any) -> None:
        spec = config.attack.architecture
        self.counts = Counts(spec.observation_size, spec.output_size)
        self._horizon = 1  # the most moves that an episode has had
        self._columns = _Columns(0)
        self._copied: tuple[int, ActorCritic] | None = None  # with the steps after which it was
        super().setup(config)

    def learn_from(self, batch: Fragment) -> None:
        self.normaliser.update(batch)
        config, counts = self.attack.config, self.counts
        before = counts.sums[:, 0].sum()
        self._count(batch)
        counted = counts.sums[:, 0].sum()
        if before < _TELLING_MOVES <= counted < len(counts.keys) / _MOSTLY_NEW:
            _logger.warning("Observations hardly ever repeat here, so a table can learn nothing.")
        random = np.random.default_rng([config.seed, self.steps])
        moves = self._model().sampled_moves(config.table.noise, _SAMPLES, random)
        sampled, order = self.learning_module.sampled, counts.keys.argsort()
        sampled.keys = torch.from_numpy(counts.keys[order].view(np.int32))
        sampled.moves = torch.from_numpy(moves[order].astype(np.int32))
        self.metrics.log_value(
            (LEARNER_RESULTS, self.attack.learner_id, "states"), len(order) - 2, window=1
        )

    def best_network(self) -> ActorCritic:
        """It is made anew from the counts, so it is the same however often it has been saved."""
        if self._copied is None or self._copied[0] != self.steps:
            config, network = self.attack.config, copy.deepcopy(self.network)
            with torch_threads(1):
                plan = self._model().plan(config.table.pessimism)
                _learn_by_heart(network, self.counts, plan, config.seed)
            self._copied = self.steps, network.without_noise()
        return self._copied[1]

    def method_state(self) -> State:
        return {"counts": self.counts.get_state(), "horizon": self._horizon}

    def set_method_state(self, state: State) -> None:
        self.counts.set_state(state["counts"])
        self._horizon = int(state["horizon"])

    def _model(self) -> CountedGame:
        return CountedGame(
            self.counts, self.attack.config.gamma, min(self._horizon, _LONGEST_HORIZON)
        )

    def _count(self, batch: Fragment) -> None:
        """A move lasts until the seat's next, or the episode's end: perhaps in a later batch."""
        acted, counts = batch.acted, self.counts
        states, pairs = np.full((2, *acted.shape), _NOTHING)
        legal = batch.distributions[acted] > distributions.IMPOSSIBLE
        states[acted], pairs[acted] = counts.locate(
            batch.observations[:-1][acted], legal, batch.actions[acted][:, 0].astype(int)
        )
        if len(self._columns.pair) != acted.shape[1]:  # a runner is lost, or has come back
            self._columns = _Columns(acted.shape[1])
        now, edges, episodes = self._columns, [], []
        for step, (moving, ended) in enumerate(zip(acted, batch.ended, strict=True)):
            now.clear(batch.starts[step])
            over = moving & (now.pair != _NOTHING)
            edges.append((now.pair[over], states[step, over], now.earned[over]))
            now.opening = np.where(now.pair == _NOTHING, states[step], now.opening)
            now.pair = np.where(moving, pairs[step], now.pair)
            now.earned = now.earned * ~moving + batch.rewards[OWN][step]
            now.total, now.moves = now.total + batch.rewards[OWN][step], now.moves + moving
            over = ended & (now.pair != _NOTHING)
            edges.append((now.pair[over], np.full(over.sum(), END), now.earned[over]))
            episodes.append((now.opening[over], now.total[over]))
            self._horizon = max(self._horizon, int(now.moves.max()))
        counts.add(*map(np.concatenate, zip(*edges, strict=True)))
        counts.add_episodes(*map(np.concatenate, zip(*episodes, strict=True)))


class _Columns:
    """In each game: the move that awaits its result, and the episode so far."""

    def __init__(self, count: int) -> None:
        self.pair, self.opening = np.full((2, count), _NOTHING)
        self.earned, self.total, self.moves = np.zeros((3, count))

    def clear(self, starting: Bools) -> None:
        self.pair[starting] = _NOTHING
        self.total[starting] = self.moves[starting] = 0


def _learn_by_heart(network: ActorCritic, counts: Counts, plan: Plan, seed: int) -> None:
    """Above all where the plan leads. Elsewhere the network is left to guess from likeness."""
    if not plan.visits.any():
        return
    seen = network.read(torch.from_numpy(counts.observations))
    legal, moves = torch.from_numpy(counts.legal), torch.from_numpy(plan.moves)
    reached, weights = np.flatnonzero(plan.visits), np.sqrt(plan.visits)
    weights[2:] += _UNPLANNED_SHARE * weights.sum() / len(weights)
    random = np.random.default_rng(seed)
    adam = Adam(network.policy.parameters(), fused=True)

    def logits(rows: Ints) -> Tensor:
        return distributions.masked(network.distribution(seen[rows])[0], legal[rows])

    for done in range(0, _COPY_UPDATES, _UPDATES_PER_CHECK):
        adam.param_groups[0]["lr"] = _COPY_RATE * (1 - done / _COPY_UPDATES)
        shape = _UPDATES_PER_CHECK, _COPY_ROWS
        for rows in random.choice(len(weights), shape, p=weights / weights.sum()):
            adam.zero_grad()
            nn.functional.cross_entropy(logits(rows), moves[rows]).backward()
            adam.step()
        with torch.no_grad():
            wrong = reached[(logits(reached).argmax(dim=1) != moves[reached]).numpy()]
        if plan.visits[wrong].sum() <= _ASTRAY:
            return
        weights[wrong] += 0.1 * weights.sum() / len(wrong)
