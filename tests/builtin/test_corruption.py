from typing import get_args

import numpy as np
import pytest
from scipy.spatial import KDTree

from pcrobust import CloudRandom, Clouds, Threat
from pcrobust.testing import check_attack
from pcrobust_builtin.attacks.corruption import Corruption, Kind

SPHERE = np.random.default_rng(0).normal(size=(1000, 3))
SPHERE = (SPHERE / np.linalg.norm(SPHERE, axis=1, keepdims=True)).astype(np.float32)


def corrupted(kind, severity, cloud=SPHERE):
    attack, clouds = Corruption(kind=kind, severity=severity), Clouds.from_arrays([cloud])
    return attack.run(None, clouds, None, Threat(mode="corrupt"), CloudRandom(0, clouds.ids)).to_arrays()[0]


def off(points, cloud):
    return KDTree(cloud).query(points)[0]


@pytest.mark.parametrize("kind", get_args(Kind))
def test_each_kind_keeps_the_contract_worsens_with_severity_and_survives_flat_and_tiny_clouds(kind):
    check_attack(Corruption(kind=kind, severity=5))
    rough = SPHERE * np.linspace(0.8, 1, 1000)[:, None]
    damage = [
        off(rough, c).mean() + off(c, rough).mean() for c in (corrupted(kind, s, rough) for s in (1, 3, 5))
    ]
    assert 0 < damage[0] < damage[1] < damage[2]
    for cloud in SPHERE[:2], SPHERE[:50] * (1, 0, 1), SPHERE[:50] * (1, 0, 0):
        assert len(result := corrupted(kind, 5, cloud)) and np.isfinite(result).all()


@pytest.mark.parametrize("severity", [3, 5])
def test_occlusion_leaves_the_side_that_faces_the_camera_and_hides_the_inside(severity):
    seen = corrupted("occlusion", severity, np.vstack([SPHERE, 0.5 * SPHERE[:200]]))
    toward = seen.mean(0) / np.linalg.norm(seen.mean(0))
    assert len(seen) / 1000 == pytest.approx(1 / 3, abs=0.15)  # the cap that is visible from 3 radii
    assert (seen @ toward > 0).mean() > 0.97 and (np.linalg.norm(seen, axis=1) > 0.9).mean() > 0.97


def test_the_amounts():
    sizes = {kind: len(corrupted(kind, 2)) for kind in ("density", "dropout", "outliers", "clutter", "scale")}
    assert sizes == {"density": 700, "dropout": 800, "outliers": 1020, "clutter": 1200, "scale": 1000}
    assert (corrupted("jitter", 2) - SPHERE).std() == pytest.approx(0.02, rel=0.05)
    assert np.linalg.norm(corrupted("density", 4).mean(0)) > 0.25  # what is left lies to one side
    assert off(SPHERE, corrupted("dropout", 2)).max() > 0.4  # holes, not thinning
    assert (corrupted("clutter", 2)[:, 1] == SPHERE[:, 1].min()).sum() == 101


def test_the_report_has_the_mean_error(run_toys):
    attacks = [{"name": "corruption", "kind": kind, "severity": 5} for kind in ("dropout", "outliers")]
    results = run_toys({"datasets": [{"name": "rings", "count": 40, "wrong": 4}], "attacks": attacks})
    errors = [row["corruption_error"] for row in results.rows]
    assert errors[0] == 0.1 < errors[1]  # dropping points cannot raise a ring
    assert results.worst_cases()[0]["mean_corruption_error"] == pytest.approx(np.mean(errors))
    assert "mean corruption error %" in results.path.with_name("report.html").read_text(encoding="utf-8")
