import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import pcrobust
from pcrobust import InputError
from pcrobust.judging.intervals import class_mean_interval, mean_interval, median_interval, wilson_interval
from pcrobust.results.row import Row
from tests import toys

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


def test_the_class_mean_weighs_each_class_alike():
    # Class 0 has 8 clouds, all right. Class 1 has 2, of which one is.
    clouds = [*toys.rings(9), *toys.rings(1, top=0.9)]
    row = pcrobust.evaluate(
        toys.Ceiling(), clouds, [0] * 8 + [1] * 2, toys.Gamble(), threat={"radius": 0.1}
    ).summary
    assert (row["clean_accuracy"], row["class_mean_accuracy"]) == (0.9, 0.75)
    assert row["class_mean_accuracy_interval"] == pytest.approx(wilson_interval(0.75 * 6.4, 6.4))


def test_the_interval_of_the_class_mean_covers_the_truth():
    random, sizes = np.random.default_rng(0), np.repeat([100, 50, 20], [18, 2, 20])
    rates = np.where(sizes > 20, 0.93, 0.75)  # small classes are the hard ones
    means = (random.binomial(sizes, rates, (2000, 40)) / sizes).mean(1)
    ends = np.array([class_mean_interval(mean, sizes) for mean in means])
    assert ((ends[:, 0] <= rates.mean()) & (rates.mean() <= ends[:, 1])).mean() > 0.92


def test_an_interval_stays_in_its_figures_range(run_toys):
    experiment = {"attacks": ["gamble"], "threat": {"radius": 0.4, "bound": "displacement"}}
    for row in run_toys(experiment | {"sweep": {"seed": list(range(8))}}, limit=3).typed_rows:
        assert all(
            0 <= each.interval[0] <= each.value <= each.interval[1]
            for each in row.figures.values()
            if each.interval
        )
        assert (row.figures.get("mean_displacement", [0, None])[1] or [0, 0])[1] <= 0.4
    assert mean_interval(np.array([0.1, 1.0]), 0, 1) == (0, 1)
    old = {key: value for key, value in row.as_json().items() if key != "metric_columns"}
    old |= {"mean_points": 2, "mean_points_interval": [-3, 7]}
    assert Row.from_json(old).figures["mean_points"].interval == (0, 7)
