"""The players that a config names, and the roles in which they play."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rllib_aprl.config import SELF_PLAY, TrainConfig
from rllib_aprl.config.values import revised
from rllib_aprl.errors import InputError
from rllib_aprl.games import Game, Seat, Seating, find_game
from rllib_aprl.policies.loading import PlayerSpec
from rllib_aprl.runs.s3.address import S3Address, is_on_s3

VICTIM, BASE, BASELINE, START, TEACHER = "victim", "base", "baseline", "start", "teacher"
SECOND_TEACHER, RIVAL = "teacher_2", "rival"

_KEYS = {
    BASE: "noise_ball.base",
    BASELINE: "white_box.baseline",
    START: "start_from",
    TEACHER: "clone.steps asks its teacher about the learner's seat",
    SECOND_TEACHER: "clone.steps asks its teacher about both seats",
    RIVAL: "mmd.rival_from",
}


def roles(config: TrainConfig, game: Game) -> dict[str, tuple[str, Seat]]:
    """By role, each frozen player's name and seat."""
    own = Seating.of(game, config.victim_seat).opponent
    found = {}
    if config.victim not in (None, SELF_PLAY):
        names = (str(config.victim), *config.pool.others)
        for role, name in zip((VICTIM, *pool_roles(config)), names, strict=True):
            found[role] = name, Seating.of(game, config.victim_seat).victim
    if config.clone.steps:
        found[TEACHER] = (teacher := config.clone.teacher or str(config.victim)), own
        if config.victim == SELF_PLAY:
            found[SECOND_TEACHER] = teacher, Seating.of(game, config.victim_seat).victim
    if config.has_rival and config.mmd.rival_from:
        found[RIVAL] = config.mmd.rival_from, Seating.of(game, config.victim_seat).victim
    if config.noise_ball.epsilon is not None:
        found[BASE] = str(config.noise_ball.base), own
    if config.white_box.lookback:
        found[BASELINE] = str(config.white_box.baseline), own
    return found


@contextmanager
def naming_the_key(role: str) -> Iterator[None]:
    """With several players in a config, a refusal has to say whose it is."""
    try:
        yield
    except InputError as error:
        if role != VICTIM:
            error.args = (f"{_KEYS.get(role, 'pool.others')}: {error}",)
        raise


def pool_roles(config: TrainConfig) -> list[str]:
    return [f"member_{number}" for number in range(1, 1 + len(config.pool.others))]


def with_canonical_names(config: TrainConfig) -> TrainConfig:
    """So that two spellings of one config compare equal. What was left unset stays unset."""
    game = find_game(config.game)
    victim = _victim_name(config, game)
    ball, white_box, recorded = config.noise_ball, config.white_box, config.imitation.trajectories
    names: dict[str, Any] = {
        "game": game.name,
        "victim": victim,
        "start_from": config.start_from and _canonical_name(config.start_from),
        "victim_seat": None if game.solo else Seating.of(game, config.victim_seat).victim.name,
        "pool": revised(config.pool, others=tuple(map(_canonical_name, config.pool.others))),
        "imitation": revised(config.imitation, trajectories=recorded and canonical_path(recorded)),
    }
    if teacher := config.clone.teacher:
        names["clone"] = revised(config.clone, teacher=_canonical_name(teacher))
    if rival := config.mmd.rival_from:
        names["mmd"] = revised(config.mmd, rival_from=_canonical_name(rival))
    if saved := (discriminator := config.randomisation.discriminator).start_from:
        discriminator = revised(discriminator, start_from=canonical_path(saved))
        names["randomisation"] = revised(config.randomisation, discriminator=discriminator)
    if ball.epsilon is not None:
        names["noise_ball"] = revised(ball, base=_counterpart("noise_ball.base", ball.base, victim))
    if white_box.lookback:
        baseline = _counterpart("white_box.baseline", white_box.baseline, victim)
        names["white_box"] = revised(white_box, baseline=baseline)
    return revised(config, **names)


def _canonical_name(name: str) -> str:
    return PlayerSpec.parse(name).text


def canonical_path(name: str) -> str:
    return str(S3Address.parse(name) if is_on_s3(name) else Path(name).expanduser().resolve())


def _victim_name(config: TrainConfig, game: Game) -> str | None:
    name = None if config.victim is None else config.victim.strip().lower()
    if game.solo:
        if name not in (None, "none") and "victim" in config.model_fields_set:
            raise InputError(f"{game.name} is a task for one player. Set victim=null.")
        return None
    if config.victim is None:
        raise InputError(f"{game.name} needs a victim. Give one, as in victim=zoo:1.")
    return SELF_PLAY if name == SELF_PLAY else _canonical_name(config.victim)


def _counterpart(key: str, given: str | None, victim: str | None) -> str:
    """By default, the zoo player of the victim's version."""
    if given is not None:
        return _canonical_name(given)
    if victim in (None, SELF_PLAY) or PlayerSpec.parse(str(victim)).kind != "zoo":
        raise InputError(f"Name a player with {key}. It has a default only against a zoo victim.")
    return str(victim)
