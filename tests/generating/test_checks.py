"""The automatic checks: no trick that hides gradients may make a weak model look robust."""

import numpy as np
import pytest
import torch
from torch import nn

import pcrobust
from pcrobust import Samples
from pcrobust.generating.unit_frame import InUnitFrame
from pcrobust.geometry.frame import from_unit_ball
from pcrobust_builtin.attacks.pgd import PGD
from pcrobust_builtin.datasets.shapes import Shapes
from tests.benchmarks.wrappers import grid
from tests.toys import Ceiling, Lift, Shell, calls, rings

THREAT = {"points": 2, "radius": 0.25}  # the ceiling is 0.2 above each ring's highest point


def in_no_grad(inner, x):
    with torch.no_grad():
        return inner(x)


HIDERS = {
    "detach": lambda inner, x: inner(x.detach()),
    "round": lambda inner, x: inner((100 * x).round() / 100),
    "numpy": lambda inner, x: inner(torch.from_numpy(x.detach().numpy())),
    "resample": lambda inner, x: inner(x.detach().flip(1).repeat(1, 2, 1)),
    "no_grad": in_no_grad,
    "detached scores": lambda inner, x: inner(x).detach(),
    "saturated softmax": lambda inner, x: (1000 * inner(x)).softmax(1),
    "one-hot": lambda inner, x: nn.functional.one_hot(inner(x).argmax(1), 2),
}


@pytest.mark.parametrize("hide", HIDERS.values(), ids=HIDERS)
def test_gradients_pass_straight_through_a_wrapper(hide):
    model = Shell(Ceiling(), hide)
    row = pcrobust.evaluate(model, rings(3), [0] * 3, {"name": "pgd", "steps": 8}, threat=THREAT).summary
    assert (row["robust_accuracy"], row["no_gradients"]) == (0, False)
    assert any("straight through" in note for note in row["notes"])
    assert not any("search broke" in note for note in row["notes"])
    assert torch.is_grad_enabled() and not model._forward_pre_hooks and not model.inner._forward_hooks


def test_of_two_branches_the_one_that_matters_gets_the_gradient():
    branches = nn.ModuleList(
        [Shell(Ceiling(), lambda inner, x: 1e-3 * inner(x.flip(2).roll(1, 2))), Ceiling()]
    )
    model = Shell(branches, lambda parts, x: sum(part(x.detach()) for part in parts))
    row = pcrobust.evaluate(model, rings(3), [0] * 3, {"name": "pgd", "steps": 8}, threat=THREAT).summary
    assert (row["robust_accuracy"], len(row["notes"])) == (0, 1)


def test_gradients_pass_straight_through_a_defense():
    class Snap(pcrobust.Defense):
        name = "snap"

        def defend(self, model):
            return pcrobust.preprocess(model, lambda c: c.with_xyz((50 * c.xyz).round() / 50))

    row = pcrobust.evaluate(Ceiling(), rings(2), [0, 0], "frontier", Snap(), threat=THREAT).summary
    assert (row["median_points"], len(row["notes"])) == (1, 1) and "straight through" in row["notes"][0]


class Opaque(Ceiling):
    def forward(self, points):
        return super().forward((100 * points).round() / 100)


@pytest.mark.parametrize("threat", [THREAT, {"radius": 0.25}])
def test_a_gradient_free_search_takes_over_and_finds_the_fewest_points(threat):
    row = pcrobust.evaluate(Opaque(), rings(2), [0, 0], threat=threat).summary
    assert (row["robust_accuracy"], row["median_points"], row["no_gradients"]) == (0, 1, True)


def test_one_cloud_without_a_gradient_does_not_spare_the_others():
    class Floored(Ceiling):
        def forward(self, points):
            return super().forward(points.clamp(min=0.4))

    attack, clouds = Lift(), [*rings(2), *rings(1, top=0.3)]
    result = pcrobust.evaluate(
        Floored(),
        clouds,
        [0] * 3,
        attack,
        threat={"points": 1, "radius": 0.5},
        ids=["ring0", "ring1", "ring2"],
    )
    assert calls == [("lift", ("ring0", "ring1"))] and result.success.all()
    assert "Gradients vanished (1 clouds)" in result.summary["notes"][0]


def test_misleading_gradients_are_caught_by_the_spot_check():
    class Misleading(Ceiling):
        def forward(self, points):
            return super().forward(2 * points.detach() - points)

    class Checked(PGD):
        cross_checked = True

    row = pcrobust.evaluate(Misleading(), rings(6), [0] * 6, Checked(steps=4), threat=THREAT).summary
    assert row["robust_accuracy"] == 0
    assert "gradient-free search broke" in row["notes"][0]


def test_an_honest_model_gets_no_notes_and_probabilities_get_one():
    assert pcrobust.evaluate(Ceiling(), rings(2), [0, 0]).summary["notes"] == []
    row = pcrobust.evaluate(
        Shell(Ceiling(), lambda m, x: m(x).softmax(1)), rings(2), [0, 0], threat=THREAT
    ).summary
    assert (row["success_rate"], len(row["notes"])) == (1, 1) and "probabilities" in row["notes"][0]


def test_the_worst_case_says_when_a_gradient_free_attack_wins(run_toys):
    attacks = [{"name": "lift", "every": 2}, {"name": "random_search", "queries": 500}]
    results = run_toys({"attacks": attacks, "threat": {"points": 1, "radius": 0.4}, "show": "robust_curve"})
    (worst,) = results.worst_cases()
    assert worst["robust_curve"] == [[0, 1], [1, 0]] and results.rows[0]["robust_curve"] == [[0, 1], [1, 0.5]]
    assert "broke 5 clouds that gradients did not" in results.path.with_name("tables.md").read_text()
    assert results.path.with_name("figures").joinpath("toy.png").exists()


def test_an_attack_shows_the_model_exactly_the_points_that_the_referee_will():
    class Record(pcrobust.Classifier):
        def logits(self, clouds):
            self.seen = clouds.to_arrays()[0]
            return clouds.xyz.sum(1)

    cloud = (37.3 * rings(1, 200)[0] + 11.1).astype(np.float32)
    model = InUnitFrame(Record(), False, Samples.of([cloud], [0]), torch.device("cpu"))
    changed = model.clean.append(torch.full((1, 2, 3), 0.123), at=1)
    model(changed)
    np.testing.assert_array_equal(model.model.seen, from_unit_ball(changed.to_arrays()[0], cloud))


def test_a_gradient_that_only_reaches_the_corners_of_a_grid_is_replaced(pointnet):
    shapes = Shapes(per_class=1, points=256).load(None).select([1, 4, 8])
    attack = {"name": "pgd", "steps": 5, "radius": 0.1}
    bare, behind = (
        pcrobust.evaluate(model, shapes.points, shapes.labels, attack).summary for model in (pointnet, grid())
    )
    assert (bare["success_rate"], behind["success_rate"]) == (1, 1) and "Gradients misled" in behind["notes"][
        0
    ]
