"""The columns of each kind of table, and what each of them means."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from pcrobust.judging.intervals import wilson_interval
from pcrobust.reports.numbers import Lines, derived, median, named, printed
from pcrobust.reports.terms import WORDS, Term
from pcrobust.results.figures import success_curve
from pcrobust.results.results import Results
from pcrobust.results.row import Column, Figure, Row
from pcrobust.results.seeds import Repeats
from pcrobust.suites.choices import NO_DEFENSE

Figures = dict[Term, Lines]

CURVE_BUDGETS = (5, 10, 20, 50, 100, 200, 500, 1024)
ROBUST_BUDGETS = (0, 1, 2, 5, 10, 20, 50, 100)
_DISTANCE_DIGITS = 3
_CRITICAL = "A critical point is one that supplies a maximum in the network's final pooling."
RATES = {
    "clean_accuracy": Term("clean %", "The share of clouds that are classified correctly before any attack."),
    "class_mean_accuracy": Term(
        "class mean %", "Clean accuracy in each class that has clouds, averaged over those classes."
    ),
    "success_rate": Term("success %", "The share of the attacked clouds that the attack broke."),
    "robust_accuracy": Term("robust %", WORDS["robust accuracy"]),
    "corruption_error": Term("error %", "The share of clouds that are wrong when clean or once corrupted."),
    "mean_corruption_error": Term("mean corruption error %", "The error, averaged over the corruptions."),
    "certified_accuracy": Term(
        "certified %", "The share of clouds proven to stay correct under any attack within the threat."
    ),
    "target_rate": Term("on target %", "The share of attacked clouds that got the class that was aimed for."),
    "defense_success": Term(
        "undone %", "Of the attacks that succeeded without the defense, the share that it undid."
    ),
    "critical_share": Term("critical %", f"The share of the changed points that are critical. {_CRITICAL}"),
    "critical_chance": Term("all: critical %", f"The share of all points that are critical. {_CRITICAL}"),
    "near_critical_share": Term(
        "near critical %",
        f"The share of the changed points among the 5 nearest to a critical one. {_CRITICAL}",
    ),
    "near_critical_chance": Term(
        "all: near critical %", f"The share of all points among the 5 nearest to a critical one. {_CRITICAL}"
    ),
}
_OPTIONAL = (
    "corruption_error",
    "mean_corruption_error",
    "certified_accuracy",
    "target_rate",
    "defense_success",
)
_ATTACKED = Term(
    "attacked", "The clouds that were attacked, out of all. Only those that are right when clean are."
)
_CLOUDS = Term("clouds", "How many clouds were classified.")
_UNBROKEN = "A cloud that was not broken counts as infinite, so “inf” says that at least half were not."
_MEDIAN_POINTS = Term(
    "median points", f"How many points had to change to break the typical cloud. {_UNBROKEN}"
)
_MEDIAN_ANGLE = Term("median angle", f"The rotation, in degrees, that broke the typical cloud. {_UNBROKEN}")
_MEAN_QUERIES = Term(
    "mean queries", "How often an attack without gradients ran the model, on average over the broken clouds."
)
_MEAN_ANGLE = Term("mean angle", "The mean rotation of the broken clouds, in degrees.")


def rates(rows: Repeats, *names: str) -> Figures:
    return {RATES[name]: named(rows, name) for name in names}


def absence(rows: Repeats) -> str | None:
    """Why there are no figures, if there are none."""
    statuses = {row.status for row in rows}
    return "failed" if "failed" in statuses else "not run" if "skipped" in statuses else None


def attacked(rows: Repeats) -> Figures:
    # A random model may get other clouds right under another seed.
    count = round(float(np.mean([row.attacked or 0 for row in rows])), 1)
    return {_ATTACKED: [absence(rows) or f"{count:.10g}/{rows[0].clouds}"]}


def clean_figures(rows: Repeats) -> Figures:
    count = {_CLOUDS: [absence(rows) or str(rows[0].clouds)]}
    scores = {
        Term(name.replace("_", " "), meaning): named(rows, f"score_{name}", 1, 3)
        for name, meaning in rows[0].scores.items()
    }
    return count | rates(rows, "clean_accuracy", "class_mean_accuracy") | scores


def attack_figures(rows: Repeats, as_published: bool) -> Figures:
    optional = [name for name in _OPTIONAL if any(name in row.figures for row in rows)]
    main = rates(rows, "clean_accuracy", "success_rate", "robust_accuracy")
    return attacked(rows) | main | _costs(rows, as_published) | rates(rows, *optional)


def median_points(rows: Repeats) -> Figures:
    return {_MEDIAN_POINTS: median(rows, lambda row: row.median_points)}


def _costs(rows: Repeats, as_published: bool) -> Figures:
    threat, (over, clouds) = rows[0].threat, _averaged(as_published)
    if threat.mode == "rotate":
        return {
            _MEDIAN_ANGLE: median(rows, lambda row: row.median_angle),
            _MEAN_ANGLE: named(rows, "mean_angle", 1),
        }
    if threat.mode == "corrupt":
        return {}
    figures = median_points(rows)
    figures[Term("mean points", f"How many points changed, on average over {clouds}.")] = named(
        rows, f"mean_points{over}", 1
    )
    if rows[0].gradient_free and not rows[0].replayed and rows[0].rows is None:
        figures[_MEAN_QUERIES] = named(rows, "mean_queries", 1)
    for column in rows[0].metric_columns:
        if column.header and column.squared and not as_published:
            figures |= _root(rows, column)
        elif column.header or (threat.radius and column.name == threat.bound):
            figures |= _metric(rows, column, as_published)
    return figures


def listed_metrics(rows: Repeats, as_published: bool) -> Figures:
    listed = (column for column in rows[0].metric_columns if column.listed)
    return {term: lines for each in listed for term, lines in _metric(rows, each, as_published).items()}


def _averaged(as_published: bool) -> tuple[str, str]:
    """The ending of a mean's name, and the clouds that it is over."""
    return ("_all", "all attacked clouds") if as_published else ("", "the broken clouds")


