"""On generated files in the published layouts."""

from pathlib import Path

import h5py
import numpy as np
import pytest

from pcrobust import InputError
from pcrobust.testing import check_dataset
from pcrobust_builtin.datasets.corrupted import ModelNet40C, ModelNetC
from tests import toys

LABELS = np.zeros((4, 1), np.int64)


def clouds(wrong, points=32):
    """The ceiling errs on the first `wrong` of them, which reach beyond the unit ball."""
    return np.concatenate([toys.rings(wrong, points) * 2, toys.rings(4 - wrong, points)])


@pytest.fixture
def installed():
    first, second = Path("data/modelnet_c"), Path("data/modelnet40_c/modelnet40_c")
    first.mkdir()
    second.mkdir(parents=True)
    for level in range(5):
        for kind in ModelNetC().corruptions:
            with h5py.File(first / f"{kind}_{level}.h5", "w") as file:
                file["data"], file["label"] = clouds({"jitter": level, "scale": 1}.get(kind, 0)), LABELS
        for kind in ModelNet40C().corruptions:
            np.save(
                second / f"data_{kind}_{level + 1}.npy", clouds(level * (kind == "lidar"), 24 + 2 * level)
            )
    np.save(second / "label.npy", LABELS)


def test_the_published_scores(installed, run_toys):
    rows = run_toys({"attacks": [], "datasets": ["modelnet_c", "modelnet40_c"]}).rows
    assert [row["clouds"] for row in rows] == [7 * 5 * 4, 15 * 5 * 4]
    assert rows[0]["score_mCE"] == pytest.approx((0.25 / (1 - 0.906) + 0.5 / (1 - 0.684)) / 7)
    assert rows[1]["score_mean_error"] == pytest.approx(0.5 / 15)
    assert "| mCE | mean error |" in Path("out/tables.md").read_text(encoding="utf-8")


def test_one_corruption_at_one_severity(installed, run_toys):
    entries = [
        {"name": "modelnet_c", "corruptions": ["jitter"], "severities": [2]},
        {"name": "modelnet40_c", "corruptions": ["lidar"], "severities": [4]},
    ]
    assert [row["clean_accuracy"] for row in run_toys({"attacks": [], "datasets": entries}).rows] == [
        0.75,
        0.25,
    ]


@pytest.mark.parametrize("kind", [ModelNetC, ModelNet40C])
def test_the_contract_holds_and_absent_files_are_named(kind, installed, run_toys):
    check_dataset(kind(), f"data/{kind.name}")
    Path("data").rename("elsewhere")
    Path("data").mkdir()
    assert kind.source in run_toys({"attacks": [], "datasets": [kind.name]}).rows[0]["reason"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "is missing"),
        (np.array([{}]), "more than a plain array"),
        (np.ones((3, 8, 3)), "3 clouds but 4 labels"),
        (clouds(0).transpose(0, 2, 1), "transpose"),
    ],
)
def test_a_bad_file_is_named(content, message, installed):
    file = Path("data/modelnet40_c/modelnet40_c/data_shear_2.npy")
    file.unlink() if content is None else np.save(file, content)
    with pytest.raises(InputError, match=f"data_shear_2.npy.*{message}"):
        ModelNet40C().load(Path("data/modelnet40_c"))
