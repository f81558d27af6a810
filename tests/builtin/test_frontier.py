"""`frontier` and `random_search` on models whose minimum is known."""

import numpy as np
import pytest
import torch
from torch import nn

import pcrobust
from pcrobust_builtin.attacks.frontier.attack import TRIALS
from pcrobust_builtin.attacks.frontier.effort import Progress
from pcrobust_builtin.datasets.shapes import Shapes
from tests.builtin.test_baselines import RING, Floor, dropped
from tests.toys import Ceiling, rings

placing = pytest.mark.parametrize(
    "threat", [{"mode": "add"}, {"mode": "move"}, {"mode": "move", "bound": "displacement"}], ids=str
)
# Six points on the axes, and many well inside.
STAR = np.vstack([np.eye(3), -np.eye(3), 0.3 * rings(1, 58)[0]]).astype(np.float32)


class Girth(nn.Module):
    """Class 1 once the sides of the bounding box have grown by `needed` in all.

    Each of the star's six tips can add at most one radius along its axis, or sqrt(3) if it had three.
    """

    def __init__(self, needed, scale=1):
        super().__init__()
        self.needed, self.scale = needed, scale

    def forward(self, points):
        growth = (points.amax(1) - points.amin(1) - 2).sum(1) - self.needed
        return self.scale * torch.stack([0 * growth, growth], 1)


@placing
@pytest.mark.parametrize(("needed", "fewest"), [(0.05, 1), (0.25, 3), (0.55, 6)])
def test_it_finds_the_fewest_points(threat, needed, fewest):
    row = pcrobust.evaluate(Girth(needed), [STAR], [0], threat=threat | {"radius": 0.1}).summary
    assert row["median_points"] == fewest


@placing
@pytest.mark.parametrize("scale", [1, 1000])
def test_it_finds_the_least_distance_whatever_the_scale_of_the_logits(threat, scale):
    row = pcrobust.evaluate(Girth(0.6, scale), [STAR], [0], threat=threat | {"points": 4}).summary
    assert row["mean_hausdorff_sq"] ** 0.5 == pytest.approx(0.15, rel=0.03)


def test_the_default_is_ten_points_within_a_tenth_and_an_impossible_task_fails_cleanly():
    row = pcrobust.evaluate(Girth(0.65), [STAR], [0]).summary
    assert (row["attack"], row["threat"]["label"]) == ("frontier", "move, <=10 points, hausdorff <=0.1")
    assert (row["status"], row["robust_accuracy"]) == ("ok", 1)


def test_it_drops_exactly_the_points_that_hold_the_class():
    result = pcrobust.evaluate(Floor(0.2), [RING], [0], threat={"mode": "drop", "points": 20})
    assert dropped(result.adversarial[0]) == np.flatnonzero(RING[:, 1] > 0.2).tolist()
    assert not pcrobust.evaluate(
        Floor(0.2), [RING], [0], threat={"mode": "drop", "radius": 0.01}
    ).success.any()


@pytest.mark.parametrize("mode", ["add", "move"])
def test_it_gets_past_outlier_removal_in_a_group(mode):
    cloud = Shapes(per_class=1, points=256).load(None).points[9]  # a table
    model, threat = Ceiling(float(cloud[:, 1].max()) + 0.4), {"mode": mode, "radius": 0.6, "points": 10}
    oblivious, adaptive = (
        pcrobust.evaluate(model, [cloud], [0], defense="sor", threat=threat, adaptive=through).summary
        for through in (False, True)
    )
    assert (oblivious["success_rate"], adaptive["median_points"]) == (0, 3)


def test_it_beats_a_noisy_model_by_a_margin_that_the_vote_confirms():
    class Noisy(Ceiling):
        def forward(self, points):
            return super().forward(points) + 0.5 * torch.randn(len(points), 2)

    row = pcrobust.evaluate(Noisy(), rings(8), [0] * 8, threat={"points": 1}).summary
    assert (row["random_model"], row["success_rate"]) == (True, 1)


@placing
def test_random_search_needs_no_gradient_and_keeps_to_its_queries(threat):
    class Blind(Girth):
        calls = 0

        def forward(self, points):
            self.calls += 1
            return super().forward(points.detach())

    def search(needed):
        model = pcrobust.wrap(Blind(needed))
        model.random = False
        attack = {"name": "random_search", "queries": 400, "points": 6, "radius": 0.1} | threat
        return pcrobust.evaluate(model, [STAR], [0], attack).success[0], model.module.calls

    (broken, few), (impossible, all_calls) = search(0.3), search(0.7)
    assert (broken, impossible) == (True, False)
    assert few < 400 < all_calls < 420  # the checks and the referee make a few


@pytest.mark.parametrize("bound", ["hausdorff", "displacement"])
def test_it_uses_hundreds_of_points_where_nothing_less_will_do(bound):
    class MeanHeight(nn.Module):
        def forward(self, points):
            excess = points[..., 1].sum(1) - 0.4505
            return torch.stack([0 * excess, 100 * excess], 1)

    row = pcrobust.evaluate(
        MeanHeight(), rings(1, 512), [0], threat={"radius": 0.001, "bound": bound}
    ).summary
    assert row["success_rate"] == 1
    assert row["median_points"] == pytest.approx(451, rel=0.1)  # moves of a thousandth


