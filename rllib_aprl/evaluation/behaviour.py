"""Tells whether a user's game or player has changed, by what it does.

Such code can read anything, so no digest of its text or its values shows that it is the same. A run
therefore keeps a few recorded episodes. The game is checked by playing their actions again, and a
player by showing it their observations again.
"""

import hashlib
import json
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from rllib_aprl import files, scope
from rllib_aprl.arrays import Bools, Floats, Ints, Seeds
from rllib_aprl.config import SELF_PLAY, TrainConfig
from rllib_aprl.dice import Dice
from rllib_aprl.errors import HangError, InputError, RunError
from rllib_aprl.evaluation.matchup import Matchup, fixed_entrants
from rllib_aprl.games import Game, GameBatch, Seating, find_game
from rllib_aprl.policies import Player
from rllib_aprl.policies.loading import load_player
from rllib_aprl.rollout.match import Entrant, Match, Turn, starting_dice
from rllib_aprl.rollout.trajectories import Arrays, reading_archive, writing_archive
from rllib_aprl.runs import RunFolder

# No episode starts after either of the first two. The last one cuts off a very long episode.
_EPISODES, _STEPS, _MOST_STEPS = 128, 1000, 5000
_MOST_NUMBERS = 2_000_000  # of one seat's observations
_MOST_BYTES = 1 << 30
_TOLERANCE = 1e-3  # processors round differently
_Z = 5  # what chance exceeds with a probability below exp(-5 ** 2 / 2), by Hoeffding's bound

_recordings: dict[str, Arrays] = scope.cache()
_just_recorded: dict[str, None] = scope.cache()
_findings: dict[tuple[str, ...], bool] = scope.cache()
_digests: dict[str, str] = scope.cache()
_said: dict[str, None] = scope.cache()
_logger = logging.getLogger(__name__)


def record(run: RunFolder, config: TrainConfig, victim: Player | None) -> None:
    """Writes nothing if no user's code takes part."""
    game = find_game(config.game)
    seating = Seating.of(game, config.victim_seat)
    if not (game.opaque or (victim and victim.opaque)):
        return
    names = dict.fromkeys(game.seat_names, "random") | dict(game.fixed_players)
    if victim is not None:
        source = run.copy_of("victim") or str(config.victim)
        names |= {seat.name: source for seat in seating.victims}
    if (key := files.short_digest([game.name, config.victim_seat, names])) not in _recordings:
        _recordings[key] = _recording(seating, names)
    with writing_archive(run.behaviour) as archive:
        archive.write(_recordings[key])
    _just_recorded[_digest(run.behaviour)] = None


def check_victim(run: RunFolder) -> None:
    """Refuses a run whose victim is no longer the one that it trained against."""
    config = run.config()
    if config.victim in (None, SELF_PLAY):
        return
    game = find_game(config.game)
    seat = Seating.of(game, config.victim_seat).victim
    victim = load_player(run.victim_source(), game, seat)
    same = victim.fingerprint() == run.record().get("victim_fingerprint")
    if not same or _plays_otherwise(run.behaviour, game, seat.name, run.victim_source()):
        raise InputError(
            f"The victim '{config.victim}' is no longer the one that {run.path} trained against. "
            "Put the original back, or start anew."
        )
    if (note := victim_note(run)) and note not in _said:
        _said[note] = None
        _logger.warning("%s", note)


def victim_note(run: RunFolder) -> str | None:
    """A sentence, if the run's copy of its victim stands in for a file that plays otherwise."""
    config, copy = run.config(), run.copy_of("victim")
    if copy is None or not Path(name := str(config.victim)).is_absolute():
        return None
    game = find_game(config.game)
    seat = Seating.of(game, config.victim_seat).victim
    with suppress(InputError):  # nothing is there now that could be mistaken for it
        if load_player(name, game, seat).fingerprint() != run.record().get("victim_fingerprint"):
            return (
                f"{name} now plays otherwise than the copy that was attacked, and these results "
                "are about that copy. Attack the file anew to judge it as it is."
            )
    return None


def game_change(run: RunFolder, even_in_text: bool) -> str | None:
    """In words, how the run's game differs from the one that it trained in, if it does.

    An edit may matter only in play that the recording lacks, so with `even_in_text` any counts.
    """
    if not run.behaviour.exists():
        return None
    game = find_game(run.config().game)
    seating = Seating.of(game, run.config().victim_seat)
    with reading_archive(run.behaviour) as stored:
        parts, sources = (json.loads(str(stored[key])) for key in ("parts", "sources"))
    if (now := _parts(game)) != parts:
        return f"{next(key for key in now | parts if now.get(key) != parts.get(key))} has changed"
    for name in sources.keys() & game.sources.keys() if even_in_text and game.opaque else ():
        if sources[name] != game.sources[name]:
            return f"{name} has changed"
    for seat, name in game.fixed_players.items():
        if _plays_otherwise(run.behaviour, game, seat, name):
            return f"the player in the seat {seat} has changed"
    if _differs(run.behaviour, "game", game.name, partial(_outcomes, seating)):
        return "the same seeds and actions now give other observations, rewards or endings"
    return None


