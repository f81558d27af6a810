"""The experiments that are shown as plots."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pcrobust.judging.summary import success_curve
from pcrobust.reports.tables import Row, varying_parts
from pcrobust.running.results import Results


def plot(rows: Sequence[Row], results: Results) -> Figure:
    """`rows`: those of one experiment in which clouds were attacked."""
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    parts = [part for part in varying_parts(rows) if part != "threat"]
    names = [_plain(", ".join(row["labels"][part] for part in parts)) for row in rows]
    if rows[0]["show"] == "success_curve":
        _curves(axes, rows, names, results)
    else:
        _overlaps(axes, rows, names)
    figure.suptitle(_plain(rows[0]["title"] or rows[0]["experiment"]), wrap=True)
    return figure


def _curves(axes: Axes, rows: Sequence[Row], names: Sequence[str], results: Results) -> None:
    records = [results.records(row["id"]) for row in rows]
    budgets = np.arange(1, max(part["points"].max() for part in records) + 2)
    lines = []
    for index, (row, part) in enumerate(zip(rows, records, strict=True)):
        rates = 100 * success_curve(part, budgets) / row["attacked"]
        lines += axes.step(budgets, rates, where="post", linestyle=("-", "--", ":")[index // 10 % 3])
    axes.set(xscale="log", xlabel="points changed, at most", ylabel="success %", ylim=(-1, 101))
    axes.legend(lines, names, fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))


def _overlaps(axes: Axes, rows: Sequence[Row], names: Sequence[str]) -> None:
    for shift, kind, label in (-0.2, "critical", "critical"), (0.2, "near_critical", "near a critical point"):
        places = np.arange(len(rows)) + shift
        shares, chances = (
            100 * np.array([row[f"{kind}_{name}"] for row in rows], float) for name in ("share", "chance")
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
