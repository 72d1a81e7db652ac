"""Scores one victim against one opponent."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rllib_aprl.config import MAX_EPISODES
from rllib_aprl.errors import InputError, check_range, suggestion
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.evaluation.score import Score
from rllib_aprl.evaluation.side import NO_VICTIM, Side
from rllib_aprl.games import Game, OpponentMask, Seating, find_game
from rllib_aprl.policies.base import check_activations
from rllib_aprl.rollout import Episode
from rllib_aprl.rollout.trajectories import Recorder, writing_archive

DEFAULT_EPISODES = 20

_PLAY_OPTIONS = ("episodes", "seed", "cores", "recording", "on_progress")

# Told how many episodes have finished, and how many there will be.
OnProgress = Callable[[int, int], None]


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
        victim = [(seat, matchup.victim) for seat in matchup.victim_seats]
        opponent = [(matchup.opponent_seat, matchup.opponent)]
        sides = {"victim": victim, "opponent": opponent, "both": victim + opponent}
        side = self.side or ("victim" if victim else "opponent")
        if side not in sides:
            raise InputError(f"Cannot record '{side}'. {suggestion(side, sides)}")
        if not sides[side]:
            raise InputError(f"{matchup.game.name} has no victim to record. Leave out --record.")
        if self.path.suffix.lower() != ".npz":
            raise InputError(f"Trajectories go in an NPZ file, so {self.path} must end in .npz.")
        recorders = []
        for seat, contestant in sides[side]:
            player = matchup.entrants[seat.name].player
            check_activations(player, contestant.name, self.keys)
            recorders.append(Recorder(seat, player, self.keys, only_keys=False))
        return recorders


def score_matchup(game: str, victim: str | None, opponent: str, **options: Any) -> Score:
    """`options` are those of `pair_up` and of `play`."""
    playing = take_play_options(options)
    return play(pair_up(game, victim, opponent, **options), **playing)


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
    defender = Side.named(victim, rules, is_victim=True)
    return Matchup(
        rules,
        Seating.of(rules, victim_seat).victim,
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


def play(
    matchup: Matchup,
    *,
    episodes: int | None = None,
    seed: int = 0,
    cores: int | None = None,
    recording: Recording | None = None,
    on_progress: OnProgress | None = None,
) -> Score:
    """Play a fixed set of episodes, which depend on `seed` and on nothing about the machine."""
    episodes = DEFAULT_EPISODES if episodes is None else episodes
    check_range("episodes", episodes, 1, MAX_EPISODES)
    match = matchup.match(seed, episodes, cores)
    recorders = recording.recorders(matchup) if recording else []
    finished: list[Episode] = []
    with ExitStack() as stack:
        if recording:
            archive = stack.enter_context(writing_archive(recording.path))
        while not match.over:
            turn = match.play_turn()
            finished += turn.finished
            for recorder in recorders:
                archive.record(recorder, turn)
            if on_progress:
                on_progress(len(finished), episodes)
    return Score(matchup, seed, tuple(sorted(finished, key=lambda episode: episode.index)))
