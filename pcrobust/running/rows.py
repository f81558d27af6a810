"""From a cell's outcome to its row."""

from collections import Counter
from typing import Any

from pcrobust.judging.referee import Records, right_when_clean
from pcrobust.judging.room import lack_of_room
from pcrobust.planning.cells import Cell
from pcrobust.results.figures import figure, with_figures
from pcrobust.results.notes import NO_GRADIENTS, NOT_CONVERGED, notes_on
from pcrobust.results.row import Row
from pcrobust.running.runner import Outcome


def finished_row(cell: Cell, outcome: Outcome) -> Row:
    assert cell.target
    model, judge, notes = cell.target.model, cell.target.judge, outcome.cloud_files.values()
    row = with_figures(cell.unfinished_row(), outcome.records, **_further_figures(cell, outcome))
    if not cell.attacks:  # any other figure would read as robustness
        clean = {name: row.figures[name] for name in ("clean_accuracy", "class_mean_accuracy")}
        scorer, records = cell.heading.scorer, outcome.records
        scores = scorer.scores(list(records["id"]), right_when_clean(records)) if scorer else []
        row = cell.unfinished_row().model_copy(
            update={
                "status": "ok",
                "clouds": row.clouds,
                "figures": clean | {f"score_{each.name}": figure(each.values) for each in scores},
                "scores": {each.name: each.meaning for each in scores},
            }
        )
    findings = cell.target.findings + Counter(
        random=judge.traits.random,
        probabilities=model.traits.probabilities,
        depends_on_batch=model.traits.depends_on_batch or judge.traits.depends_on_batch,
    )
    for note in notes:
        findings.update(note["findings"])
    if cell.given is not None:
        attacked = {
            column: outcome.records[column][outcome.records["attacked"]] for column in ("id", "within_threat")
        }
        findings.update(
            not_given=len(set(attacked["id"]) - cell.given.keys()),
            given_beyond_threat=int((~attacked["within_threat"]).sum()),
        )
    lack = cell.attacks and lack_of_room(cell.attack.threat, cell.target.clouds)
    doubts = [f"the threat allows almost no change: {lack}"] if lack else []
    # Only an attack on this very model says how near its end the search has come.
    evidence = _convergence(row, findings) if findings["searched"] and cell.source is judge else {}
    if not evidence.get("converged", True):
        doubts.insert(
            0,
            NOT_CONVERGED.format(successes=row.successes, late=findings["late"], gaining=findings["gaining"]),
        )
    runtimes = [note["runtime"] for note in notes if "runtime" in note]
    names = cell.target.shards[0].class_names or model.classifier.class_names
    return row.model_copy(
        update={
            "notes": [f"{doubt[0].upper()}{doubt[1:]}." for doubt in doubts] + notes_on(findings, row),
            **evidence,
            "doubts": doubts + [NO_GRADIENTS] * bool(findings["gradients_none"]),
            "no_gradients": bool(findings["gradients_none"]),
            "class_names": names and list(names),
            "random_model": judge.traits.random,
            "attack_seconds": sum(note["seconds"] for note in notes),
            "runtimes": list({tuple(each.items()): each for each in runtimes}.values()),
            "record_files": outcome.record_files,
            "clean_files": outcome.clean_files,
            "cloud_files": list(outcome.cloud_files),
        }
    )


def _further_figures(cell: Cell, outcome: Outcome) -> Records:
    """Those that the records alone do not give."""
    assert cell.target
    records, figures = outcome.records, {}
    if outcome.undefended:
        figures["defense_success"] = (records["prediction"] == records["label"])[
            outcome.undefended["success"]
        ]
    if (aim := cell.target.aims(cell.attack.plugin, cell.seed)) is not None:
        hits = records["success"] & (records["prediction"] == aim)
        figures["target_rate"] = hits[records["attacked"] & (records["label"] != aim)]
    changed = records["attacked"] & (records["points"] > 0)
    return figures | {name: shares[changed] for name, shares in (outcome.overlap or {}).items()}


def _convergence(row: Row, findings: Counter[str]) -> dict[str, Any]:
    """It has converged if more effort promises at most a tenth more successes, or 2% of the clouds."""
    tolerated = max(0.1 * (row.successes or 0), 0.02 * (row.attacked or 0))
    late, gaining = findings["late"], findings["gaining"]
    return {"converged": max(late, gaining) <= tolerated, "late_successes": late, "still_gaining": gaining}
