import numpy as np
import pytest
import torch

import pcrobust
from tests import toys


@pytest.mark.parametrize(
    ("attack", "reason"),
    [
        ({"name": "misbehave", "how": "nan"}, "NaN"),
        ({"name": "misbehave", "how": "crash"}, "ZeroDivisionError: division by zero (toys.py"),
        ({"name": "misbehave", "how": "shuffle"}, "out of order"),
        ({"name": "misbehave", "how": "add"}, "move mode forbids"),
        ({"name": "misbehave", "how": "tensor"}, "returned a Tensor"),
        ({"name": "misbehave", "how": "raw_call"}, "with_xyz"),
        ({"name": "lift", "by": 0.6}, "beyond the threat"),
    ],
)
def test_a_bad_attack_fails_its_cell_and_the_gate_but_not_the_others(run_toys, attack, reason):
    gate = {"threat": {"radius": 0.5}, "require": {"robust_accuracy": {"min": 0.01}}}
    results = run_toys({"attacks": [attack, "lift"]} | gate)
    bad, good = results.rows
    assert (bad["status"], bad["robust_accuracy"], good["status"]) == ("failed", None, "ok")
    assert reason in bad["reason"]
    assert (results.exit_status, results.requirements[0]["passed"]) == (3, False)


def test_absent_data_and_capabilities_skip_their_cells(run_toys):
    results = run_toys(
        {"name": "absent", "datasets": [{"name": "rings", "installed": False}]},
        {"attacks": [{"name": "minimal", "start": "critical"}, "lift"]},
    )
    assert [row["status"] for row in results.rows] == ["skipped", "skipped", "ok"]
    assert "put the rings in" in results.rows[0]["reason"]
    assert "needs critical_points" in results.rows[1]["reason"]
    assert results.exit_status == 3


def test_a_defense_gives_an_oblivious_and_an_adaptive_row(run_toys):
    rows = run_toys({"defenses": ["none", "trim"]}).rows
    assert [(row["labels"]["defense"], row["adaptive"], row["success_rate"]) for row in rows] == [
        ("none", False, 1),
        ("trim, oblivious", False, 0),
        ("trim, adaptive", True, 0),
    ]
    assert [row["defense_success"] for row in rows] == [None, 1, None]
    assert len({row["id"] for row in rows}) == 3


def test_a_defense_reuses_the_attack_and_adds_only_the_clouds_that_it_rescues(run_toys):
    experiment = {"datasets": [{"name": "rings", "wrong": 2}], "adaptive": False}
    run_toys(experiment)
    toys.calls.clear()
    rows = run_toys(experiment | {"defenses": ["none", "trim"]}).rows
    assert [sorted(ids) for _, ids in toys.calls] == [["ring0", "ring1"]]
    assert [row["attacked"] for row in rows] == [8, 10]


def test_stored_clouds_give_the_stored_verdicts(run_toys):
    results = run_toys(
        {"datasets": [{"name": "rings", "count": 40}], "attacks": [{"name": "lift", "every": 3}]}
    )
    stored = pcrobust.load_results(results.path.parent)
    assert stored.rows == results.rows
    records, clouds = stored.records(stored.rows[0]["id"]), stored.adversarial(stored.rows[0]["id"])
    again = toys.Ceiling()(torch.from_numpy(np.stack([clouds[name] for name in records["id"]]))).argmax(1)
    assert again.tolist() == records["prediction"].tolist()
    assert records["success"].sum() == 14


def test_evaluate_keeps_the_input_order_and_returns_unattacked_clouds_as_they_came():
    points = [toys.rings(1, 40)[0], toys.rings(1, 8, top=0.9)[0], toys.rings(1, 16)[0]]
    with torch.inference_mode():
        result = pcrobust.evaluate(toys.Ceiling(), points, torch.zeros(3), toys.Lift())
    assert result.success.tolist() == [True, False, True]
    changed = [int((a != b).any(1).sum()) for a, b in zip(result.adversarial, points, strict=True)]
    assert changed == [1, 0, 1]


def test_evaluate_takes_the_worst_of_before_and_through_a_defense():
    class Shrink(pcrobust.Defense):
        name = "shrink"

        def defend(self, model):
            return pcrobust.preprocess(model, lambda clouds: clouds.with_xyz(clouds.xyz * 0.85))

    def success(adaptive):
        attack = {"name": "minimal", "start": "all", "steps": 60, "distance_weight": 1}
        return pcrobust.evaluate(
            toys.Ceiling(), toys.rings(3), [0] * 3, attack, Shrink(), adaptive=adaptive
        ).success

    assert success(adaptive=True).all()
    assert not success(adaptive=False).any()


def test_units_do_not_hide_weakness():
    class InMillimetres(toys.Ceiling):
        def forward(self, points):
            return super().forward((points - 250) / 1000)

    attack = {"name": "minimal", "start": "all", "steps": 150}
    metres = pcrobust.evaluate(toys.Ceiling(), toys.rings(4), [0] * 4, attack).summary
    millimetres = pcrobust.evaluate(InMillimetres(), toys.rings(4) * 1000 + 250, [0] * 4, attack).summary
    assert metres["success_rate"] == 1
    for figure in "success_rate", "mean_points", "mean_hausdorff_sq":
        assert millimetres[figure] == pytest.approx(metres[figure], rel=0.02)
