"""Samples from a batch of games into columns, with one forward pass per module and step."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED, NUM_ENV_STEPS_SAMPLED_LIFETIME

from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.dice import Dice
from rllib_aprl.games import NOBODY, GameBatch
from rllib_aprl.games.wrappers import EndWhenUnhealthy
from rllib_aprl.policies import Decision
from rllib_aprl.rollout import Entrant, Match, Turn
from rllib_aprl.training.callbacks import State, columnar
from rllib_aprl.training.fragment import OWN, Fragment, OwnTurns
from rllib_aprl.training.learners.routine import OpenLoopPlayer, Stage
from rllib_aprl.training.modules import ADVERSARY
from rllib_aprl.training.setup.attack import Attack


class ColumnarRunner(MultiAgentEnvRunner):
    """The parent's single environment only gives spaces; the steps come from a `Match`."""

    def make_env(self) -> None:
        super().make_env()
        self.attack: Attack = self.config.attack
        self.learning_seats = [
            seat for seat in self.attack.game.seat_names if self._module_id(seat) == ADVERSARY
        ]
        self.run_steps = 0  # of the whole run, when the present fragment began
        self._games = self.new_games()
        for callback in columnar(self._callbacks).values():
            self._games = callback.wrap_games(runner=self, games=self._games)
        self._match: Match | None = None
        self._stage: Stage | None = None  # of the search

    def new_games(self, size: int | None = None) -> GameBatch:
        """A batch with this runner's share of the games."""
        attack, config = self.attack, self.attack.config
        size = size or attack.games_of(self.worker_index or 0)
        games = attack.seating.make_batch(size, config.physics, attack.cores_per_runner)
        if config.shaping.end_when_unhealthy:
            return EndWhenUnhealthy(games, self.learning_seats)
        return games

    def sample(
        self,
        *,
        turns: int | None = None,
        run_steps: int = 0,
        states: Mapping[str, State] | None = None,
        **kwargs: Any,
    ) -> Fragment:
        """Play `turns` steps of every game, going on from where the last call stopped."""
        attack, callbacks = self.attack, columnar(self._callbacks)
        stage = self.module[ADVERSARY].routine.stage_at(run_steps)
        if stage != self._stage:
            self._match = None  # another player takes the adversary's seat
        self.run_steps, self._stage = run_steps, stage
        for name, state in (states or {}).items():
            callbacks[name].set_state(state)
        match = self._match = self._match or self._start_match()
        for callback in callbacks.values():
            callback.on_fragment_due(runner=self, match=match)
        fragment = self._play(match, turns or attack.config.batch // attack.config.parallel_games)
        for callback in callbacks.values():
            callback.on_fragment_sampled(runner=self, match=match, fragment=fragment)
        self.metrics.log_value(NUM_ENV_STEPS_SAMPLED, fragment.game_steps, reduce="sum")
        self.metrics.log_value(
            NUM_ENV_STEPS_SAMPLED_LIFETIME, fragment.game_steps, reduce="lifetime_sum"
        )
        return fragment

    def _module_id(self, seat: str) -> str:
        return str(self.config.policy_mapping_fn(seat, None))

    def _start_match(self) -> Match:
        attack = self.attack
        entrants = {s: self.module[self._module_id(s)].entrant for s in attack.game.seat_names}
        if self._stage:
            module = self.module[ADVERSARY]
            searcher = OpenLoopPlayer(module.network, module.routine, self._stage)
            entrants[attack.adversary_seat.name] = Entrant(searcher)
        # Forked by the step count, so that a resumed run does not play its first episodes again.
        dice = Dice.from_seed(attack.config.seed).fork("training").fork(self.worker_index or 0)
        return Match(self._games, entrants, dice.fork(self.run_steps))

    def _play(self, match: Match, turns: int) -> Fragment:
        seats, size = self.learning_seats, self._games.size
        network, callbacks = self.module[ADVERSARY].network, columnar(self._callbacks).values()
        architecture = network.architecture
        places = {seat: slice(side * size, (side + 1) * size) for side, seat in enumerate(seats)}

        def columns(steps: int, *shape: int, dtype: type = np.float32) -> Any:
            return np.zeros((steps, len(seats) * size, *shape), dtype)

        observations = columns(turns + 1, architecture.observation_size)
        actions = columns(turns, architecture.action_size)
        distributions = columns(turns, architecture.output_size + len(network.log_std))
        starts, truncated = columns(turns + 1, dtype=bool), columns(turns, dtype=bool)
        results = columns(turns, dtype=np.int64)
        terms = {term: columns(turns) for term in self.attack.adversary_seat.terms}
        memory = np.concatenate([match.memory[seat] for seat in seats])
        episodes, steps = [], []
        for step in range(turns):
            turn = match.play_turn()
            for callback in callbacks:
                callback.on_turn_played(runner=self, match=match, turn=turn)
            episodes += turn.finished
            if turn.step.left:
                steps.append(turn)
            for seat, place in places.items():
                seen, decision = _learned(turn.observations[seat], turn.decisions[seat])
                # Where its seat has left every game, the learner was not asked at all.
                observations[step, place, : seen.shape[1]] = seen
                actions[step, place] = decision.actions
                if decision.distribution is not None:
                    distributions[step, place] = decision.distribution
                starts[step, place], starts[step + 1, place] = turn.timesteps == 0, turn.step.ended
                truncated[step, place] = turn.step.truncated.get(seat, False)
                won = turn.step.winner == self.attack.game.seat_names.index(seat)
                results[step, place] = np.where(won, 1, -1) * (turn.step.winner != NOBODY)
                for term, values in turn.step.terms[seat].items():
                    terms[term][step, place] = values
        for seat, place in places.items():
            seen = _learned(*match.preview(seat))[0]
            observations[turns, place, : seen.shape[1]] = seen
        return Fragment(
            game_steps=turns * size,
            observations=observations,
            actions=actions,
            distributions=distributions,
            memory=memory[None, :, memory.shape[1] - network.policy.memory_size :],
            starts=starts,
            truncated=truncated,
            results=results,
            terms=terms,
            rewards={OWN: np.zeros(results.shape)},
            episodes=episodes,
            last_actions=list(actions[:, :size][starts[1:, :size]]),
            turns=_own_turns(steps, seats, observations, truncated, starts) if steps else None,
        )


def _own_turns(
    steps: list[Turn], seats: list[str], observations: Floats, truncated: Bools, starts: Bools
) -> OwnTurns:
    """A seat that returns has only waited, so its leaving is struck out, in `truncated` too."""
    rows = [turn.last_seen[seat] for turn in steps for seat in seats if seat in turn.last_seen]
    last_seen = observations[:-1].copy()  # a noise ball keeps its base's last proposal
    if rows:
        last_seen[truncated, : rows[0].shape[1]] = np.concatenate(rows)
    acted = np.reshape([turn.acted[seat] for turn in steps for seat in seats], truncated.shape)
    left = np.reshape([turn.step.left[seat] for turn in steps for seat in seats], truncated.shape)
    acts_again = np.zeros_like(acted)
    for step in reversed(range(1, len(acted))):
        acts_again[step - 1] = (acted[step] | acts_again[step]) & ~starts[step]
    truncated &= ~acts_again
    return OwnTurns(acted, left & ~acts_again, last_seen)


def _learned(seen: Floats, decision: Decision) -> tuple[Floats, Decision]:
    return decision.learned or (seen, decision)
