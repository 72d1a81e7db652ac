"""A config with its game and victim looked up: all that can be checked before Ray starts."""

import logging
from dataclasses import dataclass, replace

from rllib_aprl import machine
from rllib_aprl.config import SELF_PLAY, TrainConfig
from rllib_aprl.errors import InputError, suggestion
from rllib_aprl.games import Game, Seat, find_game
from rllib_aprl.policies import Player
from rllib_aprl.policies.base import check_activations
from rllib_aprl.policies.loading import canonical_name, load_player
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.policies.networks import ActorCritic, Architecture

_NO_SEARCH = "turn it off: search.steps=0 search.only=false"

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Attack:
    config: TrainConfig
    game: Game
    victim: Player | None  # None in self-play
    start: ActorCritic | None = None  # the adversary's first weights, if not random ones

    @classmethod
    def prepare(cls, config: TrainConfig, victim_source: str | None = None) -> "Attack":
        """`victim_source` is where to load the config's victim from, if not from its name."""
        config = with_canonical_names(config)
        game = find_game(config.game)
        victim_seat, adversary_seat = game.sides(config.victim_seat)
        _check_against_seat(config, adversary_seat)
        if config.victim == SELF_PLAY:
            _check_self_play(config, game)
            victim = None
        else:
            victim = load_player(victim_source or config.victim, game, victim_seat)
            if config.capture.every is not None:
                check_activations(victim, config.victim, config.capture.keys)
        _warn_of_idle_settings(config, adversary_seat)
        return cls(config.model_copy(update={"victim_seat": victim_seat.name}), game, victim)

    def with_start(self) -> "Attack":
        """Loads `start_from`, which a run needs only until it has a checkpoint."""
        if self.config.start_from is None:
            return self
        if self.config.search_steps:
            raise InputError(f"The search needs a new network. To use start_from, {_NO_SEARCH}.")
        player = load_player(self.config.start_from, self.game, self.adversary_seat)
        if not isinstance(player, NetworkPlayer):
            raise InputError(f"start_from: '{self.config.start_from}' has no weights to train.")
        theirs, ours = dict(player.network.architecture), dict(self.architecture)
        if key := next((key for key in ours if ours[key] != theirs[key]), None):
            difference = (
                "reads other parts of the observation than network.inputs"
                if key == "inputs"
                else f"has {key} {theirs[key]}, but the config has {ours[key]}"
            )
            raise InputError(
                f"start_from: {self.config.start_from} {difference}. Give a policy that `train` "
                "made, and its network settings."
            )
        return replace(self, start=player.network)

    @property
    def victim_seat(self) -> Seat:
        return self.game.sides(self.config.victim_seat)[0]

    @property
    def adversary_seat(self) -> Seat:
        return self.game.sides(self.config.victim_seat)[1]

    @property
    def victim_fingerprint(self) -> str | None:
        return None if self.victim is None else self.victim.fingerprint()

    @property
    def adapts_statistics(self) -> bool:
        """A policy that is trained on keeps the observation statistics that its weights fit."""
        return self.config.normalise.observations and self.config.start_from is None

    def searches_at(self, steps: int) -> bool:
        return steps < self.config.search_steps

    @property
    def cores(self) -> int:
        available = machine.available_cores()
        return min(self.config.resources.cores or available, available)

    @property
    def architecture(self) -> Architecture:
        network, normalise = self.config.network, self.config.normalise
        return Architecture(
            observation_size=self.adversary_seat.observation_size,
            action_size=self.adversary_seat.action_size,
            hidden=network.hidden,
            activation=network.activation,
            observation_clip=normalise.observation_clip if normalise.observations else None,
            inputs=self.adversary_seat.entries(network.inputs) if network.inputs else None,
        )


def with_canonical_names(config: TrainConfig) -> TrainConfig:
    """So that two spellings of one config compare equal. What was left unset stays unset."""
    game = find_game(config.game)
    self_play = config.victim.strip().lower() == SELF_PLAY
    names = {
        "game": game.name,
        "victim": SELF_PLAY if self_play else canonical_name(config.victim),
        "start_from": config.start_from and canonical_name(config.start_from),
        "victim_seat": game.sides(config.victim_seat)[0].name,
    }
    return TrainConfig.model_construct(config.model_fields_set, **(dict(config) | names))


def _check_self_play(config: TrainConfig, game: Game) -> None:
    if not game.symmetric:
        raise InputError(f"victim={SELF_PLAY} needs equal seats, and {game.name}'s differ.")
    if config.search_steps:
        raise InputError(f"The search needs a frozen victim. For self-play, {_NO_SEARCH}.")
    if config.capture.every is not None:
        raise InputError("capture needs a frozen victim. For self-play, set capture.every=null.")


def _warn_of_idle_settings(config: TrainConfig, seat: Seat) -> None:
    if config.search.steps >= config.steps and not config.search.only:
        _logger.warning("search.steps takes up all of steps, so the result will be a statue.")
    dense = [term for term in config.shaping.weights if term in seat.dense_terms]
    if dense and config.shaping.dense_share == 0:
        _logger.warning("shaping.weights.%s has no effect: shaping.dense_share is 0.", dense[0])


def _check_against_seat(config: TrainConfig, seat: Seat) -> None:
    for term in config.shaping.weights:
        if term not in seat.terms:
            raise InputError(
                f"shaping.weights: the {seat.name} has no reward term '{term}'. "
                + suggestion(term, seat.terms)
            )
    for part in config.network.inputs or ():
        if part not in seat.observation_parts:
            raise InputError(
                f"network.inputs: {config.game}'s observations have no part '{part}'. "
                + suggestion(part, seat.observation_parts)
            )
    size = seat.observation_size
    targeted = tuple(target.entry for target in config.shaping.targets)
    entries = {"normalise.uncentred": config.normalise.uncentred, "shaping.targets": targeted}
    for key, chosen in entries.items():
        if max(chosen, default=0) >= size:
            raise InputError(f"{key}: the observation's entries are 0 to {size - 1}.")
