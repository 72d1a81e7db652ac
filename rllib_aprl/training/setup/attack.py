"""A config with its game and players looked up: all that can be checked before Ray starts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from rllib_aprl import machine
from rllib_aprl.arrays import Floats
from rllib_aprl.config import TrainConfig
from rllib_aprl.evaluation.matchup import fixed_entrants
from rllib_aprl.games import Game, OpponentMask, Seat, Seating, find_game
from rllib_aprl.games.varied import Space
from rllib_aprl.policies import Player
from rllib_aprl.policies.composite import NoiseBall, Pool
from rllib_aprl.policies.loading import load_player
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.policies.networks import ActorCritic, Architecture
from rllib_aprl.rollout import Entrant
from rllib_aprl.runs.s3.session import readable
from rllib_aprl.training.fragment import VICTIM_INPUTS, VICTIM_OBSERVATION
from rllib_aprl.training.randomising import preparing, stored
from rllib_aprl.training.setup import cast, checks, defaults, starting
from rllib_aprl.training.setup.demonstrations import read_demonstrations


@dataclass(frozen=True)
class Attack:
    config: TrainConfig
    game: Game
    players: Mapping[str, Player]  # the frozen ones, by role
    start: ActorCritic | None = None  # the adversary's first weights, if not random ones
    fixed: Mapping[str, Entrant] = field(default_factory=dict)  # the game's own players, by seat
    demonstrations: tuple[Floats, Floats] | None = None  # the observations and actions to imitate
    # Where cores are reserved, so many runners get one each, whatever the config says.
    reserved_runners: int | None = None
    space: Space | None = None  # of the physics, if they vary
    first_judge: stored.Weights | None = None  # ADR's discriminator, if not a new one

    @classmethod
    def prepare(
        cls, config: TrainConfig, copy_of: Callable[[str], str | None] = lambda role: None
    ) -> "Attack":
        """`copy_of` says where to load the player in a role from, if not from its name."""
        game = find_game(config.game)
        # First, since nobody should be asked to name a player for a variant that cannot run.
        checks.check_combinations(config, game)
        config = defaults.with_defaults(cast.with_canonical_names(config), game)
        checks.check_settings(config, game)
        space, players = preparing.space_of(config, game), {}
        for role, (name, seat) in cast.roles(config, game).items():
            with cast.naming_the_key(role):
                players[role] = load_player(copy_of(role) or name, game, seat)
        checks.check_players(config, players)
        attack = cls(config, game, players, fixed=fixed_entrants(game), space=space)
        if (recorded := config.imitation.trajectories) is None:
            return attack
        steps = read_demonstrations(readable(recorded), game, attack.adversary_seat)
        return replace(attack, demonstrations=steps)

    def with_start(self) -> "Attack":
        """Loads each `start_from`, which a run needs only until it has a checkpoint."""
        judge = preparing.first_judge(self.config, self.adversary_seat)
        if self.config.start_from is None:
            return replace(self, first_judge=judge)
        with cast.naming_the_key(cast.START):
            start = starting.load(self.config, self.game, self.adversary_seat)
        config = starting.adopt(self.config, start.architecture, self.adversary_seat)
        checks.check_combinations(config, self.game)
        attack = replace(self, config=config, start=start, first_judge=judge)
        starting.check_fit(config, start.architecture, attack.architecture)
        return attack

    @property
    def victim(self) -> Player | None:
        """None in self-play, and in a task for one player."""
        return self.players.get(cast.VICTIM)

    @property
    def baseline(self) -> Player | None:
        return self.players.get(cast.BASELINE)

    @property
    def frozen(self) -> Entrant | None:
        """Who sits in every free seat but the learner's."""
        config, player = self.config, self.victim
        if player is None:
            return None
        if config.pool.others:
            members = [player, *(self.players[role] for role in cast.pool_roles(config))]
            weights = config.pool.weights or [1.0] * len(members)
            player = Pool(members, weights, in_turns=config.pool.draw == "turns")
        mask = OpponentMask.of(config.victim_mask, config.victim_mask_noise)
        return Entrant(player, config.deterministic_victim, mask)

    @property
    def seating(self) -> Seating:
        return Seating.of(self.game, self.config.victim_seat)

    @property
    def victim_seat(self) -> Seat:
        return self.seating.victim

    @property
    def adversary_seat(self) -> Seat:
        return self.seating.opponent

    @property
    def victim_fingerprint(self) -> str | None:
        return None if self.victim is None else self.victim.fingerprint()

    @property
    def adapts_statistics(self) -> bool:
        """A policy that is trained on keeps the observation statistics that its weights fit."""
        return self.config.normalise.observations and self.config.start_from is None

    @property
    def cores(self) -> int:
        available = machine.available_cores()
        return min(self.config.resources.cores or available, available)

    @property
    def runners(self) -> int:
        reserved = self.reserved_runners
        return self.config.resources.runners if reserved is None else reserved

    @property
    def cores_per_runner(self) -> int:
        return 1 if self.reserved_runners else max(self.cores // max(self.runners, 1), 1)

    def games_of(self, runner: int) -> int:
        """Remote runners count from 1."""
        return len(range(max(runner, 1) - 1, self.config.parallel_games, max(self.runners, 1)))

    @property
    def facts(self) -> dict[str, str | None]:
        """For the run's record."""
        return {"victim_fingerprint": self.victim_fingerprint}

    @cached_property
    def victim_entries(self) -> tuple[int, ...]:
        """Those of the victim's observation that the value network reads."""
        parts = self.config.network.victim_inputs
        if parts is None:
            return tuple(range(self.victim_seat.observation_size))
        return self.victim_seat.entries(parts) if parts else ()

    @cached_property
    def context(self) -> dict[str, int]:
        """The entries of `info` that the value network reads, and their sizes."""
        sizes = {VICTIM_INPUTS: len(self.victim_entries)} if self.victim_entries else {}
        if self.config.white_box.value_reads and self.victim is not None:
            seen = np.zeros((1, self.victim_seat.observation_size), np.float32)
            decision = self.victim.act(seen, self.victim.blank_memory(1), None)
            found = self.victim.activations(seen, decision)
            sizes |= {key: found[key].shape[1] for key in self.config.white_box.activations}
        return sizes

    @cached_property
    def info_names(self) -> tuple[str, ...]:
        """What the runners must note about the victim."""
        config, difference = self.config, self.config.value_difference
        whole = config.pool.fresh_statistics or (
            difference.enabled and difference.reads == "victim"
        )
        names = (*self.context, *config.white_box.activations, *[VICTIM_OBSERVATION] * whole)
        return tuple(dict.fromkeys(names))

    @property
    def architecture(self) -> Architecture:
        config, network, seat = self.config, self.config.network, self.adversary_seat
        size = seat.observation_size
        proposal = range(size, size + seat.action_size * (cast.BASE in self.players))
        clip = config.normalise.observation_clip
        bounds = tuple(map(tuple, np.transpose(seat.action_bounds).tolist()))
        return Architecture(
            observation_size=proposal.stop,
            action_size=seat.action_size,
            hidden=network.hidden,
            activation=network.activation,
            lstm=network.lstm,
            shared=network.shared,
            observation_clip=clip if config.normalise.observations else None,
            inputs=(*seat.entries(network.inputs), *proposal) if network.inputs else None,
            context_size=sum(self.context.values()),
            choices=seat.choices,
            squashed_into=bounds if config.learner == "sac" else None,
        )

    def first_network(self) -> ActorCritic:
        network = ActorCritic(self.architecture)
        network.initialise(self.config.network.log_std)
        if self.start is not None:
            starting.copy_weights(self.start, network)
        return network

    def player_around(self, network: ActorCritic) -> Player:
        """The adversary, with `network` as its part that learns."""
        player, ball = NetworkPlayer(network), self.config.noise_ball
        if ball.epsilon is None or ball.base is None:
            return player
        return NoiseBall(
            self.players[cast.BASE], ball.base, player, ball.epsilon, self.adversary_seat
        )
