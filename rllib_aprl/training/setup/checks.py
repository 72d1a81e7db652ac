"""Refuses, by name, settings that do not fit the game, the players or each other."""

import logging
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from rllib_aprl.config import SELF_PLAY, TrainConfig
from rllib_aprl.config.schema import CONVOLUTIONAL, MMD, SYMMETRIC, TABLE
from rllib_aprl.errors import InputError, suggestion
from rllib_aprl.games import Game, Seat, Seating
from rllib_aprl.games.outside import is_outside
from rllib_aprl.games.wrappers import SURVIVAL
from rllib_aprl.policies import Player, symmetry
from rllib_aprl.policies.base import check_activations
from rllib_aprl.policies.composite import NoiseBall
from rllib_aprl.policies.remote import RemotePlayer
from rllib_aprl.training import outside
from rllib_aprl.training.methods.table import METHODS
from rllib_aprl.training.setup import cast

_logger = logging.getLogger(__name__)

_ABOUT_THE_VICTIM = "pool, victim_noise, victim_mask, white_box, value_difference, capture"
_OUTSIDE_THE_POLICY = "value_difference, white_box.value_reads, network.victim_inputs"

# For features that a shipped config turns on, so that the user may never have typed them.
_TO_UNSET = {key: f" ('{key}=[]')" for key in ("network.victim_inputs", "search.poses")}

# Of the observations in a batch, or in SAC's replay buffer.
MAX_BYTES = 16 << 30

# A feature, those that it does not combine with, and why.
_CLASHES = (
    ("victim=self", f"{_ABOUT_THE_VICTIM}, noise_ball", "it needs a frozen victim"),
    (
        "a task for one player",
        f"{_ABOUT_THE_VICTIM}, network.victim_inputs",
        "it needs an opponent",
    ),
    (
        "a victim that sees pictures",
        "value_difference.reads=victim, pool.fresh_statistics",
        "it would keep statistics of every pixel",
    ),
    ("discrete actions", "noise_ball, victim_noise, learner=sac", "it needs continuous ones"),
    ("unbounded actions", "noise_ball, imitation, learner=sac", "it scales by the bounds"),
    ("pool", "white_box, capture", "activations mean something only within one network"),
    ("randomisation", "white_box.lookback", "a shadow game does not take on the physics"),
    ("imitation", "noise_ball", "the recordings hold no base player's proposals"),
    (
        "learner=sac",
        f"{_OUTSIDE_THE_POLICY}, network.lstm, network.shared, imitation",
        "SAC replays single steps, with the rewards and observations that they had",
    ),
    (
        "learner=table",
        f"victim={SELF_PLAY}, search, clone, start_from, network.lstm, value_difference, imitation",
        "a table learns only from its own counts, against players that do not change",
    ),
    (
        "clone",
        "a task for one player, search, noise_ball, learner=sac",
        "a plain network learns the moves of a frozen player",
    ),
    (
        "learner=mmd",
        "a task for one player, search, clone, noise_ball, imitation, randomisation",
        "both sides of a game learn from its rewards, with a plain network each",
    ),
    (
        "mmd.rival_share",
        "white_box, capture, value_difference, deterministic_victim, victim_noise, "
        "pool.draw=turns, pool.fresh_statistics",
        "the rival is drawn at random, and learns from the moves that it has chosen",
    ),
    (
        "learner=trpo",
        "network.lstm, network.shared, value_difference.lstm",
        "TRPO moves a feed-forward policy on its own",
    ),
    (
        "ppo.overlap",
        "learner=sac, learner=trpo, randomisation",
        "each batch has to be played after the last update",
    ),
    (
        "an outside simulator",
        "network.lstm, resources.runners, ppo.overlap",
        "its games come to one address, each at its own pace",
    ),
    (
        "network.encoder=symmetric",
        "search, noise_ball, imitation, learner=sac, network.inputs",
        "it has a view of its own, and turns its actions to match",
    ),
    (
        "search.poses",
        "discrete actions, a task for one player, victim=self, a team, start_from, noise_ball, "
        "learner=sac, search.measure=return",
        "it breeds the constant action of one player, by how long that holds out",
    ),
    (
        "network.shared",
        "white_box.value_reads, network.victim_inputs",
        "the value reads only what the policy does",
    ),
)


