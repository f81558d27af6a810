"""A table as text, Markdown, LaTeX or CSV. Names from users' files stay text in each."""

import csv
import io
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tabulate import tabulate

from pcrobust.reports.table import Table

_LATEX_SIGNS = {
    "<=": r"$\leq$",
    "±": r"$\pm$",
    "²": r"$^2$",
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After \\, these two would be its arguments.
    "[": "{[}",
    "*": "{*}",
}
# Without graphicx, a wide table still compiles.
_FIT_TO_LINE = (
    r"\ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi\usebox0"
)


def text_table(table: Table) -> str:
    headers = ["\n".join(each.text for each in table.label_headers)]
    headers += [textwrap.fill(each.text, 10, break_long_words=False) for each in table.figure_headers]
    body = [["\n".join(lines) for lines in (labels, *figures)] for labels, figures in table.body]
    caption = textwrap.fill(f"{table.title}: {table.caption}", 110)
    return f"{caption}\n{tabulate(body, headers, disable_numparse=True)}"


def markdown_table(table: Table) -> str:
    headers = [markdown_text(each.text) for each in table.label_headers + table.figure_headers]
    body = _body(table, markdown_text, "<br>".join)
    lines = [f"| {' | '.join(line)} |" for line in (headers, ["---"] * len(headers), *body)]
    return "\n\n".join([f"## {markdown_text(table.title)}", markdown_text(table.caption), "\n".join(lines)])


def latex_table(table: Table) -> str:
    """Not by tabulate's latex_booktabs: it would escape the commands that stack a cell's lines."""

    def stacked(lines: Sequence[str]) -> str:
        return (
            r"\begin{tabular}[t]{@{}r@{}}" + r"\\".join(lines) + r"\end{tabular}" if lines[1:] else lines[0]
        )

    def figure(lines: Sequence[str]) -> str:
        return stacked([lines[0], *(rf"\scriptsize {line}" for line in lines[1:])])

    headers = [latex_text(each.text) for each in table.label_headers]
    for each in table.figure_headers:
        headers.append(stacked(list(map(latex_text, textwrap.wrap(each.text, 12, break_long_words=False)))))
    columns = "l" * len(table.label_headers) + "r" * len(table.figure_headers)
    return "\n".join(
        [
            r"\begin{table}",
            rf"\caption{{{latex_text(table.title)}. {latex_text(table.caption)}}}",
            r"\smallskip\centering\small",
            rf"\sbox0{{\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            " & ".join(headers) + r" \\ \midrule",
            *(" & ".join(line) + r" \\" for line in _body(table, latex_text, figure)),
            r"\bottomrule",
            r"\end{tabular}}",
            _FIT_TO_LINE,
            r"\end{table}",
        ]
    )


def latex_preface(legend: str) -> str:
    optional = r"% With \usepackage{graphicx}, wide tables shrink to fit."
    return f"% Needs \\usepackage{{booktabs}}. {legend}\n{optional}"


def csv_table(lines: Sequence[Mapping[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(n for line in lines for n in line)), lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _not_a_formula(value) for name, value in line.items()} for line in lines)
    return text.getvalue().removesuffix("\n")


def _body(table: Table, escape: Callable[[str], str], stack: Callable[[list[str]], str]) -> list[list[str]]:
    return [
        [*map(escape, labels), *(stack(list(map(escape, lines))) for lines in figures)]
        for labels, figures in table.body
    ]


def markdown_list(lines: Sequence[str]) -> str:
    return "\n".join(f"- {markdown_text(line)}" for line in lines)


def markdown_text(text: str) -> str:
    # Brackets alone make no link, and every interval has a pair.
    return re.sub(r"[\\`*_<>|&~$#@]|(?<=\])[(\[:]|:(?=//)|(?<=www)\.", r"\\\g<0>", " ".join(text.split()))


def latex_text(text: str) -> str:
    signs = r"<=|[\\^~<>|\[*&%$#_{}±²]"
    return re.sub(signs, lambda match: _LATEX_SIGNS.get(match[0], f"\\{match[0]}"), " ".join(text.split()))


def _not_a_formula(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = " ".join(value.split())
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
