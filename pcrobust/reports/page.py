"""report.html: one offline page with the tables, curves, classes and a viewer."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from pcrobust.judging.referee import right_when_clean, stays_right, worst_case
from pcrobust.reports.examples import Example, class_name, examples
from pcrobust.reports.formats import problems, verdicts
from pcrobust.reports.tables import LEGEND, Table, robust_steps, row_names, tables, with_worst_cases
from pcrobust.reports.verdict import headline
from pcrobust.results.results import Results
from pcrobust.results.row import Row

# In bytes. With the notices, the page stays under 15 MB.
SECTIONS_BUDGET, VIEWER_BUDGET, NOTICES_BUDGET = 6_000_000, 6_000_000, 1_000_000
MOST_LINES, MOST_CURVES, MOST_CLASS_TABLES = 1000, 12, 12  # per experiment
MOST_VIEWED_ROWS, MOST_EXAMPLES = 400, 24
_TYPICAL_EXAMPLE = 10_000  # bytes
_REACH = 8  # the coordinate, in radii, that the largest 16-bit number stands for


def as_html(results: Results, all_attacked: bool = False) -> str:
    results = results.latest
    loader = FileSystemLoader(Path(__file__).with_name("assets"))
    templates = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    experiments = zip(with_worst_cases(results).values(), tables(results, all_attacked), strict=True)
    sections = (
        templates.get_template("section.html").render(_section(results, *pair)) for pair in experiments
    )
    notices = [Markup("<li>{}</li>").format(line) for line in verdicts(results) + problems(results)]
    return templates.get_template("page.html").render(
        headline=headline(results),
        status="failed" if results.exit_status else "passed" if results.checks else "done",
        notices=_within(NOTICES_BUDGET, map(str, notices)),
        sections=_within(SECTIONS_BUDGET, sections),
        examples=Markup(",").join(_within(VIEWER_BUDGET, _viewed(results), "null")),
        legend=LEGEND,
        reach=_REACH,
    )


def _within(
    budget: int, parts: Iterator[str], ending: str = "<p>The rest is left out for size; see tables.md.</p>"
) -> list[Markup]:
    """The escaped `parts` that fit, and `ending` if some do not."""
    kept: list[Markup] = []
    for part in parts:
        if (budget := budget - len(part.encode()) - 1) < 0:
            return [*kept, Markup(ending)]
        kept.append(Markup(part))
    return kept


def _section(results: Results, rows: Sequence[Row], table: Table) -> dict[str, Any]:
    curved = [row for row in rows if row.robust_curve]
    # Worst cases first: they are what a reader should go by.
    by_class = sorted(zip(row_names(rows), rows, strict=True), key=lambda pair: not pair[1].rows)
    return {
        "table": replace(table, body=table.body[:MOST_LINES]),
        "omitted": max(0, len(table.body) - MOST_LINES),
        "curves": _curves(curved[:MOST_CURVES]) if curved else None,
        "more_curves": max(0, len(curved) - MOST_CURVES),
        "classes": [
            (name, _classes(results, row))
            for name, row in islice(
                (pair for pair in by_class if pair[1].attacked is not None), MOST_CLASS_TABLES
            )
        ],
    }


def _curves(rows: Sequence[Row]) -> dict[str, Any]:
    """Steps in a square of side 100, whose x is logarithmic once there are many points."""
    steps = robust_steps(rows)
    last = int(max(points[-1] for points, _ in steps))

    def across(points: Any) -> Any:
        return 100 * (np.log1p(points) / np.log1p(last) if last > 50 else points / last)

    marks = (
        [0, 1, 3, 10, 30, 100, 300, 1000, 3000, 10_000, 30_000] if last > 50 else range(0, 51, -(-last // 10))
    )
    paths = [
        f"M0 {100 - 100 * accuracy[0]:.1f}"
        + "".join(f"H{across(x):.1f}V{100 - 100 * y:.1f}" for x, y in zip(points, accuracy, strict=True))
        for points, accuracy in steps
    ]
    return {
        "lines": list(zip(row_names(rows), paths, strict=True)),
        "ticks": [(mark, round(across(mark), 1)) for mark in marks if mark <= last],
    }


def _classes(results: Results, row: Row) -> list[tuple[str, int, int, int]]:
    """Per class, the weakest first: its name, its clouds, and how many are right when clean and attacked."""
    records = worst_case([results.records(name) for name in row.rows or [row.id]])
    labels, robust = records["label"], stays_right(records)
    clouds, right, still = (np.bincount(labels, hits) for hits in (None, right_when_clean(records), robust))
    lines = [(class_name(row, n), int(clouds[n]), int(right[n]), int(still[n])) for n in np.unique(labels)]
    return sorted(lines, key=lambda line: (line[3] / line[1], -line[1]))[:MOST_LINES]


def _viewed(results: Results) -> Iterator[str]:
    rows = [row for row in results.typed_rows if row.successes and row.clean_files][:MOST_VIEWED_ROWS]
    share = VIEWER_BUDGET // max(1, len(rows))
    for row in rows:
        count = int(np.clip(share // _TYPICAL_EXAMPLE, 1, MOST_EXAMPLES))
        packed = [_packed(row, example) for example in examples(results, row, count)]
        yield from packed[: max(1, share // max(map(len, packed)))]


def _packed(row: Row, example: Example) -> str:
    def encoded(points: np.ndarray) -> str:
        return base64.b64encode(
            (points.clip(-_REACH, _REACH) * (32767 / _REACH)).round().astype("<i2").tobytes()
        ).decode()

    fields = {name: encoded(v) if isinstance(v, np.ndarray) else v for name, v in vars(example).items()}
    return htmlsafe_json_dumps({"row": row.id, **fields})
