"""A run's requirements, each checked on the worst case per cloud over the attacks that share a threat."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from pcrobust.errors import InputError
from pcrobust.judging.referee import Records
from pcrobust.planning.plan import Plan
from pcrobust.results.groups import Group, Row, grouped, threat_of
from pcrobust.results.requirements import Requirements, check_baseline
from pcrobust.results.results import Results, load_results
from pcrobust.running.rows import heading_row


class Gate:
    def __init__(self, requirements: Mapping[str, Requirements], out: Path) -> None:
        """`requirements`: by experiment."""
        self._requirements = requirements
        self._baselines: dict[str, Results] = {}
        self._before: dict[Group, Records] = {}
        for experiment, require in requirements.items():
            if require.baseline:
                try:
                    self._baselines[experiment] = stored = load_results(require.baseline.path)
                except InputError as error:
                    raise InputError(f"the baseline of experiment {experiment}: {error}") from None
                if stored.path.parent.resolve() == out.resolve():
                    raise InputError(
                        f"this run would replace its own baseline in {out}; choose another --out"
                    )

    def check_plan(self, plan: Plan) -> None:
        """Refuse a baseline that cannot be compared, before any attack runs."""
        cells = [cell for cell in plan.cells if cell.setting and cell.heading.experiment in self._baselines]
        settings = {cell.id: cell.setting for cell in cells if cell.setting}
        for group, rows in grouped(map(heading_row, cells)).items():
            baseline = self._baselines[group.experiment]
            ids = [name for shard in settings[rows[0]["id"]].shards for name in shard.ids]
            try:
                self._before[group] = _comparable_records(baseline, group, rows, ids)
            except InputError as error:
                raise InputError(f"the baseline {baseline.path} cannot be compared: {error}") from None

    def checks(self, results: Results) -> Iterator[Row]:
        for group, rows in results.groups.items():
            require = self._requirements[group.experiment]
            records = results.worst_records(group) if require.model_fields_set else None
            no_gradients = any(row["no_gradients"] for row in rows)
            verdicts = require.verdicts(records, no_gradients)
            if baseline := require.baseline:
                name = f"robust_accuracy at most {baseline.max_drop:g} below the baseline"
                verdicts[name] = check_baseline(baseline, self._before.get(group, {}), records, no_gradients)
            for name, (passed, reason) in verdicts.items():
                yield {
                    "experiment": group.experiment,
                    "subject": group.subject,
                    "requirement": name,
                    "passed": passed,
                    "reason": reason,
                }


def _comparable_records(baseline: Results, group: Group, rows: Sequence[Row], ids: Sequence[str]) -> Records:
    matches = [other for other in baseline.groups if other.experiment == group.experiment]
    if not matches:
        raise InputError(f"it has no experiment {group.experiment}")
    threats = sorted({other.threat for other in matches})
    matches = [other for other in matches if threat_of(baseline.groups[other][0]) == threat_of(rows[0])]
    if not matches:
        raise InputError(f"its threat is {' or '.join(threats)}, not {group.threat}")
    # New weights or another path change a label, so one that has no rival need not match.
    for part in "dataset", "defense", "model":
        labels = {getattr(other, part) for other in matches}
        matches = [
            other for other in matches if len(labels) == 1 or getattr(other, part) == getattr(group, part)
        ]
        if not matches:
            raise InputError(f"it has no {part} {getattr(group, part)}, only {', '.join(sorted(labels))}")
    before, now = _attacks(baseline.groups[matches[0]]), _attacks(rows)
    if before != now:
        raise InputError(f"it ran {'; '.join(before)}, not {'; '.join(now)}. Make the baseline again")
    records = baseline.worst_records(matches[0])
    if records is None:
        raise InputError("one of its cells did not run")
    if sorted(records["id"]) != sorted(ids):
        shared = len(set(ids) & set(records["id"]))
        raise InputError(
            f"it has {shared} of these {len(ids)} clouds among its {len(records['id'])}; "
            "use the same data, limit and seed"
        )
    return records


def _attacks(rows: Sequence[Row]) -> list[str]:
    return sorted({f"{row['attack']} version {row['attack_version']} with {row['params']}" for row in rows})
