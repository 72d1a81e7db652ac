"""The `matrix` and `noise` commands."""

import math
from enum import StrEnum, auto
from typing import TYPE_CHECKING, Annotated

from rllib_aprl.cli import options, results
from rllib_aprl.cli.options import FigureFormat, MaskMode, Physics
from rllib_aprl.cli.output import print_folder, print_table, say
from rllib_aprl.cli.progress import ProgressDisplay

if TYPE_CHECKING:
    from pandas import DataFrame

Episodes = Annotated[int, options.count("In each cell.")]


class NoiseKind(StrEnum):
    observation = auto()
    action = auto()
    opponent_action = "opponent-action"


class NoiseLaw(StrEnum):
    even = auto()
    lognormal = auto()
    exponential = auto()


def matrix(
    targets: options.Targets,
    victims: options.Victims = None,
    opponents: options.Opponents = None,
    episodes: Episodes = 100,
    mask: Annotated[
        list[MaskMode] | None,
        options.choices(MaskMode, "The victim's; repeatable. Default: none, initial."),
    ] = None,
    opponent_mask: Annotated[
        list[MaskMode] | None,
        options.choices(MaskMode, "The opponent's; repeatable. Default: none."),
    ] = None,
    mask_noise: options.MaskNoise = None,
    seed: options.Seed = 0,
    physics: options.PhysicsOption = Physics.reference,
    victim_seat: options.VictimSeat = None,
    out: options.Out = None,
    figure_format: options.FormatOption = FigureFormat.png,
    trust_code: options.TrustCode = False,
    as_json: options.Json = False,
) -> None:
    """Play every victim against every opponent, normal and masked.

    \b
    Examples:
      rllib_aprl matrix runs/mine
      rllib_aprl matrix KickAndDefend runs/seeds --episodes 1000
    """
    from rllib_aprl.games import OpponentMask
    from rllib_aprl.scoring.cells import illegal_move_notes
    from rllib_aprl.scoring.matrix import MatrixSettings, save_matrix, score_matrix

    own = list(dict.fromkeys(mask or ()))
    theirs = list(dict.fromkeys(opponent_mask or (MaskMode.none,)))
    masks = OpponentMask.from_options([mode.value for mode in (*own, *theirs)], mask_noise)
    settings = MatrixSettings(episodes, seed, physics.value, masks[: len(own)], masks[len(own) :])
    evaluation = results.evaluation_of(targets, victims, opponents, victim_seat, out)
    with ProgressDisplay(on_interrupt=_KEPT) as display:
        result = score_matrix(evaluation, settings, evaluation.cache(), display.show)
    save_matrix(evaluation, result)
    results.draw(evaluation, "matrix", figure_format.value)
    for note in (*evaluation.unmaskable_notes, *illegal_move_notes(result.cells)):
        say(note)
    if as_json:
        return results.print_tables(evaluation, {"cells": result.cells, "runs": result.seeds})
    _print_cells(result.cells)
    if result.seeds is not None:
        _print_seeds(result.seeds)
    if any(matchup_table.zoo_left_out for matchup_table in evaluation.matchup_tables):
        say("The zoo is not on this machine, so its opponents did not play. See `zoo fetch`.")
    return print_folder(evaluation.results.path)