def check_settings(config: TrainConfig, game: Game) -> None:
    check_combinations(config, game)
    _check_needs(config, game)
    _check_team(game, Seating.of(game, config.victim_seat).opponents)
    _check_against_seats(config, game)
    _check_memory(config, game)
    outside.check_address(config)
    _warn_of_idle_settings(config, Seating.of(game, config.victim_seat).opponent)


def check_combinations(config: TrainConfig, game: Game) -> None:
    if config.learner not in METHODS:
        raise InputError(
            f"learner: there is no method '{config.learner}'. {suggestion(config.learner, METHODS)}"
        )
    used = _features(config, game)
    for feature, others, reason in _CLASHES:
        for other in others.split(", "):
            if used[feature] and used[other]:
                hint = "".join(_TO_UNSET.get(name, "") for name in (feature, other))
                raise InputError(
                    f"{other} does not combine with {feature}: {reason}. Leave one out{hint}."
                )
    games, parts = config.parallel_games, config.ppo.minibatches
    if config.recurrent and games % parts:
        raise InputError(
            f"An LSTM trains on whole games, so ppo.minibatches ({parts}) must divide "
            f"parallel_games ({games})."
        )


def check_players(config: TrainConfig, players: Mapping[str, Player]) -> None:
    if cast.VICTIM in players:
        captured = config.capture.keys if config.capture.every else ()
        keys = (*captured, *config.white_box.activations)
        check_activations(players[cast.VICTIM], str(config.victim), keys)
    if isinstance(players.get(cast.BASE), NoiseBall):
        raise InputError(f"noise_ball.base: {config.noise_ball.base} is a noise ball itself.")
    for key, role in (("noise_ball.base", cast.BASE), ("white_box.baseline", cast.BASELINE)):
        if isinstance(players.get(role), RemotePlayer):
            raise InputError(f"{key} must be copied, which a served player cannot. Name its file.")
    for key, role in (("victim", cast.VICTIM), ("white_box.baseline", cast.BASELINE)):
        if config.white_box.lookback and not players[role].can_branch:
            raise InputError(
                f"{key}: white_box.lookback copies a player's memory in mid-game, and this one "
                "keeps its state to itself. Name a network, or a player with a `memory_size`."
            )


def _features(config: TrainConfig, game: Game) -> dict[str, object]:
    seating, difference = Seating.of(game, config.victim_seat), config.value_difference
    seat, convolves = seating.opponent, config.network.encoder == CONVOLUTIONAL
    return {
        "a task for one player": game.solo,
        "an outside simulator": is_outside(game.name),
        "resources.runners": config.resources.runners,
        "discrete actions": seat.choices,
        "unbounded actions": not np.isfinite(seat.action_bounds).all(),
        "victim=self": config.victim == SELF_PLAY,
        "victim_mask": config.victim_mask,
        "victim_noise": config.victim_noise.std,
        "learner=sac": config.learner == "sac",
        "learner=trpo": config.learner == "trpo",
        "learner=table": config.learner == TABLE,
        "learner=mmd": config.learner == MMD,
        "mmd.rival_share": config.has_rival,
        "deterministic_victim": config.deterministic_victim,
        "pool.draw=turns": config.pool.draw == "turns",
        "search": config.search_steps,
        "search.poses": config.search_steps and config.search.poses,
        "search.measure=return": config.search.measure == "return",
        "a team": len(seating.opponents) > 1,
        "ppo.overlap": config.ppo.overlap,
        "clone": config.clone.steps,
        "start_from": config.start_from,
        "network.encoder=symmetric": config.network.encoder == SYMMETRIC,
        "network.inputs": config.network.inputs,
        "network.lstm": config.network.lstm,
        "network.shared": config.network.shared,
        "network.victim_inputs": config.network.victim_inputs != (),
        "a victim that sees pictures": convolves and any(s.pictures for s in seating.victims),
        "pool.fresh_statistics": config.pool.fresh_statistics,
        "value_difference.reads=victim": difference.enabled and difference.reads == "victim",
        "pool": config.pool.others,
        "noise_ball": config.noise_ball.epsilon is not None,
        "white_box": config.white_box.activations,
        "white_box.value_reads": config.white_box.value_reads,
        "white_box.lookback": config.white_box.lookback,
        "value_difference": difference.enabled,
        "value_difference.lstm": difference.enabled and difference.lstm,
        "imitation": config.imitation.trajectories,
        "randomisation": config.randomisation.space,
        "capture": config.capture.every,
    }


