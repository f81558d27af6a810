import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import pcrobust
from pcrobust import InputError
from pcrobust.judging.intervals import paired_interval
from tests.toys import Ceiling, Lift, rings

MEASURED = {
    "datasets": [{"name": "rings", "count": 100}],
    "threat": {"points": 1},
    "attacks": [{"name": "lift", "by": 0.1}],
}
GATED = MEASURED | {"require": {"baseline": {"path": "before"}}}


@pytest.fixture
def baseline(run_toys):
    run_toys(MEASURED)
    shutil.move("out", "before")


def outcome():
    suite = ElementTree.parse("out/junit.xml").find("testsuite")
    return (
        suite.get("tests"),
        suite.get("failures"),
        suite.get("errors"),
        Path("out/summary.md").read_text().split()[2],
    )


def test_the_same_model_passes_and_a_weaker_one_fails(run_toys, baseline):
    assert (run_toys(GATED).exit_status, outcome()) == (0, ("2", "0", "0", "Passed:"))
    weaker = run_toys(GATED | {"models": [{"name": "ceiling", "height": 0.55}]})
    assert (weaker.exit_status, outcome()) == (1, ("2", "1", "0", "Failed:"))
    assert "100 clouds lost and 0 gained" in weaker.requirements[0]["reason"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"threat": {"points": 2}}, "its threat is move, <=1 points, not move, <=2"),
        ({"attacks": [{"name": "lift", "by": 0.01}]}, "it ran lift version 1"),
        ({"datasets": [{"name": "rings", "count": 100, "limit": 50}]}, "50 of these 50 clouds among its 100"),
        ({"name": "other"}, "no experiment other"),
        ({"require": {"baseline": {"path": "nowhere"}}}, "cannot read"),
    ],
)
def test_a_baseline_that_differs_is_refused_before_any_work(run_toys, baseline, change, message):
    with pytest.raises(InputError, match=message):
        run_toys(GATED | change)
    assert not Path("out").exists()


def test_another_attack_version_is_refused(run_toys, baseline, monkeypatch):
    monkeypatch.setattr(Lift, "version", 2)
    with pytest.raises(InputError, match="version 1.* not lift version 2"):
        run_toys(GATED)
    with pytest.raises(InputError, match="is at version 2, not 1"):
        run_toys({"attacks": [{"name": "lift", "version": 1}]})


def test_a_run_cannot_be_its_own_baseline(run_toys):
    run_toys(MEASURED)
    with pytest.raises(InputError, match="its own baseline"):
        run_toys(MEASURED | {"require": {"baseline": {"path": "out"}}})


def test_a_cell_that_did_not_run_replaces_an_earlier_pass(run_toys, baseline):
    run_toys(GATED)
    results = run_toys(GATED | {"datasets": [{"name": "rings", "installed": False}]})
    assert (results.exit_status, outcome()) == (3, ("2", "1", "1", "Incomplete:"))


def test_the_paired_interval_covers_the_true_change():
    random = np.random.default_rng(0)
    for total, up, down in (30, 0.02, 0.1), (100, 0, 0.05), (200, 0.1, 0.1):
        draws = random.multinomial(total, [up, down, 1 - up - down], 2000)
        ends = np.array([paired_interval(gained, lost, total) for gained, lost, _ in draws])
        assert 0.93 < np.mean((ends[:, 0] <= up - down) & (up - down <= ends[:, 1])) < 0.995


def test_assert_robust():
    def gate(model=None, labels=0, attack="pgd", **options):
        return pcrobust.assert_robust(model or Ceiling(), rings(20), [labels] * 20, attack=attack, **options)

    small, large = {"radius": 0.1, "points": 3}, {"radius": 0.3, "points": 3}
    assert gate(threat=small, robust_accuracy=0.8, median_points=2).summary["attacked"] == 20
    for options, message in [
        ({"threat": large, "robust_accuracy": 0.1}, "robust_accuracy min 0.1: measured 0,"),
        ({"threat": small, "clean_accuracy": 0.95}, "more clouds are needed"),
        ({"threat": small, "labels": 1, "median_points": 2}, "no cloud was attacked"),
    ]:
        with pytest.raises(AssertionError, match=message):
            gate(**options)
    for options, message in [
        ({}, "at least one of"),
        ({"robust_accuracy": 0.1}, "without a limit"),
        ({"median_points": 2, "defense": "sor", "adaptive": False}, "ignores the defense"),
        ({"median_points": 2, "attack": {"name": "pgd", "target": 1}}, "aims for one class"),
    ]:
        with pytest.raises(InputError, match=message):
            gate(**options)


def test_results_without_the_newer_fields_still_open(run_toys, cli):
    path = run_toys({"attacks": ["lift", {"name": "lift", "every": 2}], "threat": {"points": 1}}).path
    stored = json.loads(path.read_text())
    for row in stored["rows"]:
        for name in (
            "notes",
            "robust_curve",
            "clean_files",
            "class_names",
            "gradient_free",
            "certified_accuracy",
        ):
            del row[name]
    path.write_text(json.dumps(stored))
    assert {
        cli("report", "out", "--format", form).exit_code for form in ("text", "csv", "html", "junit")
    } == {0}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"points": rings(100, top=0.4)}, "same ids as these, but other points"),
        ({"labels": [1] + [0] * 99}, "other labels"),
    ],
)
def test_a_baseline_on_other_data_is_refused(run_toys, change, message):
    stored = {"points": rings(100), "labels": [0] * 100, "ids": [f"ring{n}" for n in range(100)]}
    data = {"datasets": [{"name": "files", "path": "rings.npz"}]}
    np.savez("rings.npz", **stored)
    run_toys(MEASURED | data)
    shutil.move("out", "before")
    shutil.rmtree("before/store/clean")
    assert run_toys(GATED | data, seed=1).exit_status == 0
    np.savez("rings.npz", **stored | change)
    with pytest.raises(InputError, match=message):
        run_toys(GATED | data)


def test_a_baseline_that_no_model_could_fall_below_is_refused(run_toys):
    run_toys(MEASURED | {"attacks": ["lift"]})
    shutil.move("out", "before")
    with pytest.raises(InputError, match="robust accuracy is only 0"):
        run_toys(GATED | {"attacks": ["lift"]})
