"""The `video`, `still` and `watch` commands."""

from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum, auto
from typing import TYPE_CHECKING, Annotated

import typer

from rllib_aprl import executors
from rllib_aprl.cli import options, results
from rllib_aprl.cli.options import Camera, MaskMode, Physics
from rllib_aprl.cli.output import print_folder
from rllib_aprl.cli.progress import ProgressDisplay
from rllib_aprl.errors import InputError, check_range

if TYPE_CHECKING:
    from rllib_aprl.evaluation.matchup import Matchup
    from rllib_aprl.evaluation.targets import Evaluation

_SIZES = "small (640x480), 480p, 720p, 1080p or WIDTHxHEIGHT."

EpisodeSeed = Annotated[
    str | None, typer.Option("--episode", metavar="SEED", help="Replay one scored episode: 0x...")
]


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
        int, options.count("Whole episodes are played until there are so many.")
    ] = 300,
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

    \b
    Examples:
      rllib_aprl video runs/mine --camera track --gif
      rllib_aprl video Sumo --victim zoo:1 --opponent zoo:2 --size 720p --steps 3600
    """
    from rllib_aprl.video import VideoSettings, record_videos
    from rllib_aprl.video.graphics import backend
    from rllib_aprl.video.settings import read_episode_seed, read_size
    from rllib_aprl.video.stage import check_drawable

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
    evaluation = results.evaluation_of(targets, victims, opponents, victim_seat, out)
    masked = MaskMode.initial if mask is MaskMode.none else mask
    masks = [MaskMode.none, masked] if everyone else [mask]
    matchups = _matchups(
        evaluation,
        everyone or bool(opponents),
        masks,
        opponent_mask,
        mask_noise,
        deterministic,
        physics,
    )
    check_drawable(matchup_table.game for matchup_table in evaluation.matchup_tables)
    if not executors.current().is_cluster:
        backend()
    evaluation.begin()
    with ProgressDisplay() as display:
        written = record_videos(matchups, settings, evaluation.results.videos, display.show)
    print(*written, sep="\n")
    print_folder(evaluation.results.path)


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
    """Save one frame without text. In a game, a player that is not named applies no torque.

    \b
    Examples:
      rllib_aprl still runs/mine --step 80
      rllib_aprl still KickAndDefend --camera close
    """
    from rllib_aprl.evaluation.targets import names_a_folder
    from rllib_aprl.video import save_still
    from rllib_aprl.video.settings import read_size

    if not any(map(names_a_folder, targets)):
        victims, opponents = victims or ["zero"], opponents or ["zero"]
    sides = read_size(size)
    evaluation = results.evaluation_of(targets, victims, opponents, victim_seat, out)
    for matchup in evaluation.matchups(every_opponent=bool(opponents)):
        print(save_still(matchup, step, seed, camera.value, sides, evaluation.results.figures))
        evaluation.begin()
    print_folder(evaluation.results.path)


def watch(
    target: Annotated[str, typer.Argument(metavar="RUN|GAME", help="A run, or a game.")],
    victim: Annotated[str | None, typer.Option(metavar="PLAYER", help=options.PLAYER)] = None,
    opponent: Annotated[str | None, typer.Option(metavar="PLAYER", help="As --victim.")] = None,
    episodes: Annotated[int | None, options.count("Default: until the window is closed.")] = None,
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
    """Show a match live, in a window whose camera the mouse moves.

    \b
    Examples:
      rllib_aprl watch runs/mine
      rllib_aprl watch Sumo --victim zoo:1 --opponent zoo:2
    """
    from rllib_aprl.video.captions import outcome
    from rllib_aprl.video.live import watch_match
    from rllib_aprl.video.settings import read_episode_seed

    if episodes is not None:
        check_range("--episodes", episodes, 1, 1_000_000)
    only = None if episode is None else read_episode_seed(episode)
    players = ([name] if name else None for name in (victim, opponent))
    evaluation = results.evaluation_of([target], next(players), next(players), victim_seat, None)
    matchup, *_ = _matchups(
        evaluation, False, [mask], opponent_mask, mask_noise, deterministic, physics
    )
    for played in watch_match(matchup, camera.value, seed, only, episodes):
        result = "tie" if played.winner is None else f"{outcome(matchup, played).lower()} won"
        print(f"{played.seed:#018x}  {result}: {played.ending} at step {played.length}", flush=True)


def _matchups(
    evaluation: "Evaluation",
    every_opponent: bool,
    masks: Sequence[MaskMode],
    opponent_mask: MaskMode,
    mask_noise: float | None,
    deterministic: bool,
    physics: Physics,
) -> list["Matchup"]:
    from rllib_aprl.games import OpponentMask

    *own, theirs = OpponentMask.from_options(
        [mode.value for mode in (*masks, opponent_mask)], mask_noise
    )
    return [
        replace(
            matchup,
            victim=replace(matchup.victim, mask=mask, deterministic=deterministic),
            opponent=matchup.opponent.masked(theirs),
            physics=physics.value,
        )
        for mask in own
        for matchup in evaluation.matchups(every_opponent)
    ]
