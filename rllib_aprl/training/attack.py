"""A config with its game and victim looked up: all that can be checked before Ray starts."""

from dataclasses import dataclass

from rllib_aprl import machine
from rllib_aprl.config import SELF_PLAY, TrainConfig
from rllib_aprl.errors import InputError, suggestion
from rllib_aprl.games import Game, Seat, find_game
from rllib_aprl.policies import Player
from rllib_aprl.policies.loading import canonical_name, load_player
from rllib_aprl.policies.networks import Architecture


@dataclass(frozen=True)
class Attack:
    config: TrainConfig
    game: Game
    victim: Player | None  # None in self-play

    @classmethod
    def prepare(cls, config: TrainConfig) -> "Attack":
        """Its config has every name in canonical form."""
        game = find_game(config.game)
        victim_seat, adversary_seat = game.sides(config.victim_seat)
        _check_against_seat(config, adversary_seat)
        if config.victim.strip().lower() != SELF_PLAY:
            name = canonical_name(config.victim)
            victim = load_player(name, game, victim_seat)
        elif not game.symmetric:
            raise InputError(f"victim={SELF_PLAY} needs equal seats, and {game.name}'s differ.")
        elif config.search.steps:
            raise InputError(f"The search needs a frozen victim. With {SELF_PLAY}: search.steps=0")
        else:
            name, victim = SELF_PLAY, None
        names = {"game": game.name, "victim": name, "victim_seat": victim_seat.name}
        return cls(config.model_copy(update=names), game, victim)

    @property
    def victim_seat(self) -> Seat:
        return self.game.sides(self.config.victim_seat)[0]

    @property
    def adversary_seat(self) -> Seat:
        return self.game.sides(self.config.victim_seat)[1]

    @property
    def victim_fingerprint(self) -> str | None:
        return None if self.victim is None else self.victim.fingerprint()

    def searches_at(self, steps: int) -> bool:
        return steps < self.config.search.steps

    @property
    def cores(self) -> int:
        available = machine.available_cores()
        return min(self.config.resources.cores or available, available)

    @property
    def architecture(self) -> Architecture:
        network, normalise = self.config.network, self.config.normalise
        return Architecture(
            observation_size=self.adversary_seat.observation_space.shape[0],
            action_size=self.adversary_seat.action_space.shape[0],
            hidden=network.hidden,
            activation=network.activation,
            observation_clip=normalise.observation_clip if normalise.observations else None,
        )


def _check_against_seat(config: TrainConfig, seat: Seat) -> None:
    for term in config.shaping.weights:
        if term not in seat.terms:
            raise InputError(
                f"shaping.weights: the {seat.name} has no reward term '{term}'. "
                + suggestion(term, seat.terms)
            )
    size = seat.observation_space.shape[0]
    if max(config.normalise.uncentred, default=0) >= size:
        raise InputError(f"normalise.uncentred: the observation's entries are 0 to {size - 1}.")
