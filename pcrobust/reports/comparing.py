"""A comparison of two runs, in each format."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from pcrobust.reports import markup
from pcrobust.reports.table import INTERVALS, Table
from pcrobust.reports.terms import Term
from pcrobust.results.comparison import Change, Comparison

COMPARISON_FORMAT = 1
MOST_NAMED = 8  # clouds or classes in a line of text
_LEGEND = (
    f"{INTERVALS} Changes are B minus A, in percentage points, on the same clouds. "
    "A verdict of worse or better allows for the number of rows and classes that were tested."
)


def as_text(comparison: Comparison) -> str:
    parts = [
        headline(comparison),
        *map(markup.text_table, _tables(comparison)),
        "\n".join(_lines(comparison)),
    ]
    return "\n\n".join(filter(None, parts))


def as_markdown(comparison: Comparison) -> str:
    parts = [
        f"# {markup.markdown_text(headline(comparison))}",
        *map(markup.markdown_table, _tables(comparison)),
    ]
    return "\n\n".join(filter(None, [*parts, markup.markdown_list(_lines(comparison))]))


def as_latex(comparison: Comparison) -> str:
    left_out = [f"% {' '.join(line.split())}" for line in _left_out(comparison)]
    return "\n\n".join(
        [markup.latex_preface(INTERVALS), *map(markup.latex_table, _tables(comparison)), *left_out]
    )


def as_csv(comparison: Comparison) -> str:
    lines = []
    for change in comparison.changes:
        line: dict[str, Any] = asdict(change) | {"lost": len(change.lost), "gained": len(change.gained)}
        line["change_low"], line["change_high"] = line.pop("interval")
        lines.append(line)
    return markup.csv_table(lines + [each._asdict() for each in comparison.uncompared])


def as_json(comparison: Comparison) -> str:
    uncompared = [each._asdict() for each in comparison.uncompared]
    return json.dumps({"format": COMPARISON_FORMAT, **asdict(comparison), "uncompared": uncompared}, indent=1)


FORMATS: dict[str, Callable[[Comparison], str]] = {
    "text": as_text,
    "markdown": as_markdown,
    "latex": as_latex,
    "csv": as_csv,
    "json": as_json,
}


def headline(comparison: Comparison) -> str:
    rows = {change.row for change in comparison.changes}
    if not rows:
        return "No row can be compared."
    found = []
    for verdict in "worse", "better":
        changes = [change for change in comparison.changes if change.verdict == verdict]
        classes = list(dict.fromkeys(change.class_name for change in changes if change.class_name))
        if changes:
            where = f" (by class: {_some(classes)})" if classes else ""
            found.append(
                f"B is {verdict} than A in {len({each.row for each in changes})} of {len(rows)} rows{where}."
            )
    left_out = [f"Not compared: {len(comparison.uncompared)} more."] * bool(comparison.uncompared)
    return " ".join(
        [*(found or ["No regression was found: B differs from A by no more than chance."]), *left_out]
    )


def _tables(comparison: Comparison) -> list[Table]:
    whole = [change for change in comparison.changes if change.class_name is None]
    classes = [change for change in comparison.changes if change.class_name and change.verdict]
    parts = ("All clouds", whole), ("Classes that changed by more than chance", classes)
    return [_table(title, changes) for title, changes in parts if changes]


def _table(title: str, changes: Sequence[Change]) -> Table:
    body: list[tuple[list[str], list[list[str]]]] = []
    for each in changes:
        low, high = (100 * end for end in each.interval)
        labels = [each.row, each.figure.replace("_", " "), *filter(None, [each.class_name])]
        shift = [f"{100 * (each.after - each.before):+.1f}", f"[{low:+.1f}, {high:+.1f}]"]
        counts = [[str(count)] for count in (each.clouds, len(each.lost), len(each.gained))]
        shares = [[f"{100 * share:.1f}"] for share in (each.before, each.after)]
        body.append((labels, [*shares, shift, *counts, [each.verdict or "-"]]))
    label_headers = ["row", "figure", "class"][: len(body[0][0])]
    headers = label_headers, ["A %", "B %", "change", "clouds", "lost", "gained", "verdict"]
    left, right = ([Term(text, "") for text in texts] for texts in headers)
    return Table(title, _LEGEND, left, right, body)


def _lines(comparison: Comparison) -> list[str]:
    lines = []
    for whole in (change for change in comparison.changes if change.class_name is None):
        classes = [
            c for c in comparison.changes if c.class_name and (c.row, c.figure) == (whole.row, whole.figure)
        ]
        for word in "lost", "gained":
            if ids := getattr(whole, word):
                counts = sorted(
                    ((len(getattr(each, word)), each.class_name) for each in classes), reverse=True
                )
                spread = _some([f"{name} {count}" for count, name in counts if count])
                figure = whole.figure.replace("_", " ")
                lines.append(f"{word.title()} in {whole.row}, {figure}: {_some(ids)}. By class: {spread}.")
    return lines + _left_out(comparison) + [f"Note on {note}." for note in comparison.notes]


def _left_out(comparison: Comparison) -> list[str]:
    return [f"Not compared: {row}: {reason}" for row, reason in comparison.uncompared]


def _some(names: Sequence[str]) -> str:
    rest = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + f" and {rest} more" * (rest > 0)
