"""A run's results as text, Markdown, LaTeX and CSV."""

import textwrap
from typing import Any

from pcrobust.reports.markup import (
    csv_table,
    latex_preface,
    latex_table,
    markdown_list,
    markdown_table,
    text_table,
)
from pcrobust.reports.notices import notices
from pcrobust.reports.table import legend_of
from pcrobust.reports.tables import tables
from pcrobust.results.results import INCOMPLETE_NAME, Results
from pcrobust.results.row import COUNTS


def as_text(results: Results, all_attacked: bool = False) -> str:
    shown, page = list(tables(results, all_attacked)), results.path.with_name("report.html")
    kept = " The earlier results.json is unchanged." if results.path.name == INCOMPLETE_NAME else ""
    parts = [*map(text_table, shown), textwrap.fill(legend_of(shown), 100), "\n".join(notices(results))]
    parts.append(f"Results are in {results.path}, and the report in {page}.{kept}")
    return "\n" + "\n\n".join(filter(None, parts))


def as_markdown(results: Results, all_attacked: bool = False) -> str:
    shown = list(tables(results, all_attacked))
    parts = [*map(markdown_table, shown), legend_of(shown), markdown_list(notices(results))]
    return "\n\n".join(filter(None, parts))


def as_latex(results: Results, all_attacked: bool = False) -> str:
    shown = list(tables(results, all_attacked))
    return "\n\n".join([latex_preface(legend_of(shown)), *map(latex_table, shown)])


def as_csv(results: Results, all_attacked: bool = False) -> str:
    """One line per row, with every figure unrounded, so `all_attacked` changes nothing."""
    lines = []
    for row in results.typed_rows:
        line: dict[str, Any] = {
            "id": row.id,
            "experiment": row.experiment,
            **row.labels,
            "status": row.status,
        }
        line |= {name: getattr(row, name) for name in COUNTS}
        for name in row.figure_names:
            value, interval, _ = row.figures.get(name, (None, None, None))
            line |= zip(
                (name, f"{name}_low", f"{name}_high"), (value, *(interval or (None, None))), strict=True
            )
        line |= {f"published_{name}": value for name, value in (row.published or {}).items()}
        lines.append(line)
    return csv_table(lines)