def _check_needs(config: TrainConfig, game: Game) -> None:
    box, seat = config.white_box, Seating.of(game, config.victim_seat).opponent
    unmaskable = game.unmaskable(Seating.of(game, config.victim_seat).victims)
    copies_the_victim = config.clone.steps and not config.clone.teacher
    unmet = {
        f"victim={SELF_PLAY} needs equal seats, and {game.name}'s differ": (
            config.victim == SELF_PLAY and not game.symmetric
        ),
        "white_box.lookback and white_box.value_reads need white_box.activations": (
            (box.lookback or box.value_reads) and not box.activations
        ),
        "white_box.lookback needs deterministic_victim=true": (
            box.lookback and not config.deterministic_victim
        ),
        "deterministic_export needs a learner other than SAC": (
            config.deterministic_export and config.learner == "sac"
        ),
        "learner=table needs an action that is one choice, as in a Discrete space": (
            config.learner == TABLE and len(seat.choices or ()) != 1
        ),
        "clone.steps needs seats with the same spaces, or a clone.teacher": (
            copies_the_victim and Seating.of(game, config.victim_seat).victim.layout != seat.layout
        ),
        f"clone.steps needs a frozen victim, or with victim={SELF_PLAY} a clone.teacher": (
            copies_the_victim and config.victim == SELF_PLAY
        ),
        f"learner=mmd and clone.teacher need two free seats, and {game.name} has not": (
            (config.learner == MMD or config.clone.teacher) and len(game.free_seats) != 2
        ),
        f"network.encoder={CONVOLUTIONAL} needs a picture, and the {seat.name} sees none": (
            config.network.encoder == CONVOLUTIONAL and not seat.pictures
        ),
        f"network.encoder={SYMMETRIC} is for Sumo Ants, not for {game.name}": (
            config.network.encoder == SYMMETRIC and game.family != symmetry.FAMILY
        ),
        f"each of search.poses needs {len(seat.action_bounds[0])} entries, as an action has": any(
            len(pose) != len(seat.action_bounds[0]) for pose in config.search.poses
        ),
        "network.least_log_std needs start_from. A new network takes network.log_std": (
            config.network.least_log_std is not None and not config.start_from
        ),
        "pool.fresh_statistics needs pool.others": (
            config.pool.fresh_statistics and not config.pool.others
        ),
        "noise_ball.base needs noise_ball.epsilon": (
            config.noise_ball.base and config.noise_ball.epsilon is None
        ),
        f"shaping.end_when_unhealthy needs a `{SURVIVAL}` term, which {game.name} lacks": (
            config.shaping.end_when_unhealthy and SURVIVAL not in seat.terms
        ),
        f"white_box.lookback copies games in mid-play, which {game.name} cannot do": (
            box.lookback and game.own
        ),
        f"victim_mask cannot hide the opponent: {unmaskable}": config.victim_mask and unmaskable,
    }
    if problem := next((problem for problem, applies in unmet.items() if applies), None):
        raise InputError(f"{problem}.")


