"""A config with its game and players looked up: all that can be checked before Ray starts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rllib_aprl import machine
from rllib_aprl.arrays import Floats
from rllib_aprl.config import SELF_PLAY, TrainConfig
from rllib_aprl.config.schema import CONVOLUTIONAL, DEFENDER, SYMMETRIC
from rllib_aprl.config.values import completed
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.matchup import fixed_entrants
from rllib_aprl.games import Game, OpponentMask, Seat, Seating, find_game
from rllib_aprl.games.sampling import sample_positions
from rllib_aprl.games.varied import Space
from rllib_aprl.policies import Player
from rllib_aprl.policies.composite import Pool
from rllib_aprl.policies.encoders import EncoderSpec
from rllib_aprl.policies.loading import load_player
from rllib_aprl.policies.networks import ActorCritic, NetworkSpec
from rllib_aprl.rollout import Entrant
from rllib_aprl.training.fragment import VICTIM_INPUTS, VICTIM_OBSERVATION
from rllib_aprl.training.randomising import preparing, stored
from rllib_aprl.training.setup import cast, checks, defaults, starting
from rllib_aprl.training.setup.demonstrations import read_demonstrations

# The ids of RLlib's modules. A defender's run has `DEFENDER` and `OPPONENTS` for the first two.
ADVERSARY, VICTIM = "adversary", "victim"
OPPONENTS, RIVAL = "opponents", "rival"


@dataclass(frozen=True, kw_only=True)
class AttackSpec:
    """What runners, learners and callbacks know of an attack. It holds no player and no data."""

    config: TrainConfig  # complete: no key of it counts as unset
    game: Game
    encoder: EncoderSpec | None  # of the learner's pictures
    activation_sizes: Mapping[str, int]  # of those of the victim's that the value network reads
    space: Space | None  # of the physics, if they vary
    # Where cores are reserved, so many runners get one each, whatever the config says.
    reserved_runners: int | None = None
    grows: bool = False  # training starts without them, and takes in each as it gets its core
    rival: "AttackSpec | None" = None  # the same games, as a learner in the other seat has them
    is_rival: bool = False

    @property
    def learner_id(self) -> str:
        own = DEFENDER if self.config.role == DEFENDER else ADVERSARY
        return RIVAL if self.is_rival else own

    @property
    def frozen_id(self) -> str:
        return OPPONENTS if self.config.role == DEFENDER else VICTIM

    @cached_property
    def seating(self) -> Seating:
        return Seating.of(self.game, self.config.victim_seat)

    @property
    def victim_seat(self) -> Seat:
        return self.seating.victim

    @property
    def adversary_seat(self) -> Seat:
        """The first of a team's, which are all alike."""
        return self.seating.opponent

    @cached_property
    def team(self) -> tuple[str, ...]:
        """The adversary's seats, in the game's order. A win by any is a win for all."""
        held = {seat.name for seat in self.seating.opponents}
        return tuple(seat for seat in self.game.seat_names if seat in held)

    @cached_property
    def learning_sides(self) -> tuple[tuple[str, ...], ...]:
        """The seats that the learner plays, by side: in self-play, those of every side."""
        if self.config.victim != SELF_PLAY:
            return (self.team,)
        free = (seat.name for seat in self.game.free_seats)
        return tuple(dict.fromkeys(self.team if seat in self.team else (seat,) for seat in free))

    @cached_property
    def learning_seats(self) -> tuple[str, ...]:
        """In the order of a fragment's columns."""
        return sum(self.learning_sides, ())

    @property
    def observation_type(self) -> Any:
        """A noise ball's learner also sees an action, which is no byte."""
        with_ball = self.config.noise_ball.epsilon is not None
        return np.float32 if with_ball else self.adversary_seat.observation_space.dtype

    @property
    def adapts_statistics(self) -> bool:
        """A policy that is trained on keeps the observation statistics that its weights fit."""
        wanted = self.config.normalise.observations and self.config.start_from is None
        return wanted and bool(self.architecture.measured)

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

    @cached_property
    def victim_entries(self) -> tuple[int, ...]:
        """Those of the victim's observation that the value network reads, which pixels are not."""
        if (parts := self.config.network.victim_inputs) == ():
            return ()
        seat = self.victim_seat
        entries = range(seat.observation_size) if parts is None else seat.entries(parts)
        pictures = seat.pictures if self.config.network.encoder == CONVOLUTIONAL else ()
        pixels = [picture.entries for picture in pictures]
        return tuple(entry for entry in entries if not any(entry in each for each in pixels))

    @cached_property
    def context(self) -> dict[str, int]:
        """The entries of `info` that the value network reads, and their sizes."""
        sizes = {VICTIM_INPUTS: len(self.victim_entries)} if self.victim_entries else {}
        return {**sizes, **self.activation_sizes}

    @cached_property
    def info_names(self) -> tuple[str, ...]:
        """What the runners must note about the victim."""
        config, difference = self.config, self.config.value_difference
        whole = config.pool.fresh_statistics or (
            difference.enabled and difference.reads == "victim"
        )
        names = (*self.context, *config.white_box.activations, *[VICTIM_OBSERVATION] * whole)
        return tuple(dict.fromkeys(names))

    @cached_property
    def architecture(self) -> NetworkSpec:
        config, network, seat = self.config, self.config.network, self.adversary_seat
        size = seat.observation_size
        proposal = range(size, size + seat.action_size * (config.noise_ball.epsilon is not None))
        clip = config.normalise.observation_clip
        bounds = tuple(map(tuple, np.transpose(seat.action_bounds).tolist()))
        parts = None if self.encoder else network.inputs  # an encoder skips the others itself
        return NetworkSpec(
            observation_size=proposal.stop,
            action_size=seat.action_size,
            encoder=self.encoder,
            symmetric=network.encoder == SYMMETRIC,
            hidden=network.hidden,
            activation=network.activation,
            lstm=network.lstm,
            shared=network.shared,
            observation_clip=clip if config.normalise.observations else None,
            inputs=(*seat.entries(parts), *proposal) if parts else None,
            context_size=sum(self.context.values()),
            choices=seat.choices,
            squashed_into=bounds if config.learner == "sac" else None,
        )