class Stairs(Girth):
    """Its margin moves in jumps, and its gradient points the wrong way, or nowhere."""

    def __init__(self, needed, slope):
        super().__init__(needed)
        self.slope = slope

    def forward(self, points):
        logits = super().forward(points)
        return (50 * logits.detach()).round() / 50 + self.slope * (logits - logits.detach())


@placing
@pytest.mark.parametrize("slope", [-1, 0])
def test_exact_trials_succeed_where_the_gradient_is_of_no_use(threat, slope):
    row = pcrobust.evaluate(
        Stairs(0.25, slope), [STAR], [0], threat=threat | {"points": 6, "radius": 0.1}
    ).summary
    assert row["success_rate"] == 1 and row["median_points"] <= 5


def test_a_success_is_grown_from_few_points_where_the_gradient_wastes_many():
    class Crowd(nn.Module):
        """Class 1 needs heights that sum to 6, or 3 points far along z, which no gradient shows."""

        def forward(self, points):
            height, aside = points[..., 1].sum(1), (points[..., 2] > 0.05).sum(1)
            crowded = (points[..., 1] > 0.05).sum(1) > 20  # then no single edit leads to the cheap way
            score = 3 * height - 2 * height.detach() + 2.1 * aside * ~crowded - 6
            return torch.stack([0 * score, score], 1)

    line = np.linspace([-1, 0, 0], [1, 0, 0], 128, dtype=np.float32)
    row = pcrobust.evaluate(Crowd(), [line], [0], threat={"mode": "add", "radius": 0.1}).summary
    assert row["median_points"] == 3


def test_exact_trials_find_the_points_to_drop():
    class Blind(Floor):
        def logits(self, clouds):
            return super().logits(clouds).detach()

    result = pcrobust.evaluate(Blind(0.2), [RING], [0], threat={"mode": "drop", "points": 20, "radius": 2})
    assert dropped(result.adversarial[0]) == np.flatnonzero(RING[:, 1] > 0.2).tolist()


def test_a_search_that_stops_while_gaining_says_so_first_and_passes_no_gate(run_toys):
    def run(effort):
        np.savez("stars.npz", points=[STAR] * 6, labels=[0] * 6)
        model = {"name": "module", "factory": f"{__name__}:Stairs", "args": {"needed": 0.45, "slope": -1}}
        experiment = {
            "datasets": [{"name": "files", "path": "stars.npz", "normalise": False}],
            "models": [model],
        }
        gate = {
            "attacks": [{"name": "frontier", "effort": effort}],
            "require": {"robust_accuracy": {"min": 0.01}},
        }
        results = run_toys(experiment | gate)
        return results.rows[0], results.requirements[0], results.path.with_name("summary.md").read_text()

    row, check, summary = run(0.02)
    assert (row["converged"], row["robust_accuracy"], check["passed"]) == (False, 1, False)
    assert "has not converged" in check["reason"] and summary.startswith("# Robustness. Not converged")
    row, _, _ = run(1)
    assert (row["converged"], row["robust_accuracy"], row["still_gaining"]) == (True, 0, 0)


@pytest.mark.parametrize(
    ("margins", "trials", "gaining", "goes_on"),
    [
        ((4, 1.8, 1.65), 128, False, True),  # slow to start, after gradients removed over half
        ((4, 3.8, 3.65), 128, False, False),
        ((4, 1, 0.5), 4000, False, True),
        ((4, 1, 0.3), 4000, True, True),
        ((4, 4, 3), 128, True, True),  # trials alone
    ],
)
def test_a_search_goes_on_while_luck_could_break_the_cloud(margins, trials, gaining, goes_on):
    progress = Progress(*margins, trials)
    assert (progress.gaining, progress.deserves_more(TRIALS)) == (gaining, goes_on)


def test_another_rough_search_finds_the_class_that_gives_way():
    class Decoy(nn.Module):
        """Class 1 is near but out of reach. Class 2 needs five points far along z, which no trial notices."""

        def forward(self, points):
            height, aside = points[..., 1].amax(1), points[..., 2].topk(5).values.sum(1)
            jump = 200 * (aside.detach() > 0.45) - 100 + aside - aside.detach()
            return torch.stack([0 * height, 3 * height - 2 * height.detach() - 1, jump], 1)

    line = np.linspace([-1, 0, 0], [1, 0, 0], 64, dtype=np.float32)
    threat = {"mode": "add", "points": 5, "radius": 0.1}
    once, twice = (
        pcrobust.evaluate(
            Decoy(), [line], [0], {"name": "frontier", "searches": count}, threat=threat
        ).success[0]
        for count in (1, 2)
    )
    assert (once, twice) == (False, True)


def test_effort_goes_to_the_cloud_that_is_close_to_breaking():
    def calls(needed):
        seen = []
        model = pcrobust.wrap(Stairs(needed, -1))
        model.random = False
        model.register_forward_hook(lambda _, __, logits: seen.append(len(logits)))
        pcrobust.evaluate(model, [STAR], [0], {"name": "frontier", "searches": 1})
        return sum(seen)

    easy, close, hopeless = map(calls, (0.02, 0.62, 20))
    assert close > 4 * max(easy, hopeless)