def _check_team(game: Game, team: Sequence[Seat]) -> None:
    first, *others = team
    for seat in others:
        if (seat.layout, seat.terms) != (first.layout, first.terms):
            alike = ",".join(each.name for each in team if each.layout == first.layout)
            raise InputError(
                f"One network plays all of the attacker's seats, so they need the same spaces. "
                f"In {game.name}, {first.name} has {first.layout}, but {seat.name} has "
                f"{seat.layout}. Choose opponent_seat={alike}, and give each other seat a player, "
                f"as in '; player.{seat.name}=random'."
            )


def _check_memory(config: TrainConfig, game: Game) -> None:
    seating = Seating.of(game, config.victim_seat)
    row = seating.opponent.observation_space.low.nbytes
    seats = len(game.free_seats if config.victim == SELF_PLAY else seating.opponents)
    rows = {"ppo.batch": config.batch * seats}
    if config.learner == "sac":
        rows = {"sac.batch": config.batch * seats, "sac.buffer": 2 * config.sac.buffer}
    for key, count in rows.items():
        if count * row > MAX_BYTES:
            raise InputError(
                f"With observations of {row:,} bytes, {key} would take {count * row / 2**30:.0f} "
                f"GiB, and the limit is {MAX_BYTES >> 30}. Lower it."
            )


def _check_against_seats(config: TrainConfig, game: Game) -> None:
    seat = Seating.of(game, config.victim_seat).opponent
    victim = seat if game.solo else Seating.of(game, config.victim_seat).victim
    terms = seat.terms + (victim.terms if config.value_difference.enabled else ())
    _check_names("shaping.weights", config.shaping.weights, seat, "reward term", terms)
    for key, viewer in (("inputs", seat), ("victim_inputs", victim)):
        parts = getattr(config.network, key) or ()
        _check_names(f"network.{key}", parts, viewer, "observation part", viewer.observation_parts)
    targeted = tuple(target.entry for target in config.shaping.targets)
    entries = {"normalise.uncentred": config.normalise.uncentred, "shaping.targets": targeted}
    for key, chosen in entries.items():
        if max(chosen, default=0) >= seat.observation_size:
            last = seat.observation_size - 1
            raise InputError(f"{key}: the observation's entries are 0 to {last}.")


def _check_names(
    key: str, names: Iterable[str], seat: Seat, kind: str, known: Iterable[str]
) -> None:
    known = list(known)
    for name in names:
        if not known:
            raise InputError(f"{key}: the {seat.name} has no {kind}s. Leave the key out.")
        if name not in known:
            raise InputError(
                f"{key}: the {seat.name} has no {kind} '{name}'. {suggestion(name, known)}"
            )


def _warn_of_idle_settings(config: TrainConfig, seat: Seat) -> None:
    cloning = 0 if config.clone.teacher else config.clone.steps  # a copy can be an end in itself
    for key, steps in (("search", config.search.steps), ("clone", cloning)):
        if steps >= config.steps and not config.searches_only:
            learner = config.learner.upper()
            _logger.warning(
                "%s.steps takes up all of steps, so none are left for %s.", key, learner
            )
    measures = config.normalise.observations and not config.start_from and not config.search_steps
    if measures and config.learner == "ppo" and config.steps <= config.batch:
        _logger.warning(
            "The first batch only measures the observations, so nothing is learned in %s steps. "
            "Give more, or a smaller ppo.batch.",
            f"{config.steps:,}",
        )
    dense = [term for term in config.shaping.weights if term in seat.dense_terms + seat.hints]
    if dense and config.shaping.dense_share == 0:
        _logger.warning("shaping.weights.%s has no effect: shaping.dense_share is 0.", dense[0])
    if config.search.poses and not config.search_steps:
        _logger.warning("search.poses has no effect: search.steps is 0.")
    box = config.white_box
    if box.activations and not (box.lookback or box.value_reads):
        _logger.warning("white_box.activations has no effect without lookback or value_reads.")
