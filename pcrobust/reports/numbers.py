"""Figures as tables print them."""

import math
from collections.abc import Callable, Sequence

from pcrobust.results.row import Figure, Row
from pcrobust.results.seeds import Repeats, mean_figure, over_seeds

# One place in a table: a figure, then its interval and the published figure where there are any.
Lines = list[str]


def named(rows: Repeats, name: str, scale: float = 100, digits: int | None = None) -> Lines:
    """The rows' figure of this name, and the published one."""
    figure, published = mean_figure(rows, name), (rows[0].published or {}).get(name)
    lines = printed(figure, scale, digits)
    if published is not None:
        outside = figure and figure.interval and not figure.interval[0] <= published <= figure.interval[1]
        lines.append(f"pub. {scale * published:g}{'*' if outside else ''}")
    return lines


def derived(rows: Repeats, figure_of: Callable[[Row], Figure | None]) -> Figure | None:
    """A figure that rows do not store, over their seeds."""
    if not all(row.ok for row in rows):
        return None
    figures = [figure for row in rows if (figure := figure_of(row))]
    return over_seeds(figures) if figures else None


def printed(figure: Figure | None, scale: float = 100, digits: int | None = None) -> Lines:
    if figure is None:
        return ["-"]
    value = scale * figure.value
    places = digits or (2 if value < 10 else 1)
    spread = "" if figure.spread is None else f" ± {scale * figure.spread:.{places}f}"
    interval = [_interval(figure.interval, scale, digits)] if figure.interval else []
    return [f"{value:.{places}f}{spread}", *interval]


def median(rows: Repeats, value_of: Callable[[Row], float | None]) -> Lines:
    def figure_of(row: Row) -> Figure | None:
        value = value_of(row)
        return Figure(math.inf if value is None else value) if row.attacked else None

    if not (figure := derived(rows, figure_of)):
        return ["-"]
    return [" ± ".join(f"{round(part, 1):g}" for part in (figure.value, figure.spread) if part is not None)]


def _interval(ends: Sequence[float], scale: float, digits: int | None) -> str:
    low, high = (scale * end for end in ends)
    digits = digits or (2 if high < 1 else 1 if high < 10 else 0)
    return f"[{low:.{digits}f}, {high:.{digits}f}]"
