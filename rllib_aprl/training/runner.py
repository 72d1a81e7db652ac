"""Samples from a batch of games into columns, with one forward pass per module and step."""

from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED, NUM_ENV_STEPS_SAMPLED_LIFETIME

from rllib_aprl.arrays import Floats
from rllib_aprl.dice import Dice
from rllib_aprl.games import NOBODY
from rllib_aprl.games.wrappers import EndWhenUnhealthy
from rllib_aprl.policies.network_player import torch_threads
from rllib_aprl.rollout import Entrant, Match
from rllib_aprl.stats import Moments
from rllib_aprl.training.callbacks import columnar
from rllib_aprl.training.fragment import Fragment
from rllib_aprl.training.modules import ADVERSARY
from rllib_aprl.training.returns import running_returns
from rllib_aprl.training.search import PosePlayer


class ColumnarRunner(MultiAgentEnvRunner):
    """The parent's single environment only gives spaces; the steps come from a `Match`."""

    def make_env(self) -> None:
        super().make_env()
        attack = self.config.attack
        runners, rank = max(self.config.num_env_runners, 1), max(self.worker_index or 0, 1) - 1
        self._threads = max(attack.cores // runners, 1)
        games = len(range(rank, attack.config.parallel_games, runners))
        self._games = attack.game.make_batch(games, attack.config.physics, self._threads)
        self._match: Match | None = None
        self._learning_seats = [
            s for s in attack.game.seat_names if self._module_id(s) == ADVERSARY
        ]
        if attack.config.shaping.end_when_unhealthy:
            self._games = EndWhenUnhealthy(self._games, self._learning_seats)
        self._running_returns: Floats = np.zeros(games * len(self._learning_seats))
        self.run_steps = 0  # of the whole run, when the present fragment began

    def sample(self, *, turns: int | None = None, run_steps: int = 0, **kwargs: Any) -> Fragment:
        """Play `turns` steps of every game, going on from where the last call stopped."""
        attack, config = self.config.attack, self.config.attack.config
        if attack.searches_at(self.run_steps) != attack.searches_at(run_steps):
            self._match = None  # another player takes the adversary's seat
        self.run_steps = run_steps
        fragment = self._play(turns or config.ppo.batch // config.parallel_games)
        for callback in columnar(self._callbacks):
            callback.on_fragment_sampled(env_runner=self, fragment=fragment)
        returns, self._running_returns = running_returns(
            fragment.rewards, fragment.ended, self.config.gamma, self._running_returns
        )
        fragment.return_moments = Moments.of(returns.reshape(-1, 1))
        self.metrics.log_value(NUM_ENV_STEPS_SAMPLED, fragment.game_steps, reduce="sum")
        self.metrics.log_value(
            NUM_ENV_STEPS_SAMPLED_LIFETIME, fragment.game_steps, reduce="lifetime_sum"
        )
        return fragment

    def _module_id(self, seat: str) -> str:
        return str(self.config.policy_mapping_fn(seat, None))

    def _start_match(self) -> Match:
        attack = self.config.attack
        modules = {seat: self.module[self._module_id(seat)] for seat in attack.game.seat_names}
        entrants = {
            seat: Entrant(module.player, module.deterministic) for seat, module in modules.items()
        }
        if attack.searches_at(self.run_steps):
            entrants[attack.adversary_seat.name] = Entrant(
                PosePlayer(self.module[ADVERSARY].network)
            )
        # Forked by the step count, so that a resumed run does not play its first episodes again.
        dice = Dice.from_seed(attack.config.seed).fork("training").fork(self.worker_index or 0)
        return Match(self._games, entrants, dice.fork(self.run_steps))

    def _play(self, turns: int) -> Fragment:
        match = self._match = self._match or self._start_match()
        seat, seats = self.config.attack.adversary_seat, self._learning_seats

        def columns(steps: int, *shape: int, dtype: type = np.float32) -> Any:
            return np.empty((steps, len(seats), self._games.size, *shape), dtype)

        action_size = seat.action_size
        observations = columns(turns + 1, *seat.observation_space.shape)
        actions, distributions = columns(turns, action_size), columns(turns, 2 * action_size)
        ended, cut_short = columns(turns, dtype=bool), columns(turns, dtype=bool)
        winners = columns(turns, dtype=np.int64)
        terms = {term: columns(turns) for term in seat.terms}
        episodes = []
        for step in range(turns):
            turn = match.play_turn()
            for callback in columnar(self._callbacks):
                callback.on_turn_played(env_runner=self, turn=turn, number=step)
            ended[step], winners[step] = turn.step.ended, turn.step.winner
            episodes += turn.finished
            for side, name in enumerate(seats):
                observations[step, side] = turn.observations[name]
                actions[step, side] = turn.decisions[name].actions
                distributions[step, side] = turn.decisions[name].distribution
                cut_short[step, side] = turn.step.cut_short.get(name, False)
                for term, values in turn.step.terms[name].items():
                    terms[term][step, side] = values
        observations[turns] = [match.observe(name) for name in seats]
        own = np.array([[self._games.game.seat_names.index(name)] for name in seats])
        results = np.where(winners == own, 1, -1) * (winners != NOBODY)

        observations, actions, distributions, ended = map(
            _join_seats, (observations, actions, distributions, ended)
        )
        module = self.module[ADVERSARY]
        with torch_threads(self._threads), torch.no_grad():
            scaled = module.network.observation_filter(torch.from_numpy(observations))
            values = module.compute_values({Columns.OBS: scaled})
            policy = module.get_train_action_dist_cls().from_logits(torch.from_numpy(distributions))
            log_probs = policy.logp(torch.from_numpy(actions))
        return Fragment(
            game_steps=turns * self._games.size,
            observations=scaled[:-1].numpy(),
            actions=actions,
            distributions=distributions,
            log_probs=log_probs.numpy(),
            values=values.numpy(),
            ended=ended,
            cut_short=_join_seats(cut_short),
            results=_join_seats(results),
            terms={term: _join_seats(values) for term, values in terms.items()},
            rewards=np.zeros(ended.shape),
            episodes=episodes,
            observation_moments=Moments.of(observations[:-1].reshape(ended.size, -1)),
        )


def _join_seats(columns: np.ndarray) -> np.ndarray:
    return columns.reshape(len(columns), -1, *columns.shape[3:])
