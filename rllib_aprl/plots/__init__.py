"""Figures, drawn from saved tables alone."""

from rllib_aprl.plots.album import FigureSettings, draw_figures

__all__ = ["FigureSettings", "draw_figures"]
