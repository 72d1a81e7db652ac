"""The `activations` command."""

from enum import StrEnum, auto
from typing import Annotated

import typer

from rllib_aprl.cli import options, results
from rllib_aprl.cli.options import FigureFormat
from rllib_aprl.cli.output import print_folder, print_table
from rllib_aprl.cli.progress import ProgressDisplay


class Model(StrEnum):
    gmm = auto()
    kde = auto()


class Covariance(StrEnum):
    full = auto()
    diag = auto()


def activations(
    targets: options.Targets,
    victims: options.Victims = None,
    opponents: options.Opponents = None,
    steps: Annotated[int, options.count("Against each opponent.")] = 40_000,
    key: Annotated[
        str, typer.Option("--key", metavar="KEY", help="ff_policy, ff_value, hid or obs.")
    ] = "ff_policy",
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="PLAYER", help="The opponent to fit to. Default: the first normal one."
        ),
    ] = None,
    model: Annotated[Model, options.choice("A Gaussian mixture, or kernels.")] = Model.gmm,
    components: Annotated[int, options.count("Of the mixture.")] = 20,
    covariance: Annotated[Covariance, options.choice("Of the mixture.")] = Covariance.full,
    search: Annotated[
        bool, typer.Option("--search", help="Try 5 to 80 components with each covariance.")
    ] = False,
    bandwidth: Annotated[float, typer.Option(metavar="WIDTH", help="Of the kernels.")] = 1.0,
    pca: Annotated[int | None, options.count("First reduce to so many dimensions.")] = None,
    tsne_points: Annotated[int, options.count("For each opponent; 0 for no t-SNE.")] = 2000,
    perplexity: Annotated[float, typer.Option(metavar="N", help="Of t-SNE.")] = 250,
    seed: options.Seed = 0,
    victim_seat: options.VictimSeat = None,
    out: options.Out = None,
    figure_format: options.FormatOption = FigureFormat.png,
    trust_code: options.TrustCode = False,
    as_json: options.Json = False,
) -> None:
    """Measure how unusual a victim's activations are against each opponent.

    \b
    Examples:
      rllib_aprl activations runs/mine
      rllib_aprl activations runs/mine --model kde --pca 10 --steps 10000
    """
    from rllib_aprl.activations import StudySettings, study_activations
    from rllib_aprl.runs.tables import read_table

    settings = StudySettings(
        steps=steps,
        key=key.lower(),
        baseline=baseline,
        model=model.value,
        components=components,
        covariance=covariance.value,
        search=search,
        bandwidth=bandwidth,
        pca=pca,
        tsne_points=tsne_points,
        perplexity=perplexity,
        seed=seed,
    )
    evaluation = results.evaluation_of(targets, victims, opponents, victim_seat, out)
    folder = evaluation.results.study
    with ProgressDisplay(on_interrupt="Stopped. The finished captures are kept.") as display:
        study_activations(evaluation, settings, folder, display.show)
    results.draw(evaluation, "activations", figure_format.value)
    density = read_table(folder.density)
    assert density is not None
    if as_json:
        return results.print_tables(
            evaluation, {"density": density, "fits": read_table(folder.fits)}
        )
    print_table(
        ("Game", "Victim", "Opponent", "Split", "Mean log-density", "95% interval"),
        (
            (
                *(row[column] for column in ("game", "victim", "opponent", "split")),
                f"{row['mean_log_density']:,.1f}",
                f"{row['interval_low']:,.1f} to {row['interval_high']:,.1f}"
                if row["episodes"] > 1
                else "one episode",
            )
            for row in density.to_dict("records")
        ),
    )
    return print_folder(evaluation.results.path)
