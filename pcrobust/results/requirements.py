"""Requirements, each tested against the cautious end of its figure's interval."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pcrobust.judging.intervals import median_interval, paired_interval
from pcrobust.judging.referee import Records, points_to_break, right_when_clean, stays_right
from pcrobust.results.figures import figure
from pcrobust.suites.requirements import Baseline, Bounds, Requirements

DID_NOT_RUN = "a cell did not run"


class Verdict(NamedTuple):
    passed: bool
    reason: str


class Check(NamedTuple):
    """One entry of `requirements` in results.json."""

    experiment: str
    subject: str
    requirement: str
    passed: bool
    reason: str

    @property
    def measured_failure(self) -> bool:
        return not self.passed and self.reason != DID_NOT_RUN


def check_requirements(
    require: Requirements, records: Records | None, doubts: Sequence[str], before: Records | None = None
) -> dict[str, Verdict]:
    """On each cloud's worst case, or None if a cell did not run. `before` is the same for the baseline.

    `doubts` are reasons why the attacks cannot show robustness.
    """
    verdicts = {
        f"{name} {bounds.label}": _obstacle(records, doubts if name != "clean_accuracy" else ())
        or _check_figure(name, bounds, records or {})
        for name, bounds in require.stated()
    }
    if baseline := require.baseline:
        name = f"robust_accuracy at most {baseline.max_drop:g} below the baseline"
        verdicts[name] = _obstacle(records, doubts) or _check_change(baseline, before or {}, records or {})
    return verdicts


def _obstacle(records: Records | None, doubts: Sequence[str]) -> Verdict | None:
    if records is None:
        return Verdict(False, DID_NOT_RUN)
    if not records["attacked"].any():
        return Verdict(False, "no cloud was attacked, because the model gets every clean cloud wrong")
    return Verdict(False, doubts[0]) if doubts else None


def _check_figure(name: str, bounds: Bounds, records: Records) -> Verdict:
    if name == "median_points":
        points = points_to_break(records)[records["attacked"]]
        return _verdict(bounds.contain, float(np.median(points)), *median_interval(points))
    value, interval, _ = figure((right_when_clean if name == "clean_accuracy" else stays_right)(records))
    assert interval
    return _verdict(bounds.contain, value, *interval)


def _check_change(baseline: Baseline, before: Records, records: Records) -> Verdict:
    was, now = (stays_right(part)[np.argsort(part["id"])] for part in (before, records))
    gained, lost = int((now & ~was).sum()), int((was & ~now).sum())
    interval = paired_interval(gained, lost, len(now))
    passed, reason = _verdict(lambda low, _: low >= -baseline.max_drop, (gained - lost) / len(now), *interval)
    return Verdict(passed, f"{lost} clouds lost and {gained} gained; the change {reason}")


def _verdict(holds: Callable[[float, float], bool], value: float, low: float, high: float) -> Verdict:
    hint = "; more clouds are needed to show it" if holds(value, value) and not holds(low, high) else ""
    return Verdict(holds(low, high), f"measured {value:.3g}, 95% interval {low:.3g} to {high:.3g}{hint}")