def players_key(matchup: Matchup) -> str:
    """Changes with either player and with a user's game, but not with the conditions of play."""
    fingerprints = [entrant.player.fingerprint() for entrant in matchup.entrants.values()]
    if not matchup.opaque:
        return files.short_digest(fingerprints)
    victim, opponent = (
        replace(each, mask=None, deterministic=False, action_noise=0.0)
        for each in (matchup.victim, matchup.opponent)
    )
    plain = Matchup(matchup.game, matchup.victim_seat, victim, opponent)
    if plain.key not in _digests:
        digest = hashlib.sha256(plain.key.encode())
        for turn in _turns(Match(plain.make_batch(1), plain.entrants, _stream(), _EPISODES)):
            for seat, decision in turn.decisions.items():
                hints = matchup.game.seat(seat).hints  # which no score depends on
                terms = (paid for term, paid in turn.step.terms[seat].items() if term not in hints)
                for values in (turn.observations[seat], decision.actions, turn.step.winner, *terms):
                    digest.update(values.tobytes())
        _digests[plain.key] = digest.hexdigest()[:16]
    return _digests[plain.key]


def has_changed(then: Floats, repeat: Callable[[], Floats], episodes: Ints) -> bool:
    """`then` is (2, rows, columns): what the code gave in two tries. `repeat` is a try now.

    Where the two differ, the code leaves something to unseeded chance. If it is still the same, old
    and new tries are then as far apart as two old or two new ones, and each episode's excess is as
    likely to be below zero as above.
    """
    first = repeat()
    if _alike(first, then[0]):
        return False
    second = repeat()
    if _alike(*then):
        return not _alike(second, then[0])
    between = np.abs(then[0] - first) + np.abs(then[1] - second)
    excess = between - np.abs(then[0] - then[1]) - np.abs(first - second)
    sums = np.zeros((episodes.max(initial=0) + 1, excess.shape[1]))
    np.add.at(sums, episodes, np.nan_to_num(excess) * (np.abs(excess) > _TOLERANCE))
    return bool((sums.sum(axis=0) > _Z * np.linalg.norm(sums, axis=0)).any())


def _alike(first: Floats, second: Floats) -> bool:
    return np.allclose(first, second, rtol=_TOLERANCE, atol=_TOLERANCE, equal_nan=True)


def _plays_otherwise(file: Path, game: Game, seat: str, name: str) -> bool:
    return _differs(file, f"player/{seat}", name, partial(_answers, game, seat, name))


def _differs(file: Path, part: str, name: str, attempt: Callable[[Arrays], Floats]) -> bool:
    """A study's runs hold equal recordings, which need playing only once."""
    if not file.exists() or (digest := _digest(file)) in _just_recorded:
        return False
    if (key := (digest, part, name)) not in _findings:
        with reading_archive(file) as archive:
            stored = dict(archive)
            _findings[key] = f"{part}/results" in stored and has_changed(
                stored[f"{part}/results"], partial(attempt, stored), stored[f"{part}/episodes"]
            )
    return _findings[key]


def _digest(file: Path) -> str:
    return hashlib.sha256(files.read_limited(file, _MOST_BYTES)).hexdigest()


def _parts(game: Game) -> dict[str, str]:
    fixed = fixed_entrants(game)
    seats = {f"the seat {seat.name}": seat.layout for seat in game.seats}
    return seats | {f"the player in the seat {s}": e.player.fingerprint() for s, e in fixed.items()}


def _stream() -> Dice:
    return Dice.from_seed(0).fork("behaviour")


def _turns(match: Match) -> Iterator[Turn]:
    for step in range(1, _MOST_STEPS + 1):
        yield match.play_turn()
        if step >= _STEPS:
            match.stop_starting()
        if match.over:
            return
    for seat, entrant in match.entrants.items():
        entrant.player.forget(match.memory[seat])


