"""The rows of results.json."""

from collections import Counter
from typing import Any

from pcrobust.planning.cells import Cell
from pcrobust.results.figures import EMPTY_ROW, robust_curve, summarise
from pcrobust.results.notes import notes_on
from pcrobust.running.runner import Outcome

Row = dict[str, Any]


def finished_row(cell: Cell, outcome: Outcome) -> Row:
    assert cell.setting
    notes = outcome.cloud_files.values()
    runtimes = {tuple(note["runtime"].items()): note["runtime"] for note in notes}
    model = cell.setting.model
    target = cell.attack.plugin.target_class(model.classifier.class_names, model.classes)
    threat = cell.attack.threat
    figures = summarise(
        outcome.records, threat, outcome.undefended, outcome.source_right, target, outcome.overlap
    )
    names = cell.setting.shards[0].class_names or model.classifier.class_names
    findings = Counter(random=int(cell.setting.judge.random), probabilities=int(model.probabilities))
    for note in notes:
        findings.update(note["findings"])
    return heading_row(cell) | {
        "status": "ok",
        "reason": None,
        **figures,
        "robust_curve": robust_curve(outcome.records, threat),
        "notes": notes_on(findings, figures),
        "no_gradients": bool(findings["gradients_none"]),
        "class_names": names and list(names),
        "random_model": cell.setting.judge.random,
        "attack_seconds": sum(note["seconds"] for note in notes),
        "runtimes": list(runtimes.values()),
        "record_files": outcome.record_files,
        "clean_files": outcome.clean_files,
        "cloud_files": list(outcome.cloud_files),
    }


def unfinished_row(cell: Cell, status: str, reason: str) -> Row:
    return heading_row(cell) | {"status": status, "reason": reason, **EMPTY_ROW}


def heading_row(cell: Cell) -> Row:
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
        "gradient_free": not attack.needs_gradients,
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
