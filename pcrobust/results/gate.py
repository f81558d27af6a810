"""A run's requirements, each checked on the worst case per cloud over the attacks that share a threat."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from pcrobust.data.samples import Samples
from pcrobust.errors import InputError
from pcrobust.judging.referee import Records
from pcrobust.results.baseline import comparable_records
from pcrobust.results.groups import Group, grouped
from pcrobust.results.requirements import Check, check_requirements
from pcrobust.results.results import Results, load_results
from pcrobust.results.row import Row
from pcrobust.suites.requirements import Requirements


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

    def check_baselines(self, planned: Sequence[tuple[Row, Sequence[Samples]]]) -> None:
        """Refuse one that cannot be compared with the planned rows and their shards, before any attack."""
        shards = {row.id: each for row, each in planned}
        for group, rows in grouped(row for row, _ in planned).items():
            if rule := self._requirements[group.experiment].baseline:
                baseline = self._baselines[group.experiment]
                try:
                    self._before[group] = comparable_records(baseline, rule, group, rows, shards[rows[0].id])
                except InputError as error:
                    raise InputError(f"the baseline {baseline.path} cannot be compared: {error}") from None

    def checks(self, results: Results) -> Iterator[Check]:
        for group, rows in results.groups.items():
            require = self._requirements[group.experiment]
            records = results.worst_records(group) if require.model_fields_set else None
            doubts = [doubt for row in rows for doubt in row.doubts]
            for name, verdict in check_requirements(
                require, records, doubts, self._before.get(group)
            ).items():
                yield Check(group.experiment, group.name, name, *verdict)
