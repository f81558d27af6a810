import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import pcrobust
from pcrobust import EvaluationError, InputError, Threat
from pcrobust.judging.changes import measure_change
from tests.toys import Ceiling, rings

# One tip on the x axis. It passes a height of 0.5 after a turn of 30 degrees about z, and no sooner.
COMET = np.vstack([[1, 0, 0], 0.1 * rings(1, 10)[0] - (0.1, 0, 0)]).astype(np.float32)
vectors = st.tuples(*[st.floats(-1.8, 1.8)] * 3)


@given(vectors, st.sampled_from([(1, 1, 1), (1, 0, 1)]))
def test_the_referee_measures_the_angle_in_any_frame(vector, sides):
    clean, turn = 50 * rings(1)[0] * sides, Rotation.from_rotvec(vector)
    before, after = ((cloud + 300).astype(np.float32) for cloud in (clean, turn.apply(clean)))
    angle = measure_change(before, after, Threat(mode="rotate"), True).angle
    assert angle == pytest.approx(math.degrees(turn.magnitude()), abs=1e-3)


def test_a_line_is_not_charged_for_a_turn_about_itself():
    line = np.linspace(-1, 1, 9)[:, None] * (1, 0, 0)
    turned = Rotation.from_euler("xz", [70, 20], degrees=True).apply(line)
    assert measure_change(line, turned, Threat(mode="rotate"), True).angle == pytest.approx(20, abs=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x * (1, 1, -1), "not a rotation"),
        (lambda x: 1.001 * x, "not a rotation"),
        (lambda x: x + 0.001, "not a rotation"),
        (lambda x: x[1:], "number of points"),
        (Rotation.from_euler("y", 45.1, degrees=True).apply, "rotates by 45.1 degrees"),
    ],
)
def test_anything_else_is_invalid(change, message):
    clean = rings(1)[0].astype(float)
    with pytest.raises(EvaluationError, match=message):
        measure_change(clean, change(clean), Threat(mode="rotate", angle=45), True)


def test_it_finds_the_smallest_angle():
    records = pcrobust.evaluate(Ceiling(0.5), [COMET] * 8, [0] * 8, "rotation").records
    assert records["success"].all()
    assert records["angle"].min() >= 30 and records["angle"].max() < 30.5


@pytest.mark.parametrize(("angle", "robust"), [(29, 1), (45, 0)])
def test_it_finds_the_worst_within_an_angle(angle, robust):
    result = pcrobust.evaluate(Ceiling(0.5), [COMET], [0], {"name": "rotation", "angle": angle})
    assert result.adversarial[0][0, 1] == pytest.approx(math.sin(math.radians(angle)), abs=2e-3)
    assert result.summary["robust_accuracy"] == robust
    assert result.summary["threat"]["label"] == f"rotate, <={angle} degrees"


def test_tables_and_the_gate_go_by_angles(run_toys):
    attacks = ["rotation", {"name": "rotation", "queries": 2}]
    results = run_toys(
        {"attacks": attacks, "threat": {"angle": 40}, "require": {"robust_accuracy": {"min": 0.1}}}
    )
    assert (results.exit_status, results.worst_cases()[0]["robust_accuracy"]) == (1, 0)
    table = results.path.with_name("tables.md").read_text()
    assert "median angle" in table and "median points" not in table


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"attack": "rotation", "threat": {"points": 3}}, "rotate mode, which has no points"),
        ({"attack": "pgd", "threat": {"angle": 3}}, "move mode, which has no angle"),
        ({"attack": "rotation", "require": {"robust_accuracy": {"min": 0.1}}}, "without a limit"),
        ({"attack": "rotation", "require": {"median_points": {"min": 2}}}, "says nothing in rotate mode"),
    ],
)
def test_limits_that_would_mislead_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        pcrobust.evaluate(Ceiling(), rings(1), [0], **options)