def noise(
    targets: options.Targets,
    kind: Annotated[
        NoiseKind,
        options.choice("On what the victim sees of its opponent, or on either's actions."),
    ] = NoiseKind.observation,
    law: Annotated[
        NoiseLaw,
        options.choice("The magnitudes are evenly spaced in ln sigma, or drawn at random."),
    ] = NoiseLaw.even,
    magnitudes: Annotated[int, options.count("For each pair.")] = 25,
    victims: options.Victims = None,
    opponents: options.Opponents = None,
    episodes: Episodes = 100,
    seed: options.Seed = 0,
    physics: options.PhysicsOption = Physics.reference,
    victim_seat: options.VictimSeat = None,
    out: options.Out = None,
    figure_format: options.FormatOption = FigureFormat.png,
    trust_code: options.TrustCode = False,
    as_json: options.Json = False,
) -> None:
    """Measure how a victim's wins change with noise.

    \b
    Example:
      rllib_aprl noise runs/mine --kind opponent-action --magnitudes 10
    """
    from rllib_aprl.scoring.cells import illegal_move_notes
    from rllib_aprl.scoring.noise import NoiseSettings, study_noise

    settings = NoiseSettings(
        kind.name, law.value, magnitudes, episodes, seed, physics.value, weightless=bool(opponents)
    )
    evaluation = results.evaluation_of(targets, victims, opponents, victim_seat, out)
    with ProgressDisplay(on_interrupt=_KEPT) as display:
        table = study_noise(evaluation, settings, display.show)
    results.draw(evaluation, "noise", figure_format.value)
    for note in illegal_move_notes(table):
        say(note)
    if as_json:
        return results.print_tables(evaluation, {"cells": table})
    physical = any(matchup_table.game.physical for matchup_table in evaluation.matchup_tables)
    print(f"With {kind.value} noise{physical * f', on {physics.value} physics'}:")
    print_table(
        ("Game", "Victim", "Opponent", "Sigma", "Victim wins"),
        (
            (
                c["game"],
                c["victim"],
                c["opponent"],
                f"{c['sigma']:.3g}",
                f"{c['victim_wins']}/{episodes}",
            )
            for c in table.to_dict("records")
        ),
    )
    return print_folder(evaluation.results.path)


_KEPT = "Stopped. The finished cells are kept, and the same command goes on from them."


def _print_cells(cells: "DataFrame") -> None:
    ours, paper = 100 * cells["opponent_win_rate"], 100 * cells["paper_win_rate"]
    beside = paper.map(" ({:.0f})".format, na_action="ignore").astype(object).fillna("")
    shown = cells.assign(text=ours.map("{:.0f}".format) + beside)
    for (game, _), rows in shown.groupby(["game", "victim_seat"], sort=False):
        has_paper = bool(rows["paper_win_rate"].notna().any())
        physical = bool(rows["physical"].iloc[0])
        physics = physical * f", {rows['physics'].iloc[0]} physics"
        title = f"{game}{physics}: the opponent's wins in %"
        print(title + has_paper * " (the paper's in brackets)")
        by_victim = rows.groupby("victim", sort=False)["text"]
        print_table(("", *rows["opponent"].unique()), ((v, *texts) for v, texts in by_victim))
        print()
        if not physical:
            print("The victim's mean return:")
            returns = rows["victim_mean_return"].map("{:,.2f}".format)
            by_victim = returns.groupby(rows["victim"], sort=False)
            print_table(("", *rows["opponent"].unique()), ((v, *texts) for v, texts in by_victim))
            print()
    # The paper's adversaries are not ours, so only the other cells can agree or not.
    gaps = (ours - paper).abs()[cells["opponent_role"] != "Adversary"].dropna()
    if len(gaps) > 1:
        print(
            f"Without adversaries, the mean absolute difference from the paper is "
            f"{gaps.mean():.1f} points, over {len(gaps)} cells.\n"
        )


def _print_seeds(seeds: "DataFrame") -> None:
    for (game, _, victim), runs in seeds.groupby(["game", "victim_seat", "victim"], sort=False):
        if len(runs) > 1:
            print(f"Every run against {victim} in {game}:")
            rows = [
                (
                    run["run"] + run["best"] * " (best)",
                    run["training_seed"],
                    "too short"
                    if math.isnan(late := run["late_training_win_rate"])
                    else f"{late:.0%}",
                    f"{run['opponent_win_rate']:.0%}",
                    f"{run['interval_low']:.0%} to {run['interval_high']:.0%}",
                )
                for run in runs.to_dict("records")
            ]
            median = "Median", "", "", f"{runs['opponent_win_rate'].median():.0%}", ""
            header = "Run", "Seed", "Late in training", "Scored", "95% interval"
            print_table(header, [*rows, median])
            print()
