"""One table per experiment, before it is given a format."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pcrobust.judging.intervals import wilson_interval
from pcrobust.results.figures import success_curve
from pcrobust.results.results import Results
from pcrobust.results.row import Column, Row
from pcrobust.suites.choices import NO_DEFENSE

# One place in a table: a figure, then its interval and the published figure where there are any.
Lines = list[str]

CURVE_BUDGETS = (5, 10, 20, 50, 100, 200, 500, 1024)
ROBUST_BUDGETS = (0, 1, 2, 5, 10, 20, 50, 100)
LEGEND = (
    "Brackets are 95% intervals. Success is over the attacked clouds: those classified correctly when clean. "
    "Robust accuracy is an upper bound: a stronger attack may lower it. The median counts unbroken clouds as "
    "infinite. Distances are squared, the larger of the two directions, for a cloud of radius 1."
)


@dataclass(frozen=True)
class Table:
    title: str
    caption: str
    label_headers: list[str]
    figure_headers: list[str]
    body: list[tuple[list[str], list[Lines]]]  # a row's labels, and its figures


def by_experiment(results: Results) -> dict[str, list[Row]]:
    experiments: dict[str, list[Row]] = {}
    for row in results.typed_rows:
        experiments.setdefault(row.experiment, []).append(row)
    return experiments


def varying_parts(rows: Sequence[Row]) -> list[str]:
    """The labels that tell the rows apart, and the attack's in any case."""
    return [p for p in rows[0].labels if p == "attack" or len({row.labels[p] for row in rows}) > 1]


def row_names(rows: Sequence[Row]) -> list[str]:
    parts = varying_parts(rows)
    return [", ".join(row.labels[part] for part in parts) for row in rows]


def robust_steps(rows: Sequence[Row]) -> list[np.ndarray]:
    """Each row's curve as (points, accuracy), up to its threat's limit or the end of the longest."""
    curves = [(row.robust_curve or [], row.threat.points) for row in rows]
    last = max(limit or curve[-1][0] + 1 for curve, limit in curves)
    return [np.array([*curve, (limit or last, curve[-1][1])]).T for curve, limit in curves]


def tables(results: Results, all_attacked: bool = False) -> Iterator[Table]:
    for rows in with_worst_cases(results).values():
        yield _table(rows, results, all_attacked)


def with_worst_cases(results: Results) -> dict[str, list[Row]]:
    """Each experiment's rows, then its worst cases if they suit its table."""
    experiments = by_experiment(results)
    for row in results.worst_case_rows:
        rows = experiments[row.experiment]
        if rows[0].show in ("attacks", "robust_curve") and not any(other.published for other in rows):
            rows.append(row)
    return experiments


def _table(rows: list[Row], results: Results, all_attacked: bool) -> Table:
    show, parts = rows[0].show, varying_parts(rows)
    sources = dict.fromkeys(row.published["source"] for row in rows if row.published)
    over = "_all" if all_attacked or sources else ""
    layouts: dict[str, tuple[Callable[[Row], dict[str, Lines]], str]] = {
        "attacks": (
            partial(_attack_figures, over=over),
            f"Means are over {'all attacked clouds' if over else 'successes'}",
        ),
        "clean": (_clean_figures, "No attack was run"),
        "defenses": (_defense_figures, "Under each defense, the % of successful attacks that it undid"),
        "success_curve": (
            partial(_curve_figures, results=results),
            "Success % with at most this many points",
        ),
        "robust_curve": (_robust_figures, "Robust accuracy % against at most this many points"),
        "critical_overlap": (
            _overlap_figures,
            "Shares of the chosen points, and of all points for comparison",
        ),
    }
    figures, meaning = layouts[show]
    labels = dict(rows[0].labels)
    if show == "clean":
        del labels["attack"], labels["threat"]
        parts = [part for part in labels if part in (*parts, "model")]
    notes = [
        "; ".join(f"{part} {label}" for part, label in labels.items() if part not in parts),
        meaning,
    ]
    if sources:
        notes.append(f"Published (pub.) in {'; '.join(sources)}, with * if outside our interval")
    if rows[0].experiment in results.carried:
        notes.append("From an earlier run, in which the models may have been others")
    if show == "defenses":
        parts = [part for part in parts if part != "defense"]
    title, caption = rows[0].title or rows[0].experiment, ". ".join(filter(None, notes)) + "."
    return _assembled(
        title, caption, parts, [(row, figures(row) | _listed_metrics(row, over)) for row in rows]
    )


def _assembled(title: str, caption: str, parts: list[str], rows: list[tuple[Row, dict[str, Lines]]]) -> Table:
    """Rows with the same labels share a line."""
    merged: dict[tuple[str, ...], dict[str, Lines]] = {}
    for row, figures in rows:
        merged.setdefault(tuple(row.labels[part] for part in parts), {}).update(figures)
    headers = list(dict.fromkeys(header for _, figures in rows for header in figures))
    body = [
        (list(labels), [line.get(header, ["-"]) for header in headers]) for labels, line in merged.items()
    ]
    return Table(title, caption, parts, headers, body)


