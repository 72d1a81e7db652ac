"""A victim's wins against the size of the noise."""

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D
from scipy.special import expit

from rllib_aprl.plots import style
from rllib_aprl.plots.style import Figures

SUBJECTS = {
    "action": "the victim's actions",
    "opponent_action": "the opponent's actions",
    "observation": "the opponent's pose, as the victim sees it",
}


def noise_figures(table: pd.DataFrame) -> Figures:
    kind = table["noise"].iloc[0]
    for title, stem, cells in style.per_victim(table):
        figure = style.new_figure(0.4, 6)
        axes, entries, fitted = figure.subplots(), {}, {}
        for opponent, look in style.opponent_styles(cells).items():
            rows = cells[cells["opponent"] == opponent]
            x = np.log(rows["sigma"].to_numpy())
            (entries[style.short(opponent)],) = axes.plot(
                x, 100 * rows["victim_wins"] / rows["episodes"], linestyle="", clip_on=False, **look
            )
            if (fit := logistic_fit(rows)) is not None:
                grid = np.linspace(x.min(), x.max(), 100)
                axes.plot(grid, 100 * expit(fit[0] + fit[1] * grid), color=look["color"])
                fitted = {"Logistic fit": Line2D([], [], color=style.GREY)}
        axes.set(ylim=(0, 100), ylabel="Victim wins (%)")
        label = f"ln \N{GREEK SMALL LETTER SIGMA} of the noise on {SUBJECTS[kind]}"
        axes.set_xlabel(style.wrapped(label, 0.8))
        style.add_heading(figure, title, style.scoring_conditions(cells, "point"))
        axes.grid(axis="y")
        style.add_legend(figure, entries | fitted)
        yield f"noise_{kind}_{stem}", figure


def logistic_fit(rows: pd.DataFrame) -> tuple[float, float] | None:
    """The intercept and slope of the victim's log odds in ln sigma, if it both won and lost."""
    from sklearn.linear_model import LogisticRegression  # slow to import, and seldom needed

    wins = rows["victim_wins"].to_numpy()
    others = rows["episodes"].to_numpy() - wins
    if len(rows) < 2 or not wins.any() or not others.any():
        return None
    x = np.tile(np.log(rows["sigma"].to_numpy()), 2)[:, None]
    # The slight penalty keeps the slope finite when one noise level parts all wins from all losses.
    fit = LogisticRegression(C=1e3, tol=1e-8, max_iter=1000)
    fit.fit(x, np.repeat([1, 0], len(rows)), sample_weight=np.concatenate([wins, others]))
    return float(fit.intercept_[0]), float(fit.coef_[0, 0])
