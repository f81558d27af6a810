"""The rows and requirement checks of results.json."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from pcrobust.judging.referee import worst_case
from pcrobust.judging.requirements import check_requirement
from pcrobust.judging.summary import NO_FIGURES, summarise
from pcrobust.running.cells import Cell
from pcrobust.running.plan import Plan
from pcrobust.running.runner import Outcome

Row = dict[str, Any]


def finished_row(cell: Cell, outcome: Outcome) -> Row:
    assert cell.setting
    notes = outcome.cloud_files.values()
    runtimes = {tuple(note["runtime"].items()): note["runtime"] for note in notes}
    return _heading(cell) | {
        "status": "ok",
        "reason": None,
        **summarise(outcome.records, outcome.undefended),
        "random_model": cell.setting.judge.random,
        "attack_seconds": sum(note["seconds"] for note in notes),
        "runtimes": list(runtimes.values()),
        "record_files": outcome.record_files,
        "cloud_files": list(outcome.cloud_files),
    }


def unfinished_row(cell: Cell, status: str, reason: str) -> Row:
    return _heading(cell) | {"status": status, "reason": reason, **NO_FIGURES}


def _heading(cell: Cell) -> Row:
    head, attack, threat = cell.heading, cell.attack.plugin, cell.attack.threat
    return {
        "id": cell.id,
        "experiment": head.experiment,
        "dataset": head.dataset,
        "model": head.model,
        "source_model": head.model,
        "attack": attack.name,
        "defense": head.defense.plugin.name,
        "labels": cell.labels,
        "params": attack.params,
        "attack_version": attack.version,
        "dataset_params": head.dataset_params,
        "model_params": head.model_params,
        "defense_params": head.defense.plugin.params,
        "threat": threat.model_dump() | {"label": threat.label},
        "adaptive": cell.adaptive,
        "seed": cell.seed,
    }


def check_requirements(plan: Plan, outcomes: Mapping[str, Outcome]) -> Iterator[Row]:
    """Each requirement, on the worst case per cloud over the attacks that share a threat."""
    groups: dict[tuple[str, str], list[Cell]] = defaultdict(list)
    for cell in plan.cells:
        head = cell.heading
        subject = "/".join(
            [head.dataset_label, head.model_label, head.defense.label, cell.attack.threat.label]
        )
        groups[head.experiment, subject].append(cell)
    for (experiment, subject), cells in groups.items():
        complete = all(cell.id in outcomes for cell in cells)
        records = worst_case([outcomes[cell.id].records for cell in cells]) if complete else None
        for figure, bounds in plan.requirements[experiment].stated():
            passed, reason = check_requirement(figure, bounds, records)
            yield {
                "experiment": experiment,
                "subject": subject,
                "requirement": f"{figure} {bounds.label}",
                "passed": passed,
                "reason": reason,
            }