def _attacked(row: Row) -> dict[str, Lines]:
    texts = {"ok": f"{row.attacked}/{row.clouds}", "skipped": "not run", "failed": "failed"}
    return {"attacked": [texts[row.status]]}


def _clean_figures(row: Row) -> dict[str, Lines]:
    clouds = [str(row.clouds)] if row.ok else _attacked(row)["attacked"]
    return {"clouds": clouds, "clean %": _figure(row, "clean_accuracy", 100)}


def _attack_figures(row: Row, over: str) -> dict[str, Lines]:
    optional = {
        "error %": "corruption_error",
        "mean corruption error %": "mean_corruption_error",
        "certified %": "certified_accuracy",
        "on target %": "target_rate",
        "undone %": "defense_success",
    }
    return {
        **_attacked(row),
        "clean %": _figure(row, "clean_accuracy", 100),
        "success %": _figure(row, "success_rate", 100),
        "robust %": _figure(row, "robust_accuracy", 100),
        **_costs(row, over),
        **{header: _figure(row, name, 100) for header, name in optional.items() if name in row.figures},
    }


def _costs(row: Row, over: str) -> dict[str, Lines]:
    def median(value: float | None) -> Lines:
        return [f"{round(value, 1):g}" if value is not None else "inf" if row.attacked else "-"]

    if row.threat.mode == "rotate":
        return {"median angle": median(row.median_angle), "mean angle": _figure(row, "mean_angle", 1)}
    if row.threat.mode == "corrupt":
        return {}
    return {
        "median points": median(row.median_points),
        "mean points": _figure(row, f"mean_points{over}", 1),
        **_metrics(row, over, [column for column in row.metric_columns if column.header]),
    }


def _listed_metrics(row: Row, over: str) -> dict[str, Lines]:
    return _metrics(row, over, [column for column in row.metric_columns if column.listed])


def _metrics(row: Row, over: str, columns: Sequence[Column]) -> dict[str, Lines]:
    under = f" under {row.labels['defense']}" if row.show == "defenses" and row.defense != NO_DEFENSE else ""
    return {
        f"{each.header or each.name}{under}": _figure(row, f"mean_{each.name}{over}", each.scale)
        for each in columns
    }


def _defense_figures(row: Row) -> dict[str, Lines]:
    if row.defense == NO_DEFENSE:
        return {**_attacked(row), "success %": _figure(row, "success_rate", 100)}
    if row.adaptive:
        return {f"{row.labels['defense']}: success %": _figure(row, "success_rate", 100)}
    return {row.labels["defense"]: _figure(row, "defense_success", 100)}


def _overlap_figures(row: Row) -> dict[str, Lines]:
    return {
        **_attacked(row),
        "critical %": _figure(row, "critical_share", 100),
        "all: critical %": _figure(row, "critical_chance", 100),
        "near critical %": _figure(row, "near_critical_share", 100),
        "all: near critical %": _figure(row, "near_critical_chance", 100),
    }


def _curve_figures(row: Row, results: Results) -> dict[str, Lines]:
    if not row.attacked:
        return _attacked(row)
    broken = success_curve(results.records(row.id), np.array(CURVE_BUDGETS))
    return _attacked(row) | {
        str(budget): [
            _number(100 * count / row.attacked),
            _interval(wilson_interval(count, row.attacked), 100),
        ]
        for budget, count in zip(CURVE_BUDGETS, broken, strict=True)
    }


def _robust_figures(row: Row) -> dict[str, Lines]:
    figures, clouds = _attacked(row), row.clouds or 0
    for budget in ROBUST_BUDGETS:
        if row.robust_curve and budget <= (row.threat.points or budget):
            accuracy = min(value for points, value in row.robust_curve if points <= budget)
            interval = wilson_interval(round(accuracy * clouds), clouds)
            figures[str(budget)] = [_number(100 * accuracy), _interval(interval, 100)]
    return figures


def _figure(row: Row, name: str, scale: float) -> Lines:
    (value, interval), published = row.figures.get(name, (None, None)), (row.published or {}).get(name)
    lines = ["-" if value is None else _number(scale * value)]
    if interval:
        lines.append(_interval(interval, scale))
    if published is not None:
        outside = interval and not interval[0] <= published <= interval[1]
        lines.append(f"pub. {scale * published:g}{'*' if outside else ''}")
    return lines


def _interval(ends: Sequence[float], scale: float) -> str:
    low, high = (scale * end for end in ends)
    digits = 2 if high < 1 else 1 if high < 10 else 0
    return f"[{low:.{digits}f}, {high:.{digits}f}]"


def _number(value: float) -> str:
    return f"{value:.{2 if value < 10 else 1}f}"
