"""What can be found out about a run's randomisation before Ray starts."""

from rllib_aprl.config import SELF_PLAY, TrainConfig
from rllib_aprl.config.randomisation import ORACLE, PARTICLES, REPLAY, Randomisation
from rllib_aprl.errors import InputError
from rllib_aprl.games import Game, Seat
from rllib_aprl.games.varied import Space
from rllib_aprl.runs.s3.session import readable
from rllib_aprl.training.randomising import stored
from rllib_aprl.training.randomising.discriminator import Discriminator


def space_of(config: TrainConfig, game: Game) -> Space | None:
    settings = config.randomisation
    if not settings.space:
        if settings.model_dump() != Randomisation().model_dump():
            raise InputError(
                "randomisation needs a space, as in 'randomisation.space.mass.scale=[0.8, 1.2]'."
            )
        return None
    try:
        space = Space.of(game, config.physics, settings.space)
    except InputError as error:
        raise InputError(f"randomisation.space: {error}") from error
    discriminator, dimensions = settings.discriminator, len(settings.space)
    unused = ("particles", "discriminator") if settings.sampler == REPLAY else ("replay",)
    own, usual = (each.model_dump(include=set(unused)) for each in (settings, Randomisation()))
    unmet = {
        "The keys under randomisation.replay are for sampler=replay, and those under particles "
        f"and discriminator for sampler=particles. A run has one sampler, here {settings.sampler}. "
        "Leave out the other's keys": own != usual,
        "In self-play the learner also loses every game that it wins, so none falls short. Give "
        f"randomisation.sampler={PARTICLES}": (
            settings.samples_by(REPLAY) and config.victim == SELF_PLAY
        ),
        f"The oracle trains on the hard range. Give one, as randomisation.space.{space.names[0]}"
        ".hard, or choose from: adr, uniform, reference": (
            settings.method == ORACLE and space.hard is None
        ),
        "randomisation.frozen_agent needs start_from": (
            settings.frozen_agent and not config.start_from
        ),
        "randomisation.discriminator.frozen needs randomisation.discriminator.start_from": (
            discriminator.frozen and not discriminator.start_from
        ),
        f"randomisation.particles.discrete is for 1 or 2 dimensions, not {dimensions}": (
            settings.particles.discrete and dimensions > 2
        ),
    }
    if problem := next((problem for problem, applies in unmet.items() if applies), None):
        raise InputError(f"{problem}.")
    return space


def first_discriminator(config: TrainConfig, seat: Seat) -> stored.Weights | None:
    settings = config.randomisation.discriminator
    if not (config.randomisation.samples_by(PARTICLES) and settings.start_from):
        return None
    discriminator = Discriminator(settings, seat)
    try:
        folder = readable(settings.start_from, wanted=lambda name: True)  # checkpoints too
        stored.load(folder, stored.DISCRIMINATOR, discriminator)
    except InputError as error:
        raise InputError(f"randomisation.discriminator.start_from: {error}") from error
    return discriminator.state_dict()
