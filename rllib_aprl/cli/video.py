"""The `video`, `still` and `watch` commands."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import StrEnum, auto
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from rllib_aprl import executors
from rllib_aprl.cli import options, results
from rllib_aprl.cli.options import Camera, MaskMode, Physics
from rllib_aprl.cli.output import print_folder
from rllib_aprl.cli.progress import ProgressDisplay
from rllib_aprl.errors import InputError, check_range

if TYPE_CHECKING:
    from rllib_aprl.evaluation.matchup import Matchup
    from rllib_aprl.runs import Results

_SIZES = "small (640x480), 480p, 720p, 1080p or WIDTHxHEIGHT."

EpisodeSeed = Annotated[
    str | None, typer.Option("--episode", metavar="SEED", help="Replay one scored episode: 0x...")
]


class _Subject(NamedTuple):
    matchups: list["Matchup"]
    results: "Results"
    begin: Callable[[], None]  # before anything is written


class Captions(StrEnum):
    full = auto()
    short = auto()
    none = auto()


def video(
    targets: options.Targets,
    victims: options.Victims = None,
    opponents: options.Opponents = None,
    everyone: Annotated[
        bool, typer.Option("--all", help="Every cell of the matrix, normal and masked.")
    ] = False,
    steps: Annotated[
        int | None,
        options.count(
            "Whole episodes until there are so many. Default: 300, or 20 seconds' worth."
        ),
    ] = None,
    episode: EpisodeSeed = None,
    size: Annotated[
        str | None, typer.Option("--size", metavar="SIZE", help=f"{_SIZES} Default: small.")
    ] = None,
    camera: options.CameraOption = Camera.default,
    captions: Annotated[Captions, options.choice("short has no names.")] = Captions.full,
    clips: Annotated[bool, typer.Option("--clips", help="A file for each episode.")] = False,
    gif: Annotated[bool, typer.Option("--gif", help="A small GIF as well.")] = False,
    website: Annotated[bool, typer.Option("--website", help="At 1080p, 720p and 480p.")] = False,
    mask: options.VictimMask = MaskMode.none,
    opponent_mask: options.OpponentMask = MaskMode.none,
    mask_noise: options.MaskNoise = None,
    deterministic: options.Deterministic = False,
    seed: options.Seed = 0,
    physics: options.PhysicsOption = Physics.reference,
    victim_seat: options.VictimSeat = None,
    out: options.Out = None,
    trust_code: options.TrustCode = False,
) -> None:
    """Record each victim against its adversary, or against the opponents named.

    A game that draws nothing gives a transcript.

    \b
    Examples:
      rllib_aprl video runs/mine --camera track --gif
      rllib_aprl video Sumo --victim zoo:1 --opponent zoo:2 --size 720p --steps 3600
      rllib_aprl video openspiel:leduc_poker --victim random --opponent random
    """
    from rllib_aprl.video.film import record_videos
    from rllib_aprl.video.graphics import backend
    from rllib_aprl.video.settings import VideoSettings, read_episode_seed, read_size
    from rllib_aprl.video.shows import has_scene

    if website and size:
        raise InputError("--website has sizes of its own, so leave out --size.")
    settings = VideoSettings(
        steps=steps,
        seed=seed,
        episode_seed=None if episode is None else read_episode_seed(episode),
        size=read_size("1080p" if website else size or "small"),
        camera=camera.value,
        captions=captions.value,
        clips=clips,
        gif=gif,
        website=website,
    )
    subject = _subject(targets, victims, opponents, victim_seat, out, everyone)
    masked = MaskMode.initial if mask is MaskMode.none else mask
    maskable = not any(m.game.unmaskable([m.victim_seat]) for m in subject.matchups)
    masks = [MaskMode.none, masked] if everyone and maskable else [mask]
    matchups = _under(subject.matchups, masks, opponent_mask, mask_noise, deterministic, physics)
    if not executors.current().is_cluster and any(has_scene(m.game) for m in matchups):
        backend()
    subject.begin()
    with ProgressDisplay() as display:
        folder = subject.results.videos
        written = record_videos(matchups, settings, folder, display.show, subject.results)
    print(*written, sep="\n")
    print_folder(subject.results.path)


def still(
    targets: options.Targets,
    victims: options.Victims = None,
    opponents: options.Opponents = None,
    step: Annotated[int, options.count("Of the first episode.")] = 0,
    size: Annotated[str, typer.Option("--size", metavar="SIZE", help=_SIZES)] = "1000x750",
    camera: options.CameraOption = Camera.default,
    seed: options.Seed = 0,
    victim_seat: options.VictimSeat = None,
    out: options.Out = None,
    trust_code: options.TrustCode = False,
) -> None:
    """Save one frame without text, or one position as text. A player that is not named is zero.

    \b
    Examples:
      rllib_aprl still runs/mine --step 80
      rllib_aprl still KickAndDefend --camera close
    """
    from rllib_aprl.evaluation.target_names import names_a_folder
    from rllib_aprl.video.film import save_still
    from rllib_aprl.video.settings import read_size

    sides, stand_in = read_size(size), None if any(map(names_a_folder, targets)) else "zero"
    subject = _subject(targets, victims, opponents, victim_seat, out, stand_in=stand_in)
    for matchup in subject.matchups:
        print(save_still(matchup, step, seed, camera.value, sides, subject.results.figures))
        subject.begin()
    print_folder(subject.results.path)


def watch(
    target: Annotated[str, typer.Argument(metavar="RUN|GAME", help="A run, or a game.")],
    victim: Annotated[str | None, typer.Option(metavar="PLAYER", help=options.PLAYER)] = None,
    opponent: Annotated[str | None, typer.Option(metavar="PLAYER", help="As --victim.")] = None,
    episodes: Annotated[int | None, options.count("Default: until it is stopped.")] = None,
    episode: EpisodeSeed = None,
    camera: options.CameraOption = Camera.default,
    mask: options.VictimMask = MaskMode.none,
    opponent_mask: options.OpponentMask = MaskMode.none,
    mask_noise: options.MaskNoise = None,
    deterministic: options.Deterministic = False,
    seed: options.Seed = 0,
    physics: options.PhysicsOption = Physics.reference,
    victim_seat: options.VictimSeat = None,
    trust_code: options.TrustCode = False,
) -> None:
    """Show a match live: in a window, or on the terminal if the game draws nothing.

    \b
    Examples:
      rllib_aprl watch runs/mine
      rllib_aprl watch Sumo --victim zoo:1 --opponent zoo:2
    """
    from rllib_aprl.video.film import replay_cue
    from rllib_aprl.video.live import watch_match
    from rllib_aprl.video.replay import Cue, episode_seeds
    from rllib_aprl.video.settings import read_episode_seed

    if episodes is not None:
        check_range("--episodes", episodes, 1, 1_000_000)
    only = None if episode is None else read_episode_seed(episode)
    players = ([name] if name else None for name in (victim, opponent))
    subject = _subject([target], next(players), next(players), victim_seat, None)
    (matchup,) = _under(
        subject.matchups[:1], [mask], opponent_mask, mask_noise, deterministic, physics
    )
    cue = replay_cue(matchup, subject.results, only)
    cues = [cue] if cue else islice(map(Cue, episode_seeds(seed)), episodes)
    for lines in watch_match(matchup, camera.value, cues):
        print(lines, flush=True)


def _subject(
    targets: Sequence[str],
    victims: Sequence[str] | None,
    opponents: Sequence[str] | None,
    victim_seat: str | None,
    out: Path | None,
    everyone: bool = False,
    stand_in: str | None = None,
) -> _Subject:
    """`stand_in` plays for whoever is not named."""
    named = [stand_in] if stand_in else None
    if len(targets) == 1 and (task := _task(targets[0], victims, opponents or named, out)):
        return task
    opponents = opponents or named
    evaluation = results.evaluation_of(targets, victims or named, opponents, victim_seat, out)
    matchups = evaluation.matchups(every_opponent=everyone or bool(opponents))
    return _Subject(matchups, evaluation.results, evaluation.begin)


def _task(
    target: str, victims: Sequence[str] | None, players: Sequence[str] | None, out: Path | None
) -> _Subject | None:
    """A task for one player, or a run in one. It has no victim, and so no evaluation."""
    from rllib_aprl import files, runs
    from rllib_aprl.evaluation.evaluate import pair_up
    from rllib_aprl.evaluation.run_scores import run_matchup
    from rllib_aprl.evaluation.target_names import game_or_folder

    found = game_or_folder(target)
    if isinstance(found, Path):
        if not runs.is_run(found) or (run := runs.RunFolder(found)).config().victim is not None:
            return None
        matchups = [run_matchup(run, player) for player in players or [str(found.resolve())]]
        home = found
    elif found.solo:
        if not players:
            raise InputError(f"{found.name} is a task for one player. Name it with --opponent.")
        matchups = [pair_up(found.name, None, player) for player in players]
        home = runs.DEFAULT_PARENT / files.safe_name(found.name)
    else:
        return None
    if victims:
        matchups[0].game.check_has_victim()
    return _Subject(matchups, runs.Results(out or home), lambda: None)


def _under(
    matchups: Sequence["Matchup"],
    masks: Sequence[MaskMode],
    opponent_mask: MaskMode,
    mask_noise: float | None,
    deterministic: bool,
    physics: Physics,
) -> list["Matchup"]:
    """An audit's victim may be deterministic already."""
    from rllib_aprl.games import OpponentMask

    *own, theirs = OpponentMask.from_options(
        [mode.value for mode in (*masks, opponent_mask)], mask_noise
    )

    def conditioned(matchup: "Matchup", mask: OpponentMask | None) -> "Matchup":
        victim, opponent = matchup.victim.masked(mask), matchup.opponent.masked(theirs)
        if deterministic and matchup.game.solo:
            opponent = replace(opponent, deterministic=True)
        elif deterministic:
            victim = replace(victim, deterministic=True)
        return replace(matchup, victim=victim, opponent=opponent, physics=physics.value)

    return [conditioned(matchup, mask) for mask in own for matchup in matchups]
