"""The results as text, Markdown, LaTeX and CSV. Names from users' files stay text in each."""

import csv
import io
import re
import textwrap
from collections.abc import Callable
from typing import Any

from tabulate import tabulate

from pcrobust.reports.tables import LEGEND, Table, tables
from pcrobust.results.results import INCOMPLETE_NAME, Results
from pcrobust.results.row import COUNTS

_LATEX_WORDS = {
    "\\": "backslash",
    "^": "asciicircum",
    "~": "asciitilde",
    "<": "less",
    ">": "greater",
    "|": "bar",
}


def as_text(results: Results, all_attacked: bool = False) -> str:
    parts = [*map(_text_table, tables(results, all_attacked)), textwrap.fill(LEGEND, 100)]
    parts += ["\n".join(lines) for lines in (verdicts(results), problems(results)) if lines]
    page = results.path.with_name("report.html")
    kept = " The earlier results.json is unchanged." if results.path.name == INCOMPLETE_NAME else ""
    return "\n" + "\n\n".join([*parts, f"Results are in {results.path}, and the report in {page}.{kept}"])


def as_markdown(results: Results, all_attacked: bool = False) -> str:
    parts = [markdown_table(table) for table in tables(results, all_attacked)]
    notes = "\n".join(f"- {markdown_text(line)}" for line in verdicts(results) + problems(results))
    return "\n\n".join(filter(None, [*parts, LEGEND, notes]))


def markdown_table(table: Table) -> str:
    headers, *body = _grid(table, markdown_text, "<br>")
    lines = [f"| {' | '.join(line)} |" for line in (headers, ["---"] * len(headers), *body)]
    return "\n\n".join([f"## {markdown_text(table.title)}", markdown_text(table.caption), "\n".join(lines)])


def as_latex(results: Results, all_attacked: bool = False) -> str:
    parts = [f"% Needs \\usepackage{{booktabs}}. {LEGEND}"]
    for table in tables(results, all_attacked):
        headers, *body = _grid(table, _latex, r"\\", lambda text: rf"\shortstack{{{text}}}")
        # Not tabulate's latex_booktabs: it would escape the commands that stack a cell's lines.
        lines = [
            r"\begin{table}",
            rf"\caption{{{_latex(table.title)}. {_latex(table.caption)}}}",
            rf"\begin{{tabular}}{{{'l' * len(table.label_headers)}{'r' * len(table.figure_headers)}}}",
            r"\toprule",
            " & ".join(headers) + r" \\ \midrule",
            *(" & ".join(line) + r" \\" for line in body),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
        parts.append("\n".join(lines))
    return "\n\n".join(parts)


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
            value, interval = row.figures.get(name, (None, None))
            line |= zip(
                (name, f"{name}_low", f"{name}_high"), (value, *(interval or (None, None))), strict=True
            )
        line |= {f"published_{name}": value for name, value in (row.published or {}).items()}
        lines.append({name: _not_a_formula(value) for name, value in line.items()})
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(n for line in lines for n in line)), lineterminator="\n")
    writer.writeheader()
    writer.writerows(lines)
    return text.getvalue().removesuffix("\n")


def _text_table(table: Table) -> str:
    headers = ["\n".join(table.label_headers), *(textwrap.fill(h, 10) for h in table.figure_headers)]
    body = [["\n".join(lines) for lines in (labels, *figures)] for labels, figures in table.body]
    caption = textwrap.fill(f"{table.title}: {table.caption}", 110)
    return f"{caption}\n{tabulate(body, headers, disable_numparse=True)}"


def _grid(
    table: Table, escape: Callable[[str], str], newline: str, stack: Callable[[str], str] = str
) -> list[list[str]]:
    """The headers, then the rows."""
    return [list(map(escape, table.label_headers + table.figure_headers))] + [
        [*map(escape, labels), *(stack(newline.join(map(escape, lines))) for lines in figures)]
        for labels, figures in table.body
    ]


def markdown_text(text: str) -> str:
    # Brackets alone make no link, and every interval has a pair.
    return re.sub(r"[\\`*_<>|&~$#@]|(?<=\])[(\[:]|:(?=//)|(?<=www)\.", r"\\\g<0>", " ".join(text.split()))


def _latex(text: str) -> str:
    def escaped(match: re.Match[str]) -> str:
        mark = match[0]
        if mark in _LATEX_WORDS:
            return rf"\text{_LATEX_WORDS[mark]}{{}}"
        return f"{{{mark}}}" if mark in "[*" else f"\\{mark}"  # after \\, these two would be its arguments

    return re.sub(r"[\\^~<>|\[*&%$#_{}]", escaped, " ".join(text.split()))


def _not_a_formula(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = " ".join(value.split())
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def problems(results: Results) -> list[str]:
    failed = [f"Failed: {row.short_id}: {row.reason}" for row in results.typed_rows if row.status == "failed"]
    skipped = (f"Not run: {row.reason}" for row in results.typed_rows if row.status == "skipped")
    noted: dict[str, list[str]] = {}
    for row in results.typed_rows + results.worst_case_rows:
        for note in row.notes:
            noted.setdefault(note, []).append(row.short_id)
    notes = [
        f"Note on {ids[0]}{f' and {len(ids) - 1} more' * (len(ids) > 1)}: {note}"
        for note, ids in noted.items()
    ]
    left_out = [f"Not part of the latest run: {', '.join(results.carried)}"] * bool(results.carried)
    return [*failed, *dict.fromkeys(skipped), *left_out, *notes]


def verdicts(results: Results) -> list[str]:
    return [
        f"{'Met' if check.passed else 'NOT MET'}: {check.requirement} "
        f"for {check.experiment}/{check.subject}: {check.reason}"
        for check in sorted(
            results.latest.checks, key=lambda check: (check.passed, not check.measured_failure)
        )
    ]
