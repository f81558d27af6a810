"""`show: matrix`: one figure, for attacks by models or by defenses, or for sources by targets."""

from collections.abc import Sequence
from typing import NamedTuple

from pcrobust.reports.columns import RATES, Figures, absence
from pcrobust.reports.numbers import named
from pcrobust.reports.terms import PARTS, Term
from pcrobust.results.row import Row
from pcrobust.results.seeds import Repeats

_NAMES = {"robust_accuracy": "Robust accuracy %", "success_rate": "Success %"}


class Matrix(NamedTuple):
    lines: list[tuple[dict[str, str], Figures]]  # without the label that became the column
    clean: list[tuple[dict[str, str], Figures]]  # the lines for no attack
    meaning: str
    figure: str


def matrix(cells: Sequence[Repeats]) -> Matrix:
    transfers = any(rows[0].transfer for rows in cells)
    figure = cells[0][0].figure or ("success_rate" if transfers else "robust_accuracy")
    by_id = {row.id: row for rows in cells for row in rows}
    placed = [
        (_labels(rows[0], by_id, transfers), rows)
        for rows in cells
        if _adds_something(rows[0], by_id, transfers)
    ]
    candidates = [
        "defense",
        "model",
        *reversed([key for key in cells[0][0].sweep if key != "seed"]),
        "dataset",
    ]
    varying = (part for part in candidates if len({labels[part] for labels, _ in placed}) > 1)
    across = "model" if transfers else next(varying, "model")

    lines, clean = [], []
    for labels, rows in placed:
        column = labels.pop(across)
        header = Term(column, f"{RATES[figure].meaning} Here the {across} is {column}. {PARTS[across]}")
        lines.append((labels, {header: [why] if (why := absence(rows)) else named(rows, figure)}))
        if figure == "robust_accuracy" and not transfers and not why:
            unattacked = dict.fromkeys(("threat", *rows[0].sweep), "-") | {"attack": "no attack"}
            kept = {part: unattacked.get(part, label) for part, label in labels.items()}
            clean.append((kept, {header: named(rows, "clean_accuracy")}))
    if transfers:
        meaning = f"{_NAMES[figure]} of clouds made for the source, on the model of each column"
    else:
        meaning = f"{_NAMES[figure]} for each {across}"
    return Matrix(lines, clean, meaning, figure)


def _adds_something(row: Row, by_id: dict[str, Row], transfers: bool) -> bool:
    """The worst case of one attack has no place, and no transfer has a worst case."""
    return not row.rows or (not transfers and len({by_id[name].labels["attack"] for name in row.rows}) > 1)


def _labels(row: Row, by_id: dict[str, Row], transfers: bool) -> dict[str, str]:
    labels = row.unseeded_labels
    if row.rows:  # it belongs with the adaptive rows, if there are any
        labels["defense"] = max(map(by_id.__getitem__, row.rows), key=lambda each: each.adaptive).labels[
            "defense"
        ]
    return {"source": row.source_label} | labels | {"model": row.model_label} if transfers else labels
