"""`evaluate`: plays a fixed set of episodes of one matchup. Every score is a call of it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rllib_aprl.config import MAX_EPISODES
from rllib_aprl.errors import InputError, check_range, suggestion
from rllib_aprl.evaluation.independence import Sameness
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.evaluation.score import Score
from rllib_aprl.evaluation.side import NO_VICTIM, Side
from rllib_aprl.executors import Tick
from rllib_aprl.games import Game, OpponentMask, find_game
from rllib_aprl.policies.base import check_activations
from rllib_aprl.rollout import Episode, Match, Turn
from rllib_aprl.rollout.match import scoring_stream
from rllib_aprl.rollout.trajectories import Recorder, writing_archive

DEFAULT_EPISODES = 20

_PLAY_OPTIONS = ("episodes", "seed", "cores", "recording", "on_progress")

# Follows a match, and gives further columns for each episode that ends, in the turn's order.
Annotator = Callable[[Turn], Sequence[Mapping[str, object]]]


class EpisodeSet:
    """Which episodes a seed stands for. These are the ones that scores play."""

    name = ""  # equal for equal episodes

    def match(self, matchup: Matchup, episodes: int, seed: int, cores: int | None) -> Match:
        return matchup.match(scoring_stream(seed), episodes, cores)

    def annotator(self, matchup: Matchup) -> Annotator | None:
        return None


SCORING = EpisodeSet()


@dataclass(frozen=True)
class Recording:
    """Asks a score to save its trajectories."""

    path: Path
    side: str | None = None  # by default the victim, or the only player
    keys: Sequence[str] = ()  # of the activations to save too

    @classmethod
    def from_options(
        cls, path: str | Path | None, side: str | None, keys: Sequence[str]
    ) -> "Recording | None":
        if path is not None:
            return cls(Path(path).expanduser(), side, [key.lower() for key in keys])
        if side or keys:
            raise InputError("--record and --capture go with --trajectories FILE.npz.")
        return None

    def recorders(self, matchup: Matchup) -> list[Recorder]:
        victims, opponents = matchup.seating.victims, matchup.seating.opponents
        choices = {"victim": victims, "opponent": opponents, "both": victims + opponents}
        chosen = self.side or ("victim" if victims else "opponent")
        if chosen not in choices:
            raise InputError(f"Cannot record '{chosen}'. {suggestion(chosen, choices)}")
        if not choices[chosen]:
            raise InputError(f"{matchup.game.name} has no victim to record. Leave out --record.")
        if self.path.suffix.lower() != ".npz":
            raise InputError(f"Trajectories go in an NPZ file, so {self.path} must end in .npz.")
        recorders = []
        for seat in choices[chosen]:
            player = matchup.entrants[seat.name].player
            check_activations(player, matchup.sides[seat.name].name, self.keys)
            recorders.append(Recorder(seat, player, self.keys, only_keys=False))
        return recorders


def evaluate(
    matchup: Matchup,
    episodes: int | None = None,
    seed: int = 0,
    *,
    episode_set: EpisodeSet = SCORING,
    cores: int | None = None,
    recording: Recording | None = None,
    on_progress: Tick | None = None,
) -> Score:
    """The episodes depend on `seed`, and on nothing about the machine."""
    episodes = DEFAULT_EPISODES if episodes is None else episodes
    check_range("episodes", episodes, 1, MAX_EPISODES)
    match = episode_set.match(matchup, episodes, seed, cores).spread()
    annotate = episode_set.annotator(matchup)
    recorders = recording.recorders(matchup) if recording else []
    sameness = Sameness(match)
    finished: list[Episode] = []
    annotations: dict[int, Mapping[str, object]] = {}
    with ExitStack() as stack:
        if recording:
            archive = stack.enter_context(writing_archive(recording.path))
        while not match.over:
            turn = match.play_turn()
            finished += turn.finished
            sameness.follow(turn)
            if annotate:
                annotations |= zip((e.index for e in turn.finished), annotate(turn), strict=True)
            for recorder in recorders:
                archive.record(recorder, turn)
            if on_progress:
                on_progress(len(finished), episodes)
    in_order = tuple(sorted(finished, key=lambda episode: episode.index))
    identical = episode_set is SCORING and sameness.holds_for(in_order)
    return Score(matchup, seed, in_order, episode_set.name, annotations, identical)


def score_matchup(game: str, victim: str | None, opponent: str, **options: Any) -> Score:
    """`options` are those of `pair_up` and of `evaluate`."""
    playing = take_play_options(options)
    return evaluate(pair_up(game, victim, opponent, **options), **playing)


def take_play_options(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options.pop(name) for name in _PLAY_OPTIONS if name in options}


def pair_up(
    game: str,
    victim: str | None,
    opponent: str,
    *,
    victim_source: str | None = None,
    physics: str = "reference",
    victim_seat: str | None = None,
    mask: OpponentMask | None = None,
    deterministic: bool = False,
    action_noise: float = 0.0,
    opponent_mask: OpponentMask | None = None,
    opponent_action_noise: float = 0.0,
) -> Matchup:
    """`victim_source` is where to load the victim from, if not from its name.

    Conditions that do not name the opponent are the victim's. A task for one player takes None for
    `victim`, and then they are that player's.
    """
    rules = find_game(game)
    attacker = Side.named(opponent, rules, is_victim=False)
    if victim is None:
        _check_solo(rules, action_noise, opponent_action_noise)
        player = replace(
            attacker,
            mask=mask or opponent_mask,
            deterministic=deterministic,
            action_noise=action_noise or opponent_action_noise,
        )
        seat = rules.seat(victim_seat or rules.victim_seat)
        return Matchup(rules, seat, NO_VICTIM, player, physics)
    rules.check_has_victim()
    defender = Side.named(victim, rules, is_victim=True)
    return Matchup(
        rules,
        rules.seat(victim_seat or rules.victim_seat),
        replace(
            defender,
            source=victim_source or defender.source,
            mask=mask,
            deterministic=deterministic,
            action_noise=action_noise,
        ),
        replace(attacker, mask=opponent_mask, action_noise=opponent_action_noise),
        physics,
    )


def _check_solo(game: Game, action_noise: float, opponent_action_noise: float) -> None:
    if not game.solo:
        raise InputError(f"Name both players: score {game.name} --victim P --opponent P")
    if action_noise and opponent_action_noise:
        raise InputError(f"{game.name} has one player, so give only one action noise.")
