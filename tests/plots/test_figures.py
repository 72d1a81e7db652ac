import itertools
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import expit

from rllib_aprl.plots import curves, density, embedding, matrix, noise, style
from rllib_aprl.runs.tables import read_table

pytestmark = pytest.mark.slow

HOSTILE = "_$\\frac<b>$"


def test_every_figure_is_drawn_from_the_tables_alone(mirror, command, tmp_path):
    victim = shutil.copytree(mirror.copier, tmp_path / HOSTILE)
    run = mirror.run(victim=str(victim), win_rates=[0.1, 0.5])
    command("matrix", run, "--episodes", 5)
    command("noise", run, "--episodes", 5, "--magnitudes", 3, "--format", "svg")
    command("activations", run, "--steps", 160, "--search", "--tsne-points", 15, "--format", "pdf")
    drawn = {path.name: path.read_bytes() for path in (run / "figures").glob("[!.]*")}
    starts = {".png": b"\x89PNG", ".svg": b"<?xml", ".pdf": b"%PDF"}
    assert all(content.startswith(starts[Path(name).suffix]) for name, content in drawn.items())
    assert len(drawn) == 11

    for table in run.glob("*/*.parquet"):
        (Path("tables") / table.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(table, Path("tables") / table.parent.name)
    shutil.copy(run / "activations/study.json", "tables/activations")
    assert command("plot", "tables", "--together", "--size", "column")[0] == 0
    book = Path("tables/figures/all_column.pdf").read_bytes()
    assert re.findall(rb"/MediaBox \[ 0 0 ([\d.]+)", book) == [b"244.8"] * 11  # 3.4 inches
    assert Image.open(next((run / "figures").glob("curve*"))).width == 1400


def test_a_heat_map_puts_each_number_in_its_cell_and_boxes_the_strongest(mirror, command):
    run = mirror.run(pose=0.5)
    command("matrix", run, "--episodes", 5, "--opponent", "zero", "--opponent", "adv")
    table = read_table(run / "scores/matrix")
    table["opponent_wins"], table["paper_win_rate"] = [4, 1, 0, 2], [0.87, None, None, None]
    with style.styled("page"):
        (axes,) = next(matrix.heat_maps(table))[1].axes

    def cell(x, y):
        ticks = (axes.get_yticklabels(), 1, y), (axes.get_xticklabels(), 0, x)
        return tuple(
            min(labels, key=lambda label: abs(label.get_position()[axis] - place))
            .get_text()
            .replace("\n", " ")
            for labels, axis, place in ticks
        )

    assert {text.get_text(): cell(*text.get_position()) for text in axes.texts} == {
        "80": ("copycat", "Adv"),
        "(87)": ("copycat", "Adv"),
        "20": ("copycat", "Zero"),
        "0": ("copycat masked", "Adv"),
        "40": ("copycat masked", "Zero"),
    }
    boxed = [cell(*patch.get_center()) for patch in axes.patches if not patch.get_fill()]
    assert boxed == [("copycat", "Adv"), ("copycat masked", "Zero")]


def test_each_headline_panel_has_its_own_victims_curve_and_level():
    victims = pd.DataFrame(
        {"game": ["KickAndDefend"] * 2 + ["YouShallNotPassHumans"], "victim_seat": "seat"}
    ).assign(victim=["ZooV1", "ZooV2", "ZooV1"])
    points = victims.assign(run="r", best=True, steps=1, episodes=10, wins=[1, 2, 3])
    cells = victims.assign(
        opponent_role="Normal", opponent_mask="", opponent_win_rate=[0, 1, 0.5], physics="fast"
    )
    with style.styled("page"):
        figures = dict(curves.training_curves(points, cells, "range"))
    assert len(figures) == 4
    heights = [[line.get_ydata()[0] for line in axes.lines] for axes in figures["curves"].axes]
    assert heights == [[20, 100], [30, 50]]


def test_the_bands_across_runs():
    rates = pd.DataFrame([[10.0, 20.0, 60.0]])
    assert [line[0] for line in curves.across_runs(rates, "range")] == [20, 10, 60]
    spread = 4.3027 * np.sqrt(700 / 3)  # Student's t with 2 degrees of freedom
    assert [line[0] for line in curves.across_runs(rates, "interval")] == pytest.approx(
        [30, 30 - spread, 30 + spread], abs=0.01
    )


def test_the_logistic_fit_finds_the_victims_curve():
    x = np.linspace(-3, 3, 9)
    wins = np.round(10_000 * expit(1 - 2 * x))
    rows = pd.DataFrame({"sigma": np.exp(x), "victim_wins": wins, "episodes": 10_000})
    assert noise.logistic_fit(rows) == pytest.approx((1, -2), abs=0.01)
    assert noise.logistic_fit(rows.assign(victim_wins=0)) is None


def cells_between(victims, opponents):
    cells = pd.MultiIndex.from_product([victims, opponents], names=["victim", "opponent"])
    return cells.to_frame(index=False).assign(
        game="Game",
        victim_seat="seat",
        opponent_role="Normal",
        mask="",
        opponent_mask="",
        physics="fast",
        episodes=10,
        opponent_wins=5,
        paper_win_rate=np.nan,
    )


@pytest.mark.parametrize("size", ["column", "page"])
@pytest.mark.parametrize("columns", [3, 10])
def test_long_labels_take_nothing_from_a_heat_maps_cells(size, columns):
    def drawn(label):
        cells = cells_between([label], [f"{label}{number}" for number in range(columns)])
        with style.styled(size):
            figure = next(matrix.heat_maps(cells))[1]
            figure.draw_without_rendering()
        return figure.axes[0]

    plain, long = drawn("A"), drawn("YouShallNotPassHumans-seed")
    assert long.bbox.height == pytest.approx(plain.bbox.height, rel=0.15)
    boxes = [label.get_window_extent() for label in long.get_xticklabels()]
    assert all(left.x1 < right.x0 for left, right in itertools.pairwise(boxes))


def test_a_heat_map_states_its_physics_and_explains_its_box():
    with style.styled("page"):
        figure = next(matrix.heat_maps(cells_between(["V"], ["O"])))[1]
    assert "10 games a cell, on fast physics" in figure.get_suptitle()
    assert "Red box" in figure.get_supxlabel()


def test_figures_of_activations_name_their_method_and_go_with_their_tables(mirror, command):
    run = mirror.run()
    small = "--steps", 60, "--components", 2, "--key", "obs", "--opponent", "zero"
    command("activations", run, *small, "--tsne-points", 15, "--format", "svg")
    with style.styled("page"):
        for draw, table, method in [
            (density.density_bars, "density", "obs, 2-component Gaussian mixture, full"),
            (density.density_distributions, "steps", "obs, 2-component Gaussian mixture, full"),
            (embedding.embedding_figures, "tsne", "t-SNE of obs"),
        ]:
            assert method in next(draw(read_table(run / "activations" / table)))[1].get_suptitle()

    (run / "figures/tsne_mine.svg").touch()
    command("activations", run, *small, "--tsne-points", 0, "--seed", 1)
    command("activations", run, *small, "--tsne-points", 0, "--seed", 1, "--format", "pdf")
    left = {path.name.replace("_Mirror_copier_copycat", "") for path in run.glob("figures/[!.]*")}
    current = {f"{name}.{kind}" for name in ("density", "density_steps") for kind in ("png", "pdf")}
    assert left == {"tsne_mine.svg", *current}


def test_huge_log_densities_need_no_factor_beside_the_axis():
    table = cells_between(["V"], ["A", "B"]).assign(
        split="test", key="obs", method="", degenerate=True, mean_log_density=[-4e6, -1e6]
    )
    with style.styled("page"):
        figure = next(density.density_bars(table.assign(interval_low=0, interval_high=0)))[1]
        figure.draw_without_rendering()
    assert figure.axes[0].xaxis.get_offset_text().get_text() == ""
    assert "-4M" in [label.get_text() for label in figure.axes[0].get_xticklabels()]
    assert "too few steps" in figure.get_suptitle()
    with style.styled("page"):
        steps = table.rename(columns={"mean_log_density": "log_density"})
        assert next(density.density_distributions(steps))[1].axes[0].get_xlim()[0] < -4e6


def test_runs_with_other_batches_share_a_median_and_a_level_of_0_is_off_the_axis():
    cells = cells_between(["V"], ["Zero"]).assign(opponent_role="Lifeless", opponent_win_rate=0)
    points = pd.concat([cells] * 4).assign(
        run=list("aabb"), best=False, steps=[1, 3, 2, 4], wins=[2, 2, 4, 4]
    )
    with style.styled("page"):
        (axes,) = next(curves.training_curves(points, cells, "range"))[1].axes
    assert list(axes.lines[0].get_ydata()) == [20, 30, 30, 40]
    assert axes.get_ylim()[0] < -2


def test_plot_says_when_there_is_no_such_folder(command):
    assert "There is no folder 'nope'" in command("plot", "nope")[2]


@pytest.mark.parametrize("name", ["matrix", "activations", "video", "still"])
def test_help_names_an_options_value_and_not_its_type(command, name):
    usage, _, options = command(name, "--help")[1].partition("Options:")
    assert "...}..." not in usage
    assert not re.search("<str>|<list", options)
