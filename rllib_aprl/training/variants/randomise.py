"""Gives each training episode its own physics: drawn uniformly, or proposed by ADR's particles."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, cycle
from pathlib import Path

import numpy as np
from torch import nn

from rllib_aprl.arrays import Floats, Ints, Seeds
from rllib_aprl.config.randomisation import ORACLE, UNIFORM
from rllib_aprl.dice import Dice
from rllib_aprl.games import GameBatch
from rllib_aprl.games.varied import SETTING_PREFIX, VariedBatch
from rllib_aprl.policies.network_player import torch_threads
from rllib_aprl.rollout import Episode, Match, Turn
from rllib_aprl.training.callbacks import ColumnarCallback, MethodView, RunnerView, State
from rllib_aprl.training.fragment import Fragment
from rllib_aprl.training.modules import seeded
from rllib_aprl.training.randomising import stored
from rllib_aprl.training.randomising.curriculum import NO_TICKET, Curriculum
from rllib_aprl.training.randomising.discriminator import TransitionBuffer
from rllib_aprl.training.randomising.particles import Swarm
from rllib_aprl.training.randomising.rewards import ParticleReward, Played, Shortfall, Strangeness
from rllib_aprl.training.setup.attack import Attack, AttackSpec


@dataclass(frozen=True)
class VariedEpisode(Episode):
    setting: Mapping[str, float] = field(default_factory=dict)

    def as_row(self) -> dict[str, object]:
        return super().as_row() | {SETTING_PREFIX + name: v for name, v in self.setting.items()}


class Randomise(ColumnarCallback):
    """The baselines. Each episode's setting goes into its row of `episodes.csv`."""

    key = "randomisation"

    def __init__(self, attack: AttackSpec) -> None:
        super().__init__(attack)
        assert attack.space is not None
        self._space = attack.space
        regions = {UNIFORM: self._space.whole, ORACLE: self._space.hard}
        self._region = regions.get(attack.config.randomisation.method) or self._space.region({})
        self._settings: dict[int, Floats] = {}  # by seed, of the episodes in play

    def wrap_games(self, *, runner: RunnerView, games: GameBatch) -> GameBatch:
        def noted(slots: Ints, seeds: Seeds) -> Floats:
            settings = self._choose(slots, seeds)
            self._settings |= zip(seeds.tolist(), settings, strict=True)
            return settings

        return VariedBatch(games, self._space, noted)

    def annotate(self, episode: Episode) -> Episode:
        setting = zip(self._space.names, self._settings.pop(episode.seed).tolist(), strict=True)
        return VariedEpisode(**vars(episode), setting=dict(setting))

    def _choose(self, slots: Ints, seeds: Seeds) -> Floats:
        return self._region.draw(seeds)


