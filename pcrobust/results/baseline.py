"""Finding the part of an earlier run that a new one can be compared with."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pcrobust.data.samples import Samples, class_key
from pcrobust.errors import InputError
from pcrobust.judging.intervals import paired_interval
from pcrobust.judging.referee import Records, stays_right
from pcrobust.results.groups import Group
from pcrobust.results.results import Results
from pcrobust.results.row import Row
from pcrobust.results.store import entry_name
from pcrobust.suites.requirements import Baseline


def comparable_records(
    baseline: Results, rule: Baseline, group: Group, rows: Sequence[Row], shards: Sequence[Samples]
) -> Records:
    match = _matching_group(baseline, group)
    before, now = _attacks(baseline.groups[match], rows), _attacks(rows, baseline.groups[match])
    if before != now:
        raise InputError(f"it ran {'; '.join(before)}, not {'; '.join(now)}. Make the baseline again")
    records = baseline.worst_records(match)
    if records is None:
        raise InputError("one of its cells did not run")
    _check_same_clouds(baseline, baseline.groups[match][0], Samples.joined(shards))
    robust = stays_right(records)
    if paired_interval(0, int(robust.sum()), len(robust))[0] >= -rule.max_drop:
        raise InputError(
            f"its robust accuracy is only {robust.mean():.3g}, so no model could fall "
            f"{rule.max_drop:g} below it; choose a smaller threat or max_drop"
        )
    return records


def _matching_group(baseline: Results, group: Group) -> Group:
    matches = [other for other in baseline.groups if other.experiment == group.experiment]
    if not matches:
        raise InputError(f"it has no experiment {group.experiment}; make it again with this suite")
    threats = sorted({other.threat.label for other in matches})
    matches = [other for other in matches if other.threat == group.threat]
    if not matches:
        raise InputError(f"its threat is {' or '.join(threats)}, not {group.threat.label}")
    # New weights or another path change a label, so one that has no rival need not match.
    for part in "dataset", "defense", "model", "seed":
        labels = {getattr(other, part) for other in matches}
        matches = [
            other for other in matches if len(labels) == 1 or getattr(other, part) == getattr(group, part)
        ]
        if not matches:
            raise InputError(
                f"it has no {part} {getattr(group, part)}, only {', '.join(sorted(map(str, labels)))}"
            )
    return matches[0]


def _attacks(rows: Sequence[Row], others: Sequence[Row]) -> list[str]:
    return sorted(
        {f"{row.attack} version {row.attack_version} with {telling_params(row, others)}" for row in rows}
    )


def telling_params(row: Row, others: Sequence[Row]) -> dict[str, Any]:
    """Its attack's. One that is newer than the other run makes no difference while it is off."""
    rivals = [other.params for other in others if other.attack == row.attack]
    return {
        name: value for name, value in row.params.items() if value or all(name in each for each in rivals)
    }


def _check_same_clouds(baseline: Results, row: Row, samples: Samples) -> None:
    """A file of clean clouds is named by a hash of them, so it need not be at hand."""
    shards, places = baseline.shard_records(row.id), {name: n for n, name in enumerate(samples.ids)}
    ids = [name for shard in shards for name in shard["id"]]
    if sorted(ids) != sorted(places):
        raise InputError(
            f"it has {len(places.keys() & ids)} of these {len(places)} clouds among its {len(ids)}; "
            "use the same data, limit and seed"
        )
    for shard, file in zip(shards, row.clean_files, strict=True):
        now = samples.select(places[name] for name in shard["id"])
        if entry_name("clean", replace(now, labels=shard["label"]).digest) != file:
            raise InputError(
                "its clouds have the same ids as these, but other points; "
                "use the same data and dataset settings, or make the baseline again"
            )
        # Two models may number the same classes in different orders.
        by_name = row.class_names and now.class_names
        then = classes_of(shard["label"], row.class_names if by_name else None)
        if then != classes_of(now.labels, now.class_names if by_name else None):
            raise InputError("its clouds have other labels than these; make the baseline again")


def classes_of(labels: np.ndarray, names: Sequence[str] | None) -> list[object]:
    """In a form that is the same for two models, if both have names."""
    return [class_key(names[label]) if names else label for label in labels.tolist()]
