"""Samples from a batch of games into columns, with one forward pass per module and step."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED, NUM_ENV_STEPS_SAMPLED_LIFETIME

from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.dice import Dice
from rllib_aprl.games import GameBatch
from rllib_aprl.games.wrappers import EndWhenUnhealthy
from rllib_aprl.policies import Decision
from rllib_aprl.rollout import Entrant, Match
from rllib_aprl.rollout.match import Planner
from rllib_aprl.training.callbacks import State, columnar
from rllib_aprl.training.fragment import Fragment
from rllib_aprl.training.modules import ADVERSARY, VICTIM
from rllib_aprl.training.setup.attack import AttackSpec


class ColumnarRunner(MultiAgentEnvRunner):
    """The parent's single environment only gives spaces; the steps come from a `Match`."""

    def make_env(self) -> None:
        super().make_env()
        self.attack: AttackSpec = self.config.attack
        self.run_steps = 0  # of the whole run, when the present fragment began
        self._games = self.new_games()
        for callback in columnar(self._callbacks).values():
            self._games = callback.wrap_games(runner=self, games=self._games)
        self._match: Match | None = None

    def new_games(self, size: int | None = None) -> GameBatch:
        """A batch with this runner's share of the games."""
        attack, config = self.attack, self.attack.config
        size = size or attack.games_of(self.worker_index or 0)
        games = attack.seating.make_batch(size, config.physics, attack.cores_per_runner)
        if config.shaping.end_when_unhealthy:
            return EndWhenUnhealthy(games, attack.learning_seats)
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
        config, callbacks = self.attack.config, columnar(self._callbacks)
        self.run_steps = run_steps
        for key, state in (states or {}).items():
            callbacks[key].set_state(state)
        match = self._match = self._seated_match()
        for callback in callbacks.values():
            callback.on_fragment_due(runner=self, match=match)
        fragment = self._play(match, turns or config.batch // config.parallel_games)
        episodes, notes = fragment.episodes, {}
        for key, callback in callbacks.items():
            episodes = list(map(callback.annotate, episodes))
            if (noted := callback.notes(match=match, fragment=fragment)) is not None:
                notes[key] = noted
        self.metrics.log_value(NUM_ENV_STEPS_SAMPLED, fragment.game_steps, reduce="sum")
        self.metrics.log_value(
            NUM_ENV_STEPS_SAMPLED_LIFETIME, fragment.game_steps, reduce="lifetime_sum"
        )
        return replace(fragment, episodes=episodes, notes=notes)

    def stop(self) -> None:
        """Frees the games at once, as the next method will make its own."""
        super().stop()
        self._match = None
        self.__dict__.pop("_games", None)

    def _seated_match(self) -> Match:
        """The one in play, unless another player now explores for the learner."""
        attack, match, entrants = self.attack, self._match, self._entrants()
        if match and all(match.entrants[s] is entrants[s] for s in attack.learning_seats):
            for seat, entrant in entrants.items():
                if isinstance(entrant.player, Planner):  # the match has seated it
                    entrant = replace(entrant, player=match.entrants[seat].player)
                match.entrants[seat] = entrant
            return match
        if match:
            match.abandon()
        # Forked by the step count, so that a resumed run does not play its first episodes again.
        dice = Dice.from_seed(attack.config.seed).fork("training").fork(self.worker_index or 0)
        return Match(self._games, entrants, dice.fork(self.run_steps)).spread()

    def _entrants(self) -> dict[str, Entrant]:
        seats = self.attack.game.seat_names
        module_ids = {seat: self.config.policy_mapping_fn(seat, None) for seat in seats}
        by_module = {each: self.module[each].entrant for each in module_ids.values()}
        for callback in columnar(self._callbacks).values() if VICTIM in by_module else ():
            by_module[VICTIM] = callback.vary_victim(runner=self, victim=by_module[VICTIM])
        entrants = {seat: by_module[module_id] for seat, module_id in module_ids.items()}
        for number, side in enumerate(self.attack.learning_sides):
            entrants |= dict.fromkeys(side, self.module[ADVERSARY].explorer(self.run_steps, number))
        return entrants

    def _play(self, match: Match, turns: int) -> Fragment:
        attack, seats, size = self.attack, self.attack.learning_seats, self._games.size
        network, callbacks = self.module[ADVERSARY].network, columnar(self._callbacks).values()
        spec = network.architecture
        places = {seat: slice(n * size, (n + 1) * size) for n, seat in enumerate(seats)}
        # By `Step.winner`, in which the last entry stands for nobody.
        results_for = {
            seat: np.array([1 if name in side else -1 for name in attack.game.seat_names] + [0])
            for side in attack.learning_sides
            for seat in side
        }

        def columns(steps: int, *shape: int, dtype: Any = np.float32) -> Any:
            return np.zeros((steps, len(seats) * size, *shape), dtype)

        observations = columns(turns + 1, spec.observation_size, dtype=attack.observation_type)
        actions = columns(turns, spec.action_size)
        distributions = columns(turns, spec.output_size + len(network.log_std))
        starts, acted = columns(turns + 1, dtype=bool), columns(turns + 1, dtype=bool)
        left, truncated = columns(turns, dtype=bool), columns(turns, dtype=bool)
        seeds, results = columns(turns, dtype=np.uint64), columns(turns, dtype=np.int64)
        terms = {term: columns(turns) for term in attack.adversary_seat.terms}
        memory = np.concatenate([match.memory[seat] for seat in seats])
        episodes = []
        last_seen: dict[tuple[int, int], Floats] = {}
        for step in range(turns):
            turn = match.play_turn()
            for callback in callbacks:
                callback.on_turn_played(runner=self, match=match, turn=turn)
            episodes += turn.finished
            ended = turn.step.ended
            for seat, place in places.items():
                seen, decision = _learned(turn.observations[seat], turn.decisions[seat])
                # A noise ball that acts in no game was not asked, and so has added no proposal.
                observations[step, place, : seen.shape[1]] = seen
                actions[step, place] = decision.actions
                if decision.distribution is not None:
                    distributions[step, place] = decision.distribution
                starts[step, place], starts[step + 1, place] = turn.timesteps == 0, ended
                seeds[step, place], acted[step, place] = turn.seeds, turn.acted[seat]
                left[step, place] = ended | turn.step.left.get(seat, False)
                results[step, place] = results_for[seat][turn.step.winner]
                for term, values in turn.step.terms[seat].items():
                    terms[term][step, place] = values
                if seat in turn.last_seen:
                    truncated[step, place] = cut = turn.step.truncated[seat]
                    cells = ((place.start + game, step) for game in np.flatnonzero(cut).tolist())
                    last_seen.update(zip(cells, turn.last_seen[seat], strict=True))
        for seat, place in places.items():
            with_ball = attack.config.noise_ball.epsilon is not None
            seen = _learned(*match.preview(seat))[0] if with_ball else match.observe(seat)
            observations[turns, place, : seen.shape[1]] = seen
            acted[turns, place] = match.batch.to_act(seat)
        left &= ~_acts_again(acted, starts)  # a seat that returns has only waited
        truncated &= left
        unresolved = _awaiting_a_reply(acted, left)
        if attack.config.shaping.end_when_unhealthy:
            unresolved |= truncated  # no episode goes on from such a state, so it has no value
        return Fragment(
            game_steps=turns * size,
            observations=observations,
            actions=actions,
            distributions=distributions,
            memory=memory[None, :, memory.shape[1] - network.policy.memory_size :],
            seeds=seeds,
            starts=starts,
            acted=acted[:-1],
            left=left,
            truncated=truncated,
            last_seen=_in_rows(last_seen, truncated, observations),
            unresolved=unresolved,
            results=results,
            terms=terms,
            episodes=episodes,
        )


def _learned(seen: Floats, decision: Decision) -> tuple[Floats, Decision]:
    return decision.learned or (seen, decision)


def _acts_again(acted: Bools, starts: Bools) -> Bools:
    """Whether the seat acts later in the same episode. The arguments have a row more."""
    again = np.zeros_like(acted)
    for step in reversed(range(1, len(acted))):
        again[step - 1] = (acted[step] | again[step]) & ~starts[step]
    return again[:-1]


def _awaiting_a_reply(acted: Bools, left: Bools) -> Bools:
    """Each column's last move, if the fragment ends before the seat has left or is to act again."""
    moves, waiting = np.zeros_like(left), ~acted[-1]
    for step in reversed(range(len(left))):
        if not waiting.any():
            break
        moves[step] = waiting & acted[step] & ~left[step]
        waiting = waiting & ~acted[step] & ~left[step]
    return moves


def _in_rows(
    last_seen: Mapping[tuple[int, int], Floats], truncated: Bools, observations: Floats
) -> Floats:
    """`last_seen` is by column and step. A noise ball keeps its base's last proposal."""
    columns, steps = np.nonzero(truncated.T)
    rows: Floats = observations[steps, columns]
    for row, cell in zip(rows, zip(columns.tolist(), steps.tolist(), strict=True), strict=True):
        row[: len(last_seen[cell])] = last_seen[cell]
    return rows