@dataclass(frozen=True, kw_only=True)
class Attack(AttackSpec):
    """With all that its config names loaded. Each of those goes only to the part that uses it."""

    rival: "Attack | None" = None
    stated: TrainConfig  # as `config`, but telling what the user set from what was filled in
    players: Mapping[str, Player]  # the frozen ones, by role
    fixed: Mapping[str, Entrant]  # the game's own players, by seat
    demonstrations: tuple[Floats, Floats] | None  # the observations and actions to imitate
    start: ActorCritic | None = None  # the adversary's first weights, if not random ones
    first_discriminator: stored.Weights | None = None  # ADR's, if not a new one
    pause: int | None = None  # the steps after which it stops, if before its last

    @classmethod
    def prepare(
        cls, config: TrainConfig, copy_of: Callable[[str], str | None] = lambda role: None
    ) -> "Attack":
        """`copy_of` says where to load the player in a role from, if not from its name."""
        game = find_game(config.game)
        # First, since nobody should be asked to name a player for a variant that cannot run.
        checks.check_combinations(config, game)
        stated = defaults.with_defaults(cast.with_canonical_names(config), game)
        checks.check_settings(stated, game)
        config, players = completed(stated), {}
        space, seat = (
            preparing.space_of(config, game),
            Seating.of(game, config.victim_seat).opponent,
        )
        for role, (name, place) in cast.roles(config, game).items():
            with cast.naming_the_key(role):
                players[role] = load_player(copy_of(role) or name, game, place)
        checks.check_players(config, players)
        convolves = config.network.encoder == CONVOLUTIONAL
        return cls(
            config=config,
            game=game,
            encoder=EncoderSpec.default(seat, config.network.inputs) if convolves else None,
            activation_sizes=_activation_sizes(config, game, players),
            space=space,
            rival=_rival(config, game, copy_of(cast.RIVAL)) if config.has_rival else None,
            stated=stated,
            players=players,
            fixed=fixed_entrants(game),
            demonstrations=read_demonstrations(config, game, seat),
        )

    def with_start(self) -> "Attack":
        """Loads each `start_from`, which a run needs only until it has a checkpoint."""
        first = preparing.first_discriminator(self.config, self.adversary_seat)
        if self.config.start_from is None:
            return replace(self, first_discriminator=first)
        with cast.naming_the_key(cast.START):
            start = starting.load(self.config.start_from, self.config, self.game)
        config = starting.adopt(self.stated, start.architecture, self.adversary_seat)
        checks.check_combinations(config, self.game)
        attack = replace(
            self,
            config=completed(config),
            encoder=start.architecture.encoder,
            start=start,
            first_discriminator=first,
        )
        starting.check_fit(config, start.architecture, attack.architecture)
        return attack

    def resumed_with(self, policy: Path) -> "Attack":
        """The convolutions that `start_from` brought are in no config, but in `policy`."""
        if self.config.start_from is None or self.config.network.encoder != CONVOLUTIONAL:
            return self
        network = starting.load(str(policy.resolve()), self.config, self.game)
        return replace(self, encoder=network.architecture.encoder)

    @property
    def spec(self) -> AttackSpec:
        shared = {each.name: getattr(self, each.name) for each in fields(AttackSpec)}
        return replace(AttackSpec(**shared), rival=self.rival.spec if self.rival else None)

    @property
    def victim(self) -> Player | None:
        """None in self-play, and in a task for one player."""
        return self.players.get(cast.VICTIM)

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
    def facts(self) -> dict[str, str | None]:
        """For the run's record."""
        return {"victim_fingerprint": None if self.victim is None else self.victim.fingerprint()}


def _rival(config: TrainConfig, game: Game, copy: str | None) -> Attack:
    """It learns as the run's own learner does, but never stops exploring."""
    seating, start = Seating.of(game, config.victim_seat), copy or config.mmd.rival_from
    settings = config.model_dump(include={"game", "steps", "parallel_games", "ppo"})
    settings |= {"defaults": "paper", "victim": "zero", "victim_seat": seating.opponent.name}
    settings["seed"] = config.seed ^ 1
    entropy = {"entropy_weight": config.mmd.rival_entropy_weight, "entropy_schedule": "constant"}
    settings["ppo"] |= entropy
    noise = {"log_std": defaults.first_log_std(seating.victim)}
    from_start = {"start_from": start, "network": noise}
    settings |= from_start if start else defaults.new_network(seating.victim)
    with cast.naming_the_key(cast.RIVAL):
        return replace(Attack.prepare(TrainConfig(**settings)).with_start(), is_rival=True)


def _activation_sizes(
    config: TrainConfig, game: Game, players: Mapping[str, Player]
) -> dict[str, int]:
    if not config.white_box.value_reads:
        return {}
    victim, seat = players[cast.VICTIM], Seating.of(game, config.victim_seat).victim
    positions = sample_positions(game, seat)
    if not len(seen := positions.observations):
        raise InputError(
            f"white_box.value_reads needs the victim's activations, but in random play the "
            f"{seat.name} never got to act."
        )
    decision = victim.act(seen, victim.blank_memory(len(seen)), None, positions.legal)
    found = victim.activations(seen, decision)
    return {key: found[key].shape[1] for key in config.white_box.activations}
