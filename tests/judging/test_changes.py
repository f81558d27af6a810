from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pcrobust import EvaluationError, Samples, Threat
from pcrobust.judging.changes import measure_change
from pcrobust.judging.referee import measure_changes
from pcrobust.plugins.registry import Registry
from pcrobust.suites.choices import choose_metrics
from tests.reference.minimal import chamfer_and_hausdorff
from tests.toys import rings

CROSS = np.array([[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]], dtype=np.float32)


def measured(clean, changed, threat):
    records = measure_changes(
        Samples.of([clean], [0]), [changed], threat, True, choose_metrics([], Registry())
    )
    return SimpleNamespace(**{name: values[0] for name, values in records.items()})


def test_distances_are_squared_and_the_larger_direction():
    change = measured(CROSS, np.vstack([CROSS, [[4, 0, 0]]]), Threat(mode="add"))
    assert (change.added, change.removed, change.points) == (1, 0, 1)
    assert (change.hausdorff_sq, change.chamfer_sq, change.displacement) == (9, 9 / 5, 3)


@given(st.integers(0, 99), st.sampled_from(["move", "add", "drop"]), st.sampled_from([1, 1000]))
def test_measures_equal_plain_code_in_any_units(seed, mode, scale):
    random = np.random.default_rng(seed)
    clean = rings(1, seed=seed)[0].astype(np.float64)
    rows = random.choice(32, random.integers(1, 9), replace=False)
    moved = clean.copy()
    moved[rows] += random.normal(size=(len(rows), 3))
    changed = {
        "move": moved,
        "add": np.insert(clean, rows, moved[rows], 0),
        "drop": np.delete(clean, rows, 0),
    }[mode]
    change = measured(clean * scale + scale, changed * scale + scale, Threat(mode=mode))
    expected = chamfer_and_hausdorff(torch.from_numpy(clean), torch.from_numpy(changed))
    assert change.points == len(rows)
    assert (change.chamfer_sq, change.hausdorff_sq) == pytest.approx([x.item() for x in expected], rel=1e-5)


def test_the_two_bounds_differ_for_a_point_that_lands_on_the_shape():
    clean = np.vstack([CROSS, CROSS])
    changed = np.vstack([[[-1, 0.05, 0]], clean[1:]])
    within = {
        bound: measure_change(clean, changed, Threat(radius=0.1, bound=bound), False).within_threat
        for bound in ("hausdorff", "displacement")
    }
    assert within == {"hausdorff": True, "displacement": False}


@pytest.mark.parametrize(
    ("changed", "threat", "message"),
    [
        (CROSS * np.nan, Threat(), "NaN"),
        (CROSS[:0], Threat(mode="drop"), "no points"),
        (CROSS[:3], Threat(), "move mode forbids"),
        (CROSS * 2, Threat(mode="add"), "add mode forbids"),
        (np.vstack([CROSS, CROSS[:1]]), Threat(mode="drop"), "drop mode forbids"),
        (CROSS[::-1], Threat(), "out of order"),
        (CROSS * 1.01, Threat(points=3), "changes 4 points"),
        (CROSS * 1.1001, Threat(radius=0.1), "beyond the threat"),
    ],
)
def test_invalid_output_is_refused(changed, threat, message):
    with pytest.raises(EvaluationError, match=message):
        measure_change(CROSS, changed, threat, True)


def test_landing_on_the_radius_in_float32_is_within_it():
    assert measure_change(CROSS, CROSS * np.float32(1.1), Threat(radius=0.1), True).within_threat
