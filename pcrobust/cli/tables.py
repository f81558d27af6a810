"""The plan and the results as text."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tabulate import tabulate

from pcrobust.running.results import INCOMPLETE_NAME, Results

if TYPE_CHECKING:
    import torch

    from pcrobust.running.plan import Plan

_LEGEND = (
    "Brackets are 95% intervals. Success is over the attacked clouds: those classified correctly when clean. "
    "Robust accuracy is an upper bound: a stronger attack may lower it. The median counts unbroken clouds as "
    "infinite. Means are over {over}. Distances are squared, the larger of the two directions, for a cloud "
    "of radius 1."
)
_FIGURE_HEADERS = (
    *("attacked", "clean %", "success %", "robust %"),
    *("median\npoints", "mean\npoints", "mean\nChamfer", "mean\nHausdorff"),
)


def plan_table(plan: "Plan", missing: Sequence[int], device: "torch.device") -> str:
    rows = []
    for cell, count in zip(plan.cells, missing, strict=True):
        clouds = sum(map(len, cell.setting.shards)) if cell.setting else "-"
        rows.append((cell.id, cell.attack.threat.label, clouds, "skipped" if cell.skipped else count))
    reasons = dict.fromkeys(f"Skipped: {cell.skipped}" for cell in plan.cells if cell.skipped)
    table = _table(rows, ("cell", "threat", "clouds", "to attack"))
    return "\n".join([f"Plan, on {device}", table, *reasons])


def results_tables(results: Results, all_attacked: bool = False) -> str:
    experiments: dict[str, list[dict[str, Any]]] = {}
    for row in results.rows:
        experiments.setdefault(row["experiment"], []).append(row)
    parts = [
        _experiment_table(name, rows, "_all" if all_attacked else "") for name, rows in experiments.items()
    ]
    parts.append(
        textwrap.fill(_LEGEND.format(over="all attacked clouds" if all_attacked else "successes"), 100)
    )
    if problems := _problems(results.rows):
        parts.append("\n".join(problems))
    if results.requirements:
        parts.append("\n".join(map(_requirement_line, results.requirements)))
    kept = " The earlier results.json is unchanged." if results.path.name == INCOMPLETE_NAME else ""
    return "\n" + "\n\n".join([*parts, f"Results are in {results.path}.{kept}"])


def _experiment_table(name: str, rows: Sequence[dict[str, Any]], over: str) -> str:
    labels = rows[0]["labels"]
    varying = [part for part in labels if part == "attack" or len({row["labels"][part] for row in rows}) > 1]
    shared = "; ".join(f"{part} {label}" for part, label in labels.items() if part not in varying)
    body = [["\n".join(row["labels"][part] for part in varying), *_figures(row, over)] for row in rows]
    headers = ["\n".join(varying), *_FIGURE_HEADERS]
    return f"{name}: {shared}\n{_table(body, headers)}"


def _figures(row: dict[str, Any], over: str) -> list[str]:
    if row["status"] != "ok":
        return [row["status"], *"-------"]
    return [
        f"{row['attacked']}/{row['clouds']}",
        *(_rate(row, name) for name in ("clean_accuracy", "success_rate", "robust_accuracy")),
        "inf" if row["attacked"] and row["median_points"] is None else _number(row["median_points"], "g"),
        _number(row[f"mean_points{over}"], ".1f"),
        _number(row[f"mean_chamfer_sq{over}"], ".2e"),
        _number(row[f"mean_hausdorff_sq{over}"], ".2e"),
    ]


def _rate(row: dict[str, Any], name: str) -> str:
    if row[name] is None:
        return "-"
    low, high = row[f"{name}_interval"]
    return f"{100 * row[name]:.1f}\n[{100 * low:.0f}, {100 * high:.0f}]"


def _number(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _problems(rows: Sequence[dict[str, Any]]) -> list[str]:
    failed = [f"Failed: {row['id']}: {row['reason']}" for row in rows if row["status"] == "failed"]
    return [
        *failed,
        *dict.fromkeys(f"Skipped: {row['reason']}" for row in rows if row["status"] == "skipped"),
    ]


def _requirement_line(check: dict[str, Any]) -> str:
    verdict = "Met" if check["passed"] else "NOT MET"
    return (
        f"{verdict}: {check['requirement']} for {check['experiment']}/{check['subject']}: {check['reason']}"
    )


def _table(rows: Sequence[Sequence[Any]], headers: Sequence[str]) -> str:
    return tabulate(rows, headers, disable_numparse=True)
