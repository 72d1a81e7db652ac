"""Samples from a batch of games into columns, with one forward pass per module and step."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED, NUM_ENV_STEPS_SAMPLED_LIFETIME

from rllib_aprl.dice import Dice
from rllib_aprl.games import GameBatch
from rllib_aprl.games.wrappers import EndWhenUnhealthy
from rllib_aprl.policies.composite import Pool
from rllib_aprl.rollout import Entrant, Match
from rllib_aprl.rollout.match import Planner
from rllib_aprl.training.callbacks import State, columnar
from rllib_aprl.training.fragment import Fragment
from rllib_aprl.training.recorder import FragmentRecorder
from rllib_aprl.training.setup.attack import RIVAL, AttackSpec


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
        episodes, notes = fragment.episodes, dict(fragment.notes)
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
        if (frozen := by_module.get(self.attack.frozen_id)) is not None:
            for callback in columnar(self._callbacks).values():
                frozen = callback.vary_victim(runner=self, victim=frozen)
            if self.attack.rival:
                rival, share = self.module[RIVAL].entrant.player, self.attack.config.mmd.rival_share
                frozen = replace(frozen, player=Pool.joined(frozen.player, rival, share))
            by_module[self.attack.frozen_id] = frozen
        entrants = {seat: by_module[module_id] for seat, module_id in module_ids.items()}
        learner = self.module[self.attack.learner_id]
        for number, side in enumerate(self.attack.learning_sides):
            entrants |= dict.fromkeys(side, learner.explorer(self.run_steps, number))
        return entrants

    def _play(self, match: Match, turns: int) -> Fragment:
        """A rival's own fragment is among the notes."""
        learners = filter(None, (self.attack, self.attack.rival))
        recorders = [
            FragmentRecorder(a, self.module[a.learner_id].network, match, turns) for a in learners
        ]
        callbacks, episodes = columnar(self._callbacks).values(), []
        for step in range(turns):
            turn = match.play_turn()
            for callback in callbacks:
                callback.on_turn_played(runner=self, match=match, turn=turn)
            episodes += turn.finished
            for recorder in recorders:
                recorder.note(step, turn)
        own, *rivals = (recorder.fragment() for recorder in recorders)
        return replace(own, episodes=episodes, notes={RIVAL: rivals[0]} if rivals else {})
