"""The rows that attack one model under one threat, and their worst case."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from pcrobust.judging.referee import Records, stays_right, worst_case
from pcrobust.results.figures import mean_figure, robust_curve, summarise
from pcrobust.results.notes import notes_on
from pcrobust.threat import Threat

Row = dict[str, Any]
_SHARED = ("experiment", "title", "show", "dataset", "model", "defense", "threat", "status", "class_names")


class Group(NamedTuple):
    experiment: str
    dataset: str
    model: str
    defense: str
    threat: str

    @classmethod
    def of(cls, row: Row) -> Self:
        labels = row["labels"]
        # A defense's label ends in ", adaptive" or ", oblivious".
        defense = labels["defense"] if row["defense"] == "none" else labels["defense"].rpartition(", ")[0]
        return cls(row["experiment"], labels["dataset"], labels["model"], defense, labels["threat"])

    @property
    def subject(self) -> str:
        return "/".join(self[1:])


def threat_of(row: Row) -> Threat:
    return Threat(**{name: value for name, value in row["threat"].items() if name != "label"})


def grouped(rows: Iterable[Row]) -> dict[Group, list[Row]]:
    """Without transfers: an attack made for another model says nothing of robustness."""
    groups: dict[Group, list[Row]] = {}
    for row in rows:
        if not row["transfer"]:
            groups.setdefault(Group.of(row), []).append(row)
    return groups


def worst_case_row(group: Group, rows: Sequence[Row], records: Sequence[Records]) -> Row:
    first, worst = rows[0], worst_case(records)
    defense = group.defense if any(row["adaptive"] for row in rows) else first["labels"]["defense"]
    threat = threat_of(first)
    figures, findings = summarise(worst, threat), {}
    if threat.mode == "corrupt":
        errors = np.mean([~stays_right(part) for part in records], 0)  # per cloud
        figures |= mean_figure("mean_corruption_error", errors)
    if by_gradients := [
        part for row, part in zip(rows, records, strict=True) if not row.get("gradient_free")
    ]:
        findings["gradient_free_wins"] = int((worst["success"] & ~worst_case(by_gradients)["success"]).sum())
    return {
        "id": f"{group.experiment}/{group.subject}/worst case",
        **{key: first[key] for key in _SHARED},
        "labels": first["labels"] | {"attack": "worst case", "defense": defense},
        "rows": [row["id"] for row in rows],
        "published": None,
        **figures,
        "robust_curve": robust_curve(worst, threat),
        "notes": notes_on(findings, figures),
    }
