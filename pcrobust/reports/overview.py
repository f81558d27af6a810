"""The top of the page: the verdict in plain words, and the worst attack on each model."""

import math

from pcrobust.reports import columns
from pcrobust.reports.numbers import derived, named
from pcrobust.reports.table import Table
from pcrobust.reports.terms import Term, part_term
from pcrobust.results.results import Results
from pcrobust.results.row import Figure, Row
from pcrobust.results.seeds import Repeats, mean_figure, repeats
from pcrobust.suites.choices import NO_DEFENSE

_ATTACK = Term(
    "worst attack",
    "The one that left the lowest robust accuracy, under any threat of this run. "
    "Among equals, the one that changed the fewest points.",
)
_TOGETHER = Term(
    "worst case %", "Robust accuracy when a cloud counts as broken if any attack under this threat broke it."
)


def verdict(results: Results) -> str:
    """A failure comes first: nothing that was skipped may hide it."""
    if results.stopped:
        return f"Stopped: {results.stopped}"
    rows, checks = results.typed_rows, results.checks
    counts = {
        "Failed: the model did not meet {} of {checks}.": sum(check.measured_failure for check in checks),
        "An error ended {} of {cells}.": sum(row.status == "failed" for row in rows),
        "In {} of {cells} the attack has not converged, so the figures are too kind.": sum(
            row.converged is False for row in rows
        ),
        "In {} of {cells} the attack could not show robustness; see the notes.": sum(
            bool(row.doubts) and row.converged is not False for row in rows
        ),
        "{} of {cells} did not run.": sum(row.status == "skipped" for row in rows),
    }
    totals = {"checks": _counted(len(checks), "requirement"), "cells": _counted(len(rows), "cell")}
    sentences = [text.format(count, **totals) for text, count in counts.items() if count]
    if not results.exit_status and checks:
        sentences.insert(0, "Passed: every requirement is met.")
    elif not any(check.measured_failure for check in checks) and not all(row.ok for row in rows):
        sentences[0] = f"Incomplete: {sentences[0][0].lower()}{sentences[0][1:]}"
    unjudged = "" if checks else "No requirement was set, so there is no pass or fail."
    return " ".join(filter(None, [*sentences, _finding(results), unjudged]))


def overview(results: Results) -> Table | None:
    worst, body = _worst_attacks(results), []
    if not worst:
        return None
    together = {name: each for each in repeats(results.worst_case_rows) for name in each[0].rows or ()}
    figures: columns.Figures = {}
    for rows in worst:
        row, joint = rows[0], together.get(rows[0].id)
        figures = columns.rates(rows, "clean_accuracy", "class_mean_accuracy", "robust_accuracy")
        if any(each[0].id in together for each in worst):
            figures[_TOGETHER] = named(joint, "robust_accuracy") if joint else ["-"]
        figures |= columns.median_points(rows) | columns.attacked(rows)
        body.append(
            (
                [_subject(row), row.labels["dataset"], _attack(row), row.threat.described()],
                [*figures.values()],
            )
        )
    headers = [part_term("model"), part_term("dataset"), _ATTACK, part_term("threat")]
    caption = "Attacks under different threats are not comparable; the tables below have each one."
    return Table("The worst attack on each model", caption, headers, list(figures), body)


def _finding(results: Results) -> str:
    worst = _worst_attacks(results)
    if not worst:
        return "No attack was run." if any(row.ok for row in results.typed_rows) else ""
    clean, robust = (
        [_accuracy(rows, name) for rows in worst] for name in ("clean_accuracy", "robust_accuracy")
    )
    if len(worst) == 1:
        return (
            f"The worst attack takes the accuracy of {_subject(worst[0][0])} "
            f"from {clean[0]:.0%} to {robust[0]:.0%}."
        )
    return f"The worst attack on each model takes its accuracy from {_span(clean)} to {_span(robust)}."


def _worst_attacks(results: Results) -> list[Repeats]:
    """For each model, defense and sample of clouds. The weakest comes first."""

    def strength(rows: Repeats) -> tuple[float, float]:
        points = derived(rows, lambda row: Figure(row.median_points or math.inf))
        return _accuracy(rows, "robust_accuracy"), points.value if points else math.inf

    cells = [rows for rows in repeats(results.typed_rows) if mean_figure(rows, "robust_accuracy")]
    worst: dict[tuple[object, ...], Repeats] = {}
    for rows in sorted(cells, key=strength):
        row = rows[0]
        same = row.hashes.get("data"), row.hashes.get("weights")
        worst.setdefault((row.labels["dataset"], row.model_label, row.defense_label, *same), rows)
    return list(worst.values())


def _accuracy(rows: Repeats, name: str) -> float:
    figure = mean_figure(rows, name)
    assert figure
    return figure.value


def _subject(row: Row) -> str:
    return row.model_label + f" behind {row.defense_label}" * (row.defense != NO_DEFENSE)


def _attack(row: Row) -> str:
    how = [f"transfer from {row.source_model if row.source_label == row.model_label else row.source_label}"]
    how = how * row.transfer + ["adaptive" if row.adaptive else "oblivious"] * (row.defense != NO_DEFENSE)
    return ", ".join([row.labels["attack"], *how])


def _span(shares: list[float]) -> str:
    low, high = f"{100 * min(shares):.0f}", f"{100 * max(shares):.0f}"
    return f"{low}%" if low == high else f"{low}–{high}%"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
