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
    model = cell.setting.model
    target = cell.attack.plugin.target_class(model.classifier.class_names, model.classes)
    return _heading(cell) | {
        "status": "ok",
        "reason": None,
        **summarise(outcome.records, outcome.undefended, outcome.source_right, target, outcome.overlap),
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
        "dataset": head.dataset.name,
        "model": head.model.name,
        "source_model": (head.source or head.model).name,
        "attack": attack.name,
        "defense": head.defense.plugin.name,
        "labels": cell.labels,
        "params": attack.params,
        "attack_version": attack.version,
        "dataset_params": head.dataset.params,
        "model_params": head.model.params,
        "source_model_params": (head.source or head.model).params,
        "transfer": head.source is not None,
        "defense_params": head.defense.plugin.params,
        "threat": threat.model_dump() | {"label": threat.label},
        "adaptive": cell.adaptive,
        "seed": cell.seed,
        "title": head.presentation.title,
        "show": head.presentation.show,
        "published": None if cell.adaptive else head.presentation.published.get(cell.label_parts),
    }


def check_requirements(plan: Plan, outcomes: Mapping[str, Outcome]) -> Iterator[Row]:
    """Each requirement, on the worst case per cloud over the attacks that share a threat."""
    groups: dict[tuple[str, str], list[Cell]] = defaultdict(list)
    for cell in plan.cells:
        head = cell.heading
        if head.source:  # an attack made for another model cannot show robustness
            continue
        subject = "/".join(
            [head.dataset.label, head.model.label, head.defense.label, cell.attack.threat.label]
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
