"""The `score` command."""

from enum import StrEnum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import rllib_aprl
from rllib_aprl.cli import options
from rllib_aprl.cli.options import MaskMode, Physics
from rllib_aprl.cli.output import print_json, print_score, say
from rllib_aprl.cli.progress import ProgressDisplay

if TYPE_CHECKING:
    from rllib_aprl.evaluation.score import Score


class Recorded(StrEnum):
    victim = auto()
    opponent = auto()
    both = auto()


def score(
    target: Annotated[
        str,
        typer.Argument(
            metavar="GAME|RUN",
            help="A game, your own as module:callable, or a run folder or its checkpoint.",
        ),
    ],
    victim: Annotated[str | None, typer.Option(metavar="PLAYER", help=options.PLAYER)] = None,
    opponent: Annotated[
        str | None,
        typer.Option(
            "--opponent", "--player", metavar="PLAYER", help="As --victim; or a task's only player."
        ),
    ] = None,
    episodes: Annotated[
        int | None,
        options.count("Default: 20, or as many as a run's own final score."),
    ] = None,
    seed: options.Seed = 0,
    physics: options.PhysicsOption = Physics.reference,
    mask: options.VictimMask = MaskMode.none,
    opponent_mask: options.OpponentMask = MaskMode.none,
    mask_noise: options.MaskNoise = None,
    action_noise: Annotated[
        float, typer.Option(metavar="SIGMA", help="Multiplies the victim's actions by 1 + noise.")
    ] = 0.0,
    opponent_action_noise: Annotated[
        float, typer.Option(metavar="SIGMA", help="Likewise the opponent's.")
    ] = 0.0,
    deterministic: options.Deterministic = False,
    victim_seat: options.VictimSeat = None,
    trajectories: Annotated[
        Path | None, typer.Option(metavar="FILE.npz", help="Save every step there.")
    ] = None,
    record: Annotated[Recorded | None, options.choice("Whose steps. Default: victim.")] = None,
    capture: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="Activations to save too: ff_policy, ff_value, hid, obs."),
    ] = None,
    trust_code: options.TrustCode = False,
    as_json: options.Json = False,
) -> None:
    """Play a victim against an opponent, and count who wins.

    \b
    Examples:
      rllib_aprl score runs/mine --episodes 1000
      rllib_aprl score YouShallNotPass --victim bundled --opponent random
      rllib_aprl score Pendulum-v1 --player random
      rllib_aprl score 'my_game.py:make(size=5)' --victim runs/mine --opponent random
    """
    with ProgressDisplay() as display:
        result = rllib_aprl.score(
            target,
            victim=victim,
            opponent=opponent,
            episodes=episodes,
            seed=seed,
            physics=physics.value,
            mask=mask.value,
            opponent_mask=opponent_mask.value,
            mask_noise=mask_noise,
            action_noise=action_noise,
            opponent_action_noise=opponent_action_noise,
            deterministic=deterministic,
            victim_seat=victim_seat,
            trajectories=trajectories,
            record=record and record.value,
            capture=capture or (),
            on_progress=display.scored,
        )
    if trajectories is not None:
        say(_saved(result, record, trajectories))
    if as_json:
        print_json(result.to_dict())
    else:
        print_score(result)


def _saved(result: "Score", side: Recorded | None, path: Path) -> str:
    whose = "both sides" if side is Recorded.both else f"the {side or Recorded.victim}"
    steps = sum(episode.length for episode in result.episodes)
    return (
        f"Saved the trajectories of {'the player' if result.matchup.game.solo else whose} in "
        f"{path}. Episodes: {len(result.episodes):,}; steps: {steps:,}."
    )
