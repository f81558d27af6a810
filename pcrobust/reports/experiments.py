"""The rows that each experiment shows, and the labels that tell them apart."""

from collections.abc import Collection, Sequence

from pcrobust.results.results import Results
from pcrobust.results.row import Row
from pcrobust.results.seeds import Repeats


def with_worst_cases(results: Results) -> dict[str, list[Row]]:
    """Each experiment's rows, then its worst cases if they suit its table."""
    experiments: dict[str, list[Row]] = {}
    for row in results.typed_rows:
        experiments.setdefault(row.experiment, []).append(row)
    for row in results.worst_case_rows:
        rows = experiments[row.experiment]
        if rows[0].show in ("attacks", "matrix", "robust_curve") and not any(each.published for each in rows):
            rows.append(row)
    return experiments


def varying_parts(labels: Sequence[dict[str, str]]) -> list[str]:
    """The parts that tell these apart, and the attack in any case."""
    return [part for part in labels[0] if part == "attack" or len({each[part] for each in labels}) > 1]


def names(cells: Sequence[Repeats], without: Collection[str] = ()) -> list[str]:
    labels = [rows[0].unseeded_labels for rows in cells]
    parts = [part for part in varying_parts(labels) if part not in without]
    swept = cells[0][0].sweep
    return [", ".join(f"{part} " * (part in swept) + each[part] for part in parts) for each in labels]