def _metric(rows: Repeats, column: Column, as_published: bool) -> Figures:
    row, (over, clouds) = rows[0], _averaged(as_published)
    title, power = column.header or column.name, "²" * column.squared
    if column.unit:
        factor = f"{1 / column.scale:.0e} ".replace("e-0", "e-") if column.scale != 1 else ""
        title = f"{title}{power} ({factor}{column.unit}{power})"
    if row.show == "defenses" and row.defense != NO_DEFENSE:
        title += f" under {row.labels['defense']}"
    meaning = f"{column.meaning} This is its mean over {clouds}."
    if column.squared:
        distance = f"{math.sqrt(1 / column.scale):g} {column.unit or ''}".strip()
        meaning += f" It is squared, as in papers: 1 here stands for a distance of {distance}."
    digits = _DISTANCE_DIGITS if column.unit and column.scale == 1 else None
    return {Term(title, meaning.strip()): named(rows, f"mean_{column.name}{over}", column.scale, digits)}


def _root(rows: Repeats, column: Column) -> Figures:
    """In the unit of the threat's radius."""

    def root(row: Row) -> Figure | None:
        if not (figure := row.figures.get(f"mean_{column.name}")):
            return None
        ends = figure.interval
        return Figure(math.sqrt(figure.value), ends and (math.sqrt(ends[0]), math.sqrt(ends[1])))

    meaning = (
        "How far the broken clouds are from their clean forms, in the same unit as the threat's radius. "
        f"It is the square root of the mean of this measure: {column.meaning}"
    )
    title = f"{column.header} ({column.unit})" if column.unit else f"root of {column.header}"
    return {Term(title, meaning): printed(derived(rows, root), 1, _DISTANCE_DIGITS)}


def defense_figures(rows: Repeats) -> Figures:
    defense = rows[0].labels["defense"]
    if rows[0].defense == NO_DEFENSE:
        return attacked(rows) | rates(rows, "success_rate")
    if rows[0].adaptive:
        meaning = f"{RATES['success_rate'].meaning} {WORDS['adaptive']}"
        return {Term(f"{defense}: success %", meaning): named(rows, "success_rate")}
    meaning = f"{RATES['defense_success'].meaning} {WORDS['oblivious']}"
    return {Term(defense, meaning): named(rows, "defense_success")}


def overlap_figures(rows: Repeats) -> Figures:
    names = "critical_share", "critical_chance", "near_critical_share", "near_critical_chance"
    return attacked(rows) | rates(rows, *names)


def curve_figures(rows: Repeats, results: Results) -> Figures:
    def success(row: Row, budget: int) -> Figure | None:
        broken = success_curve(results.records(row.id), np.array([budget]))[0]
        return _share(broken, row.attacked) if row.attacked else None

    budgets: Sequence[int] = CURVE_BUDGETS if any(row.attacked for row in rows) else ()
    meaning = "The % of the attacked clouds that were broken by changing at most {} points."
    return attacked(rows) | {
        Term(str(n), meaning.format(n)): printed(derived(rows, partial(success, budget=n))) for n in budgets
    }


def robust_figures(rows: Repeats) -> Figures:
    def accuracy(row: Row, budget: int) -> Figure:
        value = min(value for points, value in row.robust_curve or () if points <= budget)
        return _share(round(value * (row.clouds or 0)), row.clouds or 0)

    budgets = [n for n in ROBUST_BUDGETS if rows[0].robust_curve and n <= (rows[0].threat.points or n)]
    meaning = "The % of all clouds that stay correct if at most {} points may change."
    return attacked(rows) | {
        Term(str(n), meaning.format(n)): printed(derived(rows, partial(accuracy, budget=n))) for n in budgets
    }


def _share(hits: int, total: int) -> Figure:
    return Figure(hits / total, wilson_interval(hits, total))