class RandomiseActively(Randomise):
    """The particles are paid for settings in which the agent does badly."""

    def __init__(self, attack: AttackSpec) -> None:
        super().__init__(attack)
        self._state: State = {}
        self._offers: Iterator[tuple[int, Floats]] | None = None
        self._tickets: dict[int, tuple[int, int, Floats]] = {}  # by slot, with a seed and a point
        self._held: dict[int, int] = {}  # by seed, the tickets of the episodes in play

    def new_reward(self) -> ParticleReward:
        return Shortfall()

    @cached_property
    def curriculum(self) -> Curriculum:
        """Only the driver makes one."""
        config, settings = self.attack.config, self.attack.config.randomisation
        with seeded(config.seed + 4):
            swarm, reward = Swarm(settings.particles, len(settings.space)), self.new_reward()
        curriculum = Curriculum(settings, swarm, reward, config.seed, config.parallel_games)
        if self._state:
            curriculum.set_state(self._state["curriculum"])
        return curriculum

    def wrap_games(self, *, runner: RunnerView, games: GameBatch) -> GameBatch:
        self._share = slice(max(runner.worker_index or 0, 1) - 1, None, self.attack.runners or 1)
        return super().wrap_games(runner=runner, games=games)

    def on_fragment_due(self, *, runner: RunnerView, match: Match) -> None:
        self._played = Played()

    def on_turn_played(self, *, runner: RunnerView, match: Match, turn: Turn) -> None:
        seat, solo = self.attack.adversary_seat.name, self.attack.game.solo
        for episode in turn.finished:
            self._played.tickets.append(self._held.pop(episode.seed))
            result = episode.sparse_returns[seat] if solo else episode.winner == seat
            self._played.results.append(float(result))

    def notes(self, *, match: Match, fragment: Fragment) -> list[Played]:
        self._played.in_play = [ticket for _, ticket, _ in self._tickets.values()]
        return [self._played]

    def on_batch_sampled(self, *, algorithm: MethodView, batch: Fragment) -> None:
        with torch_threads(1):
            figures = self.curriculum.learn(Played.joined(batch.notes[self.key]), batch.game_steps)
        self.figures["randomisation"] = figures

    def on_checkpoint_written(self, *, folder: Path) -> None:
        parts: dict[str, nn.Module] = {stored.SWARM: self.curriculum.swarm}
        if isinstance(reward := self.curriculum.reward, Strangeness):
            parts[stored.DISCRIMINATOR] = reward.discriminator
        stored.save(folder, parts)

    def get_state(self) -> State:
        return {"curriculum": self.curriculum.get_state(), "waiting": self.curriculum.waiting()}

    def set_state(self, state: State) -> None:
        self._state, self._offers = state, None
        self.__dict__.pop("curriculum", None)

    def _choose(self, slots: Ints, seeds: Seeds) -> Floats:
        if self._offers is None:
            # A runner that uses up its share plays the same settings again, for no reward.
            own = self._state["waiting"][self._share]
            self._offers = chain(own, cycle([(NO_TICKET, point) for _, point in own]))
        for slot, seed in zip(slots.tolist(), seeds.tolist(), strict=True):
            if self._tickets.get(slot, [None])[0] != seed:  # an abandoned episode is played again
                self._tickets[slot] = seed, *next(self._offers)
                self._held[seed] = self._tickets[slot][1]
        return self._space.whole.at(np.array([self._tickets[slot][2] for slot in slots.tolist()]))


class RandomiseByDiscriminator(RandomiseActively):
    """Beside the training games, the same players play reference games, with the same noise."""

    _match: Match | None = None
    _first_discriminator: stored.Weights | None = None

    def on_attack_loaded(self, attack: Attack) -> None:
        self._first_discriminator = attack.first_discriminator

    def new_reward(self) -> ParticleReward:
        settings = self.attack.config.randomisation.discriminator
        reward = Strangeness(settings, self.attack.adversary_seat)
        if self._first_discriminator is not None:
            reward.discriminator.load_state_dict(self._first_discriminator)
        return reward

    def wrap_games(self, *, runner: RunnerView, games: GameBatch) -> GameBatch:
        share = self.attack.config.randomisation.discriminator.reference_share
        self._reference_games = runner.new_games(math.ceil(share * games.size))
        return super().wrap_games(runner=runner, games=games)

    def on_fragment_due(self, *, runner: RunnerView, match: Match) -> None:
        super().on_fragment_due(runner=runner, match=match)
        if match is not self._match:
            self._match, seat = match, self.attack.adversary_seat
            dice = Dice.from_seed(self.attack.config.seed).fork("reference")
            dice = dice.fork(runner.worker_index or 0).fork(runner.run_steps)
            self._reference = Match(self._reference_games, match.entrants, dice)
            self._buffers = TransitionBuffer(seat), TransitionBuffer(seat)
        self._reference.entrants = match.entrants

    def on_turn_played(self, *, runner: RunnerView, match: Match, turn: Turn) -> None:
        super().on_turn_played(runner=runner, match=match, turn=turn)
        self._played.randomised += self._buffers[0].follow(turn)
        self._played.reference += self._buffers[1].follow(self._reference.play_turn())