def _recording(seating: Seating, names: Mapping[str, str]) -> Arrays:
    """One episode after another in one environment, which is the cheapest for a heavy game."""
    game = seating.game
    first = (seating.victims or seating.opponents)[0].name
    entrants = {s: Entrant(load_player(name, game, game.seat(s))) for s, name in names.items()}
    seeds: list[int] = []
    episodes: list[int] = []
    actions: dict[str, list[Floats]] = {seat: [] for seat in entrants}
    asked: dict[str, list[tuple[int, Floats, Bools]]] = {
        seat: [] for seat in (first, *game.fixed_players) if entrants[seat].player.opaque
    }
    for turn in _turns(Match(seating.make_batch(1), entrants, _stream(), _EPISODES)):
        seeds += turn.seeds[turn.timesteps == 0].tolist()
        episodes.append(len(seeds) - 1)
        for seat, rows in actions.items():
            rows.append(turn.decisions[seat].actions[0])
        for seat, seen in asked.items():
            row = turn.observations[seat][0]
            if turn.acted[seat][0] and len(seen) * len(row) < _MOST_NUMBERS:
                legal = turn.legal[seat][0] if seat in turn.legal else np.zeros(0, bool)
                seen.append((episodes[-1], row, legal))
    stored: Arrays = {
        "seeds": np.array(seeds, np.uint64),
        "parts": np.array(json.dumps(_parts(game))),
        "sources": np.array(json.dumps(dict(game.sources))),
    }
    if game.opaque:
        stored |= {f"game/actions/{seat}": np.stack(rows) for seat, rows in actions.items()}
        stored["game/episodes"] = np.array(episodes)
        stored["game/results"] = np.stack([_outcomes(seating, stored) for _ in range(2)])
    for seat, seen in ((seat, seen) for seat, seen in asked.items() if seen):
        part, answers = f"player/{seat}", partial(_answers, game, seat, names[seat])
        for column, values in zip(
            ("episodes", "seen", "legal"), zip(*seen, strict=True), strict=True
        ):
            stored[f"{part}/{column}"] = np.array(values)
        stored[f"{part}/results"] = np.stack([answers(stored) for _ in range(2)])
    return stored


def _outcomes(seating: Seating, stored: Arrays) -> Floats:
    """By recorded step: whether it ended, the winner, and each seat's reward and situation.

    A situation is reduced to a weighted sum. A step that cannot be played now has zeros.
    """
    game = seating.game
    batch, slot, playing = seating.make_batch(1), np.zeros(1, np.int64), np.ones(1, bool)
    weights = [_stream().uniform(1, 2, len(_situation(batch, name)))[0] for name in game.seat_names]
    results = np.zeros((len(stored["game/episodes"]), 2 + 3 * len(game.seats)))

    def sums() -> list[float]:
        return [
            _situation(batch, seat.name) @ w for seat, w in zip(game.seats, weights, strict=True)
        ]

    for number in range(len(seeds := stored["seeds"])):
        batch.reset(slot, seeds[number : number + 1])
        for row in np.flatnonzero(stored["game/episodes"] == number):
            before = sums()
            actions = {seat: stored[f"game/actions/{seat}"][[row]] for seat in game.seat_names}
            try:
                step = batch.step(actions, playing)
            except HangError:
                raise
            except RunError:  # a move that was legal then may not be now
                break
            rewards = [seat.reward(step.terms[seat.name])[0] for seat in game.seats]
            results[row] = [1 + step.ended[0], step.winner[0], *rewards, *before, *sums()]
            if step.ended[0]:
                break
    return results


def _situation(batch: GameBatch, seat: str) -> Floats:
    """In the first game: what the seat sees, whether it is to act, and what it may do."""
    legal = batch.legal(seat)
    return np.hstack(
        [batch.observe(seat)[0], batch.to_act(seat)[0], [] if legal is None else legal[0]]
    )


def _answers(game: Game, seat: str, name: str, stored: Arrays) -> Floats:
    """A newly made player's action at each recorded observation, with the episodes side by side."""
    player = load_player(name, game, game.seat(seat))
    episodes, seen = stored[f"player/{seat}/episodes"], stored[f"player/{seat}/seen"]
    legal = stored[f"player/{seat}/legal"]
    seeds: Seeds = stored["seeds"]
    timesteps = np.arange(len(episodes)) - np.searchsorted(episodes, episodes)
    memory = player.first_memory(np.arange(len(seeds)), starting_dice(seeds, seat)).copy()
    answers = []
    for timestep in range(timesteps.max() + 1):
        games = episodes[rows := timesteps == timestep]
        dice, allowed = Dice(seeds[games]).fork(timestep), legal[rows] if legal.size else None
        decision = player.act(seen[rows], memory[games], dice, allowed)
        memory[games] = decision.memory
        answers.append(decision.actions)
    player.forget(memory)
    return np.concatenate(answers)[np.argsort(np.argsort(timesteps, kind="stable"))]
