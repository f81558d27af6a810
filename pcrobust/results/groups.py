"""The rows that attack one model under one threat, and their worst case."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pcrobust.judging.referee import Records, stays_right, worst_case
from pcrobust.results.figures import with_figures
from pcrobust.results.notes import notes_on
from pcrobust.results.row import Row
from pcrobust.threat import Threat


class Group(NamedTuple):
    experiment: str
    dataset: str
    model: str
    defense: str
    threat: Threat
    seed: int | None  # if it is swept

    @property
    def name(self) -> str:
        """Within its experiment."""
        seed = [] if self.seed is None else [f"seed={self.seed}"]
        return "/".join([self.dataset, self.model, self.defense, self.threat.label, *seed])


def grouped(rows: Iterable[Row]) -> dict[Group, list[Row]]:
    """Without transfers: an attack made for another model says nothing of robustness."""
    groups: dict[Group, list[Row]] = {}
    for row in rows:
        if not row.transfer:
            # Without a radius, the bound makes no difference.
            threat = row.threat if row.threat.radius else row.threat.model_copy(update={"bound": "hausdorff"})
            parts = row.labels["dataset"], row.labels["model"], row.defense_label
            group = Group(row.experiment, *parts, threat, row.sweep.get("seed"))
            groups.setdefault(group, []).append(row)
    return groups


def worst_case_row(group: Group, rows: Sequence[Row], records: Sequence[Records]) -> Row:
    first, worst, findings = rows[0], worst_case(records), {}
    errors = {"mean_corruption_error": np.mean([~stays_right(part) for part in records], 0)}
    row = with_figures(first, worst, **(errors if group.threat.mode == "corrupt" else {}))
    # Nothing is known of how stored clouds were made.
    live = [(each, part) for each, part in zip(rows, records, strict=True) if not each.replayed]
    if by_gradients := [part for each, part in live if not each.gradient_free]:
        found = worst_case([part for _, part in live])["success"]
        findings["gradient_free_wins"] = int((found & ~worst_case(by_gradients)["success"]).sum())
    defense = group.defense if any(each.adaptive for each in rows) else first.labels["defense"]
    return row.model_copy(
        update={
            "id": f"{group.experiment}/{group.name}/worst case",
            "short_id": f"the worst case of {first.short_id} and {len(rows) - 1} more",
            "attack": "worst case",
            "params": {},
            "replayed": all(each.replayed for each in rows),
            "labels": first.labels | {"attack": "worst case", "defense": defense},
            "rows": [each.id for each in rows],
            "published": None,
            "notes": notes_on(findings, row),
            "doubts": list(dict.fromkeys(doubt for each in rows for doubt in each.doubts)),
            "converged": None,
            "late_successes": None,
            "still_gaining": None,
            "no_gradients": any(each.no_gradients for each in rows),
            "attack_seconds": sum(each.attack_seconds or 0 for each in rows),
            **{files: [] for files in ("record_files", "cloud_files", "clean_files")},
        }
    )
