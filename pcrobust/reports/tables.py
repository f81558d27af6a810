"""One table per experiment."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from pcrobust.reports import columns
from pcrobust.reports.experiments import varying_parts, with_worst_cases
from pcrobust.reports.matrix import matrix
from pcrobust.reports.table import Table, assembled
from pcrobust.results.results import Results
from pcrobust.results.row import Row
from pcrobust.results.seeds import Repeats, repeats

_SUCCESS = "Success is over the attacked clouds: those classified correctly when clean."
_ROBUST = "Robust accuracy is an upper bound: a stronger attack may lower it."
_MEDIAN = "The median counts unbroken clouds as infinite."
_RADII = "Distances are in radii of the clean cloud, as the threat's radius is."
_ROOTS = "Chamfer and Hausdorff are root mean squares, the larger of the two directions."
_SQUARES = (
    "Chamfer² and Hausdorff² are squared, the larger of the two directions: a Hausdorff² of 1 is 0.1 radii."
)
_CLASS_MEAN = "The class mean gives each class the same weight."


def tables(results: Results, all_attacked: bool = False) -> Iterator[Table]:
    for rows in with_worst_cases(results).values():
        yield _table(rows, results, all_attacked)


def _table(rows: list[Row], results: Results, all_attacked: bool) -> Table:
    show, cells = rows[0].show, repeats(rows)
    sources = dict.fromkeys(row.published["source"] for row in rows if row.published)
    as_published = all_attacked or bool(sources)
    if show == "matrix":
        lines, clean, meaning, figure = matrix(cells)
        legend: Sequence[str] = [_SUCCESS if figure == "success_rate" else _ROBUST]
    else:
        figures, meaning, legend = _layout(show, results, as_published)
        clean = []
        lines = [
            (each[0].unseeded_labels, figures(each) | columns.listed_metrics(each, as_published))
            for each in cells
        ]
    labels, parts = dict(lines[0][0]), varying_parts([each for each, _ in lines])
    if show == "clean":
        del labels["attack"], labels["threat"]
        parts = [part for part in labels if part in (*parts, "model")]
    if "source" in labels:
        parts = [part for part in labels if part in (*parts, "source")]
    notes = [
        "; ".join(f"{part} {label}" for part, label in labels.items() if part not in parts and label),
        meaning,
    ]
    if len(cells[0]) > 1:
        seeds = ", ".join(str(row.seed) for row in cells[0])
        notes.append(f"Mean ± standard deviation over the seeds {seeds}, with a typical seed's interval")
    if sources:
        notes.append(f"Published (pub.) in {'; '.join(sources)}, with * if outside our interval")
    if rows[0].experiment in results.carried:
        notes.append("From an earlier run, in which the models may have been others")
    if show == "defenses":
        parts = [part for part in parts if part != "defense"]
    title, caption = rows[0].title or rows[0].experiment, ". ".join(filter(None, notes)) + "."
    return assembled(title, caption, parts, clean + lines, legend)


def _layout(
    show: str, results: Results, as_published: bool
) -> tuple[Callable[[Repeats], columns.Figures], str, Sequence[str]]:
    """A cell's figures, what the caption says of them, and the legend."""
    layouts: dict[str, tuple[Callable[[Repeats], columns.Figures], str, Sequence[str]]] = {
        "attacks": (
            partial(columns.attack_figures, as_published=as_published),
            f"Means are over {'all attacked clouds' if as_published else 'successes'}",
            [_SUCCESS, _ROBUST, _MEDIAN, _RADII, _SQUARES if as_published else _ROOTS],
        ),
        "clean": (columns.clean_figures, "No attack was run", [_CLASS_MEAN]),
        "defenses": (
            columns.defense_figures,
            "Under each defense, the % of successful attacks that it undid",
            [_SUCCESS],
        ),
        "success_curve": (
            partial(columns.curve_figures, results=results),
            "Success % with at most this many points",
            [_SUCCESS],
        ),
        "robust_curve": (
            columns.robust_figures,
            "Robust accuracy % against at most this many points",
            [_ROBUST],
        ),
        "critical_overlap": (
            columns.overlap_figures,
            "Shares of the chosen points, and of all points for comparison",
            [],
        ),
    }
    return layouts[show]
