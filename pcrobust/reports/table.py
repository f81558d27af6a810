"""A table, before it is given a format."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from pcrobust.reports.numbers import Lines
from pcrobust.reports.terms import Term, part_term

INTERVALS = "Brackets are 95% intervals."


@dataclass(frozen=True)
class Table:
    title: str
    caption: str
    label_headers: list[Term]
    figure_headers: list[Term]
    body: list[tuple[list[str], list[Lines]]]  # a line's labels, and its figures
    legend: Sequence[str] = ()  # what a reader needs where the headers cannot be asked for their meaning


def assembled(
    title: str,
    caption: str,
    parts: Sequence[str],
    lines: Sequence[tuple[Mapping[str, str], Mapping[Term, Lines]]],
    legend: Sequence[str] = (),
) -> Table:
    """`lines` has labels by part, and figures. Those that agree in all `parts` are merged."""
    merged: dict[tuple[str, ...], dict[Term, Lines]] = {}
    for labels, figures in lines:
        merged.setdefault(tuple(labels[part] for part in parts), {}).update(figures)
    headers = list(dict.fromkeys(header for _, figures in lines for header in figures))
    body = [(list(labels), [line.get(each, ["-"]) for each in headers]) for labels, line in merged.items()]
    return Table(title, caption, list(map(part_term, parts)), headers, body, legend)


def legend_of(tables: Iterable[Table]) -> str:
    return " ".join(dict.fromkeys([INTERVALS, *(line for table in tables for line in table.legend)]))
