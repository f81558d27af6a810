import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pcrobust import InputError
from pcrobust.judging.intervals import median_interval, wilson_interval

THREAT = {"points": 1, "radius": 0.5}


@given(st.integers(0, 50), st.integers(0, 50))
def test_wilson_interval_equals_scipy(hits, misses):
    total = max(1, hits + misses)
    expected = stats.binomtest(hits, total).proportion_ci(method="wilson")
    assert wilson_interval(hits, total) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(
    ("count", "ranks"), [(5, (0, math.inf)), (6, (1, 6)), (20, (6, 15)), (100, (40, 61))]
)
def test_median_interval_has_the_tabulated_ranks(count, ranks):
    assert median_interval(np.arange(count, 0, -1)) == ranks


def test_each_rate_has_its_own_denominator(run_toys):
    experiment = {"datasets": [{"name": "rings", "wrong": 2}], "attacks": [{"name": "lift", "every": 2}]}
    (row,) = run_toys(experiment).rows
    assert (row["clouds"], row["attacked"], row["successes"]) == (10, 8, 4)
    assert (row["clean_accuracy"], row["success_rate"], row["robust_accuracy"]) == (0.8, 0.5, 0.4)
    assert (row["mean_points"], row["mean_points_all"], row["median_points"]) == (1, 0.5, None)
    assert row["mean_displacement"] == pytest.approx(0.3)


def test_an_attack_that_changes_nothing_has_no_success(run_toys):
    (row,) = run_toys({"attacks": [{"name": "misbehave", "how": "idle"}]}).rows
    assert (row["success_rate"], row["mean_points"], row["mean_hausdorff_sq_all"]) == (0, None, 0)


def test_tiny_noise_counts_as_change(run_toys):
    (row,) = run_toys({"attacks": [{"name": "misbehave", "how": "noise"}]}).rows
    assert row["mean_points_all"] == 32


def test_a_gate_fails_when_nothing_was_attacked(run_toys):
    results = run_toys(
        {"datasets": [{"name": "rings", "wrong": 10}], "require": {"clean_accuracy": {"max": 0.9}}}
    )
    assert (results.rows[0]["success_rate"], results.exit_status) == (None, 1)
    assert "no cloud was attacked" in results.requirements[0]["reason"]


@pytest.mark.parametrize(("clouds", "status"), [(10, 1), (100, 0)])
def test_a_minimum_is_tested_against_the_lower_end(run_toys, clouds, status):
    results = run_toys(
        {
            "datasets": [{"name": "rings", "count": clouds}],
            "attacks": [{"name": "lift", "every": 2}],
            "threat": THREAT,
            "require": {"robust_accuracy": {"min": 0.4}},
        }
    )
    assert (results.rows[0]["robust_accuracy"], results.exit_status) == (0.5, status)
    assert ("more clouds" in results.requirements[0]["reason"]) == bool(status)


def test_a_gate_reads_the_worst_case_per_cloud(run_toys):
    results = run_toys(
        {
            "datasets": [{"name": "rings", "count": 120}],
            "attacks": [{"name": "lift", "every": 2}, {"name": "lift", "every": 3}],
            "threat": THREAT,
            "require": {"robust_accuracy": {"min": 0.35}, "median_points": {"max": 1}},
        }
    )
    assert all(row["robust_accuracy_interval"][0] > 0.35 for row in results.rows)
    assert [check["passed"] for check in results.requirements] == [False, True]
    assert "measured 0.333" in results.requirements[0]["reason"]


@pytest.mark.parametrize(
    ("experiment", "message"),
    [
        ({}, "without a limit"),
        ({"threat": THREAT, "defenses": ["trim"], "adaptive": False}, "ignores the defense"),
    ],
)
def test_requirements_that_would_mislead_are_refused(run_toys, experiment, message):
    with pytest.raises(InputError, match=message):
        run_toys(experiment | {"require": {"robust_accuracy": {"min": 0.1}}})
