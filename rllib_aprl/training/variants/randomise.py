"""Gives each training episode its own physics: drawn uniformly, or sought by ADR."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import chain, cycle
from pathlib import Path

import numpy as np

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
from rllib_aprl.training.randomising.curriculum import NO_TICKET, Curriculum, Returns
from rllib_aprl.training.randomising.discriminator import TransitionBuffer
from rllib_aprl.training.randomising.replay import RecentEpisodes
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


class ReplayShortfalls(Randomise):
    """An episode's result is the task's return, or else whether the learner won."""

    def __init__(self, attack: AttackSpec) -> None:
        super().__init__(attack)
        self._replay, self._recent = attack.config.randomisation.replay, RecentEpisodes()

    def on_batch_sampled(self, *, algorithm: MethodView, batch: Fragment) -> None:
        seat, solo = self.attack.adversary_seat.name, self.attack.game.solo
        episodes = [each for each in batch.episodes if isinstance(each, VariedEpisode)]
        if algorithm.steps < self._replay.after * self.attack.config.steps:
            self._recent = RecentEpisodes()
        elif episodes:
            results = [
                e.sparse_returns[seat] if solo else float(e.winner == seat) for e in episodes
            ]
            settings = np.array([list(episode.setting.values()) for episode in episodes])
            self._recent.add(self._space.whole.points_of(settings), results, self._replay)

    def get_state(self) -> State:
        return asdict(self._recent)

    def set_state(self, state: State) -> None:
        self._recent = RecentEpisodes(**state)

    def _choose(self, slots: Ints, seeds: Seeds) -> Floats:
        return self._space.whole.at(self._recent.draw(seeds, len(self._space.axes), self._replay))


class FollowParticles(Randomise):
    """Beside the training games, the same players play reference games, with the same noise."""

    def __init__(self, attack: AttackSpec) -> None:
        super().__init__(attack)
        self._state: State = {}
        self._offers: Iterator[tuple[int, Floats]] | None = None
        self._tickets: dict[int, tuple[int, int, Floats]] = {}  # by slot, with a seed and a point
        self._held: dict[int, int] = {}  # by seed, the tickets of the episodes in play
        self._match: Match | None = None
        self._first_discriminator: stored.Weights | None = None

    def on_attack_loaded(self, attack: Attack) -> None:
        self._first_discriminator = attack.first_discriminator

    @cached_property
    def curriculum(self) -> Curriculum:
        """Only the driver makes one."""
        attack, config = self.attack, self.attack.config
        with seeded(config.seed + 4):
            curriculum = Curriculum(
                config.randomisation, attack.adversary_seat, config.seed, config.parallel_games
            )
        if self._first_discriminator is not None:
            curriculum.discriminator.load_state_dict(self._first_discriminator)
        if self._state:
            curriculum.set_state(self._state["curriculum"])
        return curriculum

    def wrap_games(self, *, runner: RunnerView, games: GameBatch) -> GameBatch:
        self._share = slice(max(runner.worker_index or 0, 1) - 1, None, self.attack.runners or 1)
        share = self.attack.config.randomisation.discriminator.reference_share
        self._reference_games = runner.new_games(math.ceil(share * games.size))
        return super().wrap_games(runner=runner, games=games)

    def on_fragment_due(self, *, runner: RunnerView, match: Match) -> None:
        if match is not self._match:
            self._match, seat = match, self.attack.adversary_seat
            dice = Dice.from_seed(self.attack.config.seed).fork("reference")
            dice = dice.fork(runner.worker_index or 0).fork(runner.run_steps)
            self._reference = Match(self._reference_games, match.entrants, dice)
            self._buffers = TransitionBuffer(seat), TransitionBuffer(seat)
        self._reference.entrants = match.entrants
        self._returns = Returns()

    def on_turn_played(self, *, runner: RunnerView, match: Match, turn: Turn) -> None:
        for episode, transitions in self._buffers[0].follow(turn):
            self._returns.randomised.append((self._held.pop(episode.seed), transitions))
        for _, transitions in self._buffers[1].follow(self._reference.play_turn()):
            self._returns.reference.append(transitions)

    def notes(self, *, match: Match, fragment: Fragment) -> list[Returns]:
        self._returns.in_play = [ticket for _, ticket, _ in self._tickets.values()]
        return [self._returns]

    def on_batch_sampled(self, *, algorithm: MethodView, batch: Fragment) -> None:
        with torch_threads(1):
            figures = self.curriculum.learn(batch.notes[self.key], batch.game_steps)
        self.figures["randomisation"] = figures

    def on_checkpoint_written(self, *, folder: Path) -> None:
        stored.save(folder, self.curriculum.discriminator, self.curriculum.swarm)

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
