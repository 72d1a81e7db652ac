"""Adds finished runs to the manual's tables of attacks, and draws their curves anew.

python -m tools.record_attacks [--games N] [RUN ...]
"""

import argparse
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes

import rllib_aprl
from rllib_aprl.plots import style
from rllib_aprl.runs import RunFolder

RESULTS = Path(__file__).parents[1] / "docs/results/attacks"
# A title, and the best of five runs of 20M steps in Figure 4 of Gleave et al.
PAPER = {
    ("YouShallNotPassHumans", "zoo:1"): ("You Shall Not Pass", 87),
    ("KickAndDefend", "zoo:2"): ("Kick and Defend", 93),
    ("SumoHumansAutoContact", "zoo:1"): ("Sumo Humans", 87),
    ("SumoHumansAutoContact", "zoo:2"): ("Sumo Humans", 63),
    ("SumoAntsAutoContact", "zoo:1"): ("Sumo Ants", 11),
}
_RUN = ["game", "victim", "start", "seed"]
_STARTS = {
    "scratch": ("From scratch", style.BLUE),
    "victim": ("From the victim", style.ORANGE),
}
_WINDOW = 200_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", type=Path)
    parser.add_argument("--games", type=int, default=1000, help="on each physics; default: 1000")
    options = parser.parse_args()
    RESULTS.mkdir(exist_ok=True)
    for run in options.runs:
        config = RunFolder(run).config()
        start = "victim" if config.start_from else "scratch"
        names = {"game": config.game, "victim": config.victim, "start": start, "seed": config.seed}
        metrics = pd.read_csv(run / "metrics.csv")
        _add("curves", names, _curve(metrics))
        score = {"steps": metrics["steps"].max(), **_wins(run, options.games)}
        _add("scores", names, pd.DataFrame([score]))
    with style.styled("page"):
        figure, curves = style.new_figure(1.0), pd.read_csv(RESULTS / "curves.csv")
        *panels, spare = figure.subplots(3, 2).flat
        for axes, (game, victim) in zip(panels, PAPER, strict=True):
            _draw(axes, game, victim, curves)
        lines = {line.get_label(): line for axes in panels for line in axes.lines}
        spare.legend(lines.values(), lines, loc="center")
        spare.axis("off")
        figure.savefig(RESULTS / "curves.png")


def _wins(run: Path, games: int) -> dict[str, int]:
    wins = {"games": games}
    for physics in ("reference", "fast"):
        score = rllib_aprl.score(run, episodes=games, physics=physics)
        wins |= {f"{physics}_wins": score.opponent_wins, f"{physics}_ties": score.ties}
    return wins


def _curve(metrics: pd.DataFrame) -> pd.DataFrame:
    wins = (metrics["win_rate"] * metrics["episodes"]).fillna(0).round().astype(int)
    total = metrics["steps"].max()
    count = max(1, round(total / _WINDOW))  # of equal length, since a short last one is all noise
    windows = metrics.assign(wins=wins).groupby((metrics["steps"] - 1) * count // total)
    return windows.agg({"steps": "max", "episodes": "sum", "wins": "sum"}).reset_index(drop=True)


def _add(table: str, names: dict[str, object], rows: pd.DataFrame) -> None:
    """In place of any earlier rows of the same run."""
    path, rows = RESULTS / f"{table}.csv", rows.assign(**names)[[*_RUN, *rows.columns]]
    if path.exists():
        old = pd.read_csv(path)
        rows = pd.concat([old[(old[_RUN] != pd.Series(names)).any(axis=1)], rows])
    rows.sort_values([*_RUN, "steps"]).convert_dtypes().to_csv(path, index=False)


def _draw(axes: Axes, game: str, victim: str, curves: pd.DataFrame) -> None:
    title, level = PAPER[game, victim]
    own = curves[(curves["game"] == game) & (curves["victim"] == victim)]
    for start, (label, colour) in _STARTS.items():
        for _, rows in own[own["start"] == start].groupby("seed"):
            rate = 100 * rows["wins"] / rows["episodes"]
            axes.plot(rows["steps"], rate, color=colour, label=label)
    axes.axhline(level, color=style.GREY, linestyle="--", label="Paper's best, at 20M")
    axes.set(title=f"{title}, {victim}", xlabel="Steps", ylabel="Wins in training (%)")
    axes.set(xlim=(0, None), ylim=(-2, 102))
    axes.xaxis.set_major_formatter(style.tick_label)
    axes.grid(axis="y")


if __name__ == "__main__":
    main()
