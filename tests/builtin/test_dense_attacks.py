"""The attacks that move every point, on models for which their outcome is known."""

import numpy as np
import pytest
import torch
from torch import nn

import pcrobust
from pcrobust import Clouds
from pcrobust.attacks import surface_normals
from pcrobust.testing import TinyPool, check_attack
from pcrobust_builtin.attacks import aof
from pcrobust_builtin.attacks.advpc.attack import AdvPC
from pcrobust_builtin.attacks.si_adv import SIAdv
from pcrobust_builtin.datasets.shapes import Shapes
from tests import toys

DRAWS = np.random.default_rng(0).normal(size=(128, 3))
SPHERE = np.vstack([DRAWS, -DRAWS]).astype(np.float32)
SPHERE /= np.linalg.norm(SPHERE, axis=1, keepdims=True)


class Drift(nn.Module):
    """Class 1 once the centroid is `needed` up."""

    def __init__(self, needed):
        super().__init__()
        self.needed = needed

    def forward(self, points):
        excess = 100 * (points[..., 1].mean(1) - self.needed)
        return torch.stack([0 * excess, excess], 1)


def shifts_by(attack, needed=0.02):
    """On the sphere, whose points are their own normals."""
    cloud = np.hstack([SPHERE, SPHERE])
    result = pcrobust.evaluate(pcrobust.wrap(Drift(needed)), [cloud], [0], attack)
    assert result.success.all()
    return result.adversarial[0][:, :3] - SPHERE


def test_estimated_normals_of_a_sphere_point_outward_and_given_ones_are_kept():
    clouds = Clouds.from_arrays([np.hstack([SPHERE, 0.5 * SPHERE]), np.hstack([SPHERE, -SPHERE])])
    estimated, given = (surface_normals(clouds).numpy() * SPHERE).sum(2)
    assert estimated.min() > 0.95 and given == pytest.approx(-1, abs=1e-5)


def test_knn_never_pushes_a_point_inward_or_past_its_cap():
    shifts = shifts_by({"name": "knn", "steps": 100, "cap": 0.04}, needed=0.01)
    assert (shifts * SPHERE).sum(1).min() > -1e-6
    assert np.linalg.norm(shifts, axis=1).max() == pytest.approx(0.04, abs=1e-5)


def test_si_adv_steps_along_the_surface_and_stops_at_the_first_success():
    shifts = shifts_by({"name": "si_adv"}, needed=0.01)
    tangents = [0, 1, 0] - SPHERE[:, 1:2] * SPHERE
    assert shifts == pytest.approx(0.007 * 3072**0.5 * tangents / np.linalg.norm(tangents), abs=1e-5)


@pytest.mark.parametrize("name", ["aof", "geoa3"])
def test_the_success_that_is_kept_is_within_a_few_steps_of_the_boundary(name):
    assert (
        0.02
        < shifts_by({"name": name, "rounds": 2, "steps": 40, "learning_rate": 0.002})[:, 1].mean()
        < 0.025
    )


def test_hit_adv_deforms_smoothly_and_within_its_budget():
    shifts = shifts_by({"name": "hit_adv", "rounds": 2, "steps": 20, "budget": 0.1})
    neighbours = np.argsort(SPHERE @ SPHERE.T)[:, -2]
    assert (
        np.abs(shifts).max() <= 0.1 and np.abs(shifts - shifts[neighbours]).mean() < 0.1 * shifts[:, 1].mean()
    )


def test_both_solvers_give_the_lowest_frequencies_of_the_plain_laplacian(monkeypatch):
    squares = np.square(SPHERE[:, None] - SPHERE).sum(2).astype(float)
    linked = squares <= np.sort(squares)[:, 29:30]
    weights = np.exp(-squares) * (linked | linked.T)
    plain = np.linalg.eigh(np.diag(weights.sum(1)) - weights)[1][:, :9]
    for most in 2048, 100:
        monkeypatch.setattr(aof, "MOST_DENSE_POINTS", most)
        basis = aof.lowest_frequencies(SPHERE, 9)
        assert basis @ basis.T == pytest.approx(plain @ plain.T, abs=1e-5)


def test_momentum_carries_pgd_on_where_the_gradient_ends():
    class Ledge(nn.Module):
        def forward(self, points):
            height = points[..., 1].mean(1)
            score = height.clamp(max=0.01) + (height > 0.04) - 0.5
            return torch.stack([0 * score, score], 1)

    plain, carried = (
        pcrobust.evaluate(Ledge(), [SPHERE], [0], {"name": "pgd", "steps": 20, "momentum": momentum}).success[
            0
        ]
        for momentum in (0, 1)
    )
    assert (plain, carried) == (False, True)


def test_si_adv_by_scores_is_the_plain_search(pointnet):
    samples = Shapes(per_class=1, points=64).load(None).select([0, 3])
    victim = pcrobust.wrap(toys.Shell(TinyPool(), lambda inner, points: inner(points).detach()))
    labels = victim(Clouds.from_arrays(samples.points)).argmax(1)
    attack = {"name": "si_adv", "surrogate": "pointnet"}
    result = pcrobust.evaluate(victim, samples.points, labels, attack)
    for cloud, label, found, queries in zip(
        samples.points, labels[:, None], result.adversarial, result.records["queries"], strict=True
    ):
        points = torch.tensor(cloud)[None].requires_grad_()
        logits, normals = pointnet(points), surface_normals(Clouds.from_arrays([cloud]))[0]
        gradient = torch.autograd.grad(-pcrobust.margin(logits, logits.argmax(1)), points)[0][0]
        along = gradient - (gradient * normals).sum(1, keepdim=True) * normals
        points, lowest, asked = points.detach(), pcrobust.margin(victim(points), label), 1
        for row in along.norm(dim=1).argsort(descending=True)[: along.any(1).sum()]:
            for sign in (1, -1) if lowest > -1e-3 else ():
                tried, asked = points.clone(), asked + 1
                tried[0, row] += sign * 0.32 * along[row] / along[row].norm()
                if (margin := pcrobust.margin(victim(tried), label)) < lowest:
                    points, lowest = tried, margin
                    break
        assert queries == asked > 2 and np.allclose(found, points[0], atol=1e-4)
    assert result.summary["gradient_free"] and not result.summary["no_gradients"]


def test_si_adv_by_scores_keeps_the_contract_and_names_a_bad_surrogate():
    check_attack(SIAdv(surrogate="pointnet"))
    with pytest.raises(pcrobust.InputError, match="surrogate cannot be loaded.*Did you mean 'dgcnn'"):
        SIAdv.parse({"surrogate": "dgcn"}, "attack")


def test_advpc_makes_the_copy_mislead_too(pointnet):
    samples = Shapes(per_class=1, points=256).load(None).select([0, 4, 9])
    clean, labels = Clouds.from_arrays(samples.points), samples.labels

    def copies_right(share):
        attack = AdvPC(rounds=1, steps=25, view_share=share)
        result = pcrobust.evaluate(pointnet, samples.points, labels, attack)
        assert result.success.all()
        copies = attack.view(clean).shown(Clouds.from_arrays(result.adversarial).xyz)
        return (pointnet(copies).argmax(1).numpy() == labels).sum()

    assert copies_right(0.25) == 0 < copies_right(0)
