"""Accuracy by class: one grid for all the rows that share their clouds."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pcrobust.judging.referee import Records, right_when_clean, stays_right
from pcrobust.reports.experiments import names
from pcrobust.results.results import Results
from pcrobust.results.row import Row
from pcrobust.results.seeds import Repeats, repeats

MOST_COLUMNS, MOST_CLASSES = 60, 300


class Grid(NamedTuple):
    dataset: str
    headers: list[str]
    lines: list[
        tuple[str, int, list[float]]
    ]  # a class, its clouds, and the share that is right in each column
    omitted: int  # columns and classes


def class_grids(results: Results, rows: Sequence[Row]) -> Iterator[Grid]:
    """The weakest class comes first."""
    datasets: dict[tuple[object, ...], list[Repeats]] = {}
    for each in repeats(rows):
        if all(row.attacked is not None for row in each):
            row = each[0]
            datasets.setdefault((row.labels["dataset"], row.clouds, row.hashes.get("data")), []).append(each)
    for (dataset, *_), cells in datasets.items():
        columns = list(_columns(cells))
        # Models may number the classes differently, but their clouds come in the same order.
        first = cells[0][0]
        labels, classes, sizes = np.unique(
            results.records_of(first)["label"], return_inverse=True, return_counts=True
        )
        shares = np.array(
            [
                np.bincount(classes, np.mean([right(results.records_of(row)) for row in each], 0)) / sizes
                for _, each, right in columns[:MOST_COLUMNS]
            ]
        )
        order = np.lexsort((-sizes, shares.mean(0)))[:MOST_CLASSES]
        lines = [(first.class_name(labels[n]), int(sizes[n]), shares[:, n].tolist()) for n in order]
        headers = [header for header, *_ in columns[:MOST_COLUMNS]]
        yield Grid(str(dataset), headers, lines, len(columns) - len(headers) + len(labels) - len(lines))


def _columns(cells: Sequence[Repeats]) -> Iterator[tuple[str, Repeats, Callable[[Records], np.ndarray]]]:
    """Each model when clean, then the worst cases, which a reader should go by, and then the attacks."""
    models = {(each[0].model_label, each[0].defense_label): each for each in cells}
    for parts in models:
        varying = [part for n, part in enumerate(parts) if len({other[n] for other in models}) > 1]
        yield ", ".join(["clean", *varying]), models[parts], right_when_clean
    for name, each in sorted(zip(names(cells), cells, strict=True), key=lambda pair: not pair[1][0].rows):
        yield name, each, stays_right
