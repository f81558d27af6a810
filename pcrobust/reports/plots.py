"""Plots of experiments, and pictures of clouds."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pcrobust.reports.examples import Example
from pcrobust.reports.tables import robust_steps, row_names
from pcrobust.results.figures import success_curve
from pcrobust.results.results import Results
from pcrobust.results.row import Row


def plot(rows: Sequence[Row], results: Results) -> Figure:
    """`rows`: those of one experiment in which clouds were attacked."""
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    names = list(map(_plain, row_names(rows)))
    if rows[0].show == "success_curve":
        _curves(axes, rows, names, results)
    elif rows[0].show == "critical_overlap":
        _overlaps(axes, rows, names)
    else:
        _robust_curves(axes, rows, names)
    figure.suptitle(_plain(rows[0].title or rows[0].experiment), wrap=True)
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


def _curves(axes: Axes, rows: Sequence[Row], names: Sequence[str], results: Results) -> None:
    records = [results.records(row.id) for row in rows]
    budgets = np.arange(1, max(part["points"].max() for part in records) + 2)
    lines = []
    for index, part in enumerate(records):
        rates = 100 * success_curve(part, budgets) / part["attacked"].sum()
        lines += axes.step(budgets, rates, where="post", linestyle=("-", "--", ":")[index // 10 % 3])
    axes.set(xscale="log", xlabel="points changed, at most", ylabel="success %", ylim=(-1, 101))
    axes.legend(lines, names, fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))


def _robust_curves(axes: Axes, rows: Sequence[Row], names: Sequence[str]) -> None:
    lines = []
    for index, (points, accuracy) in enumerate(robust_steps(rows)):
        lines += axes.step(points, 100 * accuracy, where="post", linestyle=("-", "--", ":")[index % 3])
    axes.set(xlabel="points changed, at most", ylabel="robust accuracy %", ylim=(-1, 101))
    axes.legend(lines, names, fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))


def _overlaps(axes: Axes, rows: Sequence[Row], names: Sequence[str]) -> None:
    for shift, kind, label in (-0.2, "critical", "critical"), (0.2, "near_critical", "near a critical point"):
        places = np.arange(len(rows)) + shift
        shares, chances = (
            100 * np.array([row.figures.get(f"{kind}_{name}", [np.nan])[0] for row in rows], float)
            for name in ("share", "chance")
        )
        axes.bar(places, shares, 0.38, label=label)
        chance = axes.hlines(chances, places - 0.19, places + 0.19, "black")
    chance.set_label("among all points")
    axes.set_xticks(range(len(rows)), names)
    axes.set(ylabel="% of the chosen points", ylim=(0, 100))
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def _plain(text: str) -> str:
    """Between dollar signs, matplotlib would read mathematics."""
    return text.replace("$", r"\$")
