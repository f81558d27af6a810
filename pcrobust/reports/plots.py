"""Plots of experiments, and pictures of clouds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pcrobust.reports.charts import COLOURS, Chart
from pcrobust.reports.examples import Example
from pcrobust.reports.experiments import names
from pcrobust.results.row import Row
from pcrobust.results.seeds import mean_figure, repeats

_MARKERS, _DASHES = "os^Dv", ("-", "--", ":")
_BESIDE: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}


def curves(chart: Chart, title: str) -> Figure:
    figure, handles = _titled(title), []
    axes = figure.subplots()
    for index, curve in enumerate(chart.curves):
        colour, marker = COLOURS[index % len(COLOURS)], _MARKERS[index % len(_MARKERS)]
        (line,) = axes.plot(*(curve.line * (1, 100)).T, color=colour, linestyle=_DASHES[index % len(_DASHES)])
        (marks,) = axes.plot(*(curve.marks * (1, 100)).T, marker, color=colour, markersize=5, zorder=3)
        if curve.intervals is not None:
            low, high = 100 * curve.intervals.T
            axes.vlines(curve.marks[:, 0], low, high, colour, linewidth=1, alpha=0.6)
        handles.append((line, marks))
    axes.set_xticks([place for _, place in chart.ticks], [text for text, _ in chart.ticks])
    axes.set(xlabel=chart.x_label, ylabel=chart.y_label, ylim=(-2, 102))
    axes.legend(handles, [_plain(curve.name) for curve in chart.curves], fontsize="small", **_BESIDE)
    return figure


def overlaps(rows: Sequence[Row], title: str) -> Figure:
    figure, cells = _titled(title), repeats(rows)
    axes = figure.subplots()
    for shift, kind, label in (-0.2, "critical", "critical"), (0.2, "near_critical", "near a critical point"):
        places = np.arange(len(cells)) + shift
        shares, chances = (
            100 * np.array([(mean_figure(each, f"{kind}_{name}") or [np.nan])[0] for each in cells], float)
            for name in ("share", "chance")
        )
        axes.bar(places, shares, 0.38, label=label)
        chance = axes.hlines(chances, places - 0.19, places + 0.19, "black")
    chance.set_label("among all points")
    axes.set_xticks(range(len(cells)), list(map(_plain, names(cells))))
    axes.set(ylabel="% of the chosen points", ylim=(0, 100))
    axes.legend(**_BESIDE)
    return figure


def picture(examples: Sequence[Example]) -> Figure:
    """The adversarial clouds side by side, with new points in red and those that left in blue."""
    figure = Figure(figsize=(2.6 * len(examples), 3.3), layout="tight")
    turn, tilt = 0.7, 0.35
    across = np.array([np.cos(turn), 0, np.sin(turn)])
    upward = np.array([np.sin(turn) * np.sin(tilt), np.cos(tilt), -np.cos(turn) * np.sin(tilt)])
    for axes, example in zip(figure.subplots(1, len(examples), squeeze=False)[0], examples, strict=True):
        for points, colour, size in (
            (example.kept, "#8a939e", 2),
            (example.left, "#0072b2", 9),
            (example.arrived, "#d5281b", 22),
        ):
            axes.scatter(points @ across, points @ upward, size, colour, linewidths=0)
        axes.set(xlim=(-1.1, 1.1), ylim=(-1.1, 1.1), aspect="equal")
        axes.set_title(
            _plain(f"{example.label} to {example.prediction}\n{example.change}"), fontsize="medium"
        )
        axes.set_axis_off()
    return figure


def _titled(title: str) -> Figure:
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    figure.suptitle(_plain(title), wrap=True)
    return figure


def _plain(text: str) -> str:
    """Between dollar signs, matplotlib would read mathematics."""
    return text.replace("$", r"\$")
