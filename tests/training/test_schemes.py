import math
from functools import partial
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional

import pcrobust
from pcrobust import InputError, Learner, Recipe, Samples
from pcrobust.geometry.rotations import rotated
from pcrobust.models.weights import read_weights
from pcrobust.nn.layers import Dense, Pointwise, PooledLinear
from pcrobust.plugins.registry import Registry
from pcrobust.suites.choices import choose_model
from pcrobust.testing import TinyPool, ragged_clouds
from pcrobust.training.attacking import attacked_in_training
from pcrobust.training.job import TrainingJob
from pcrobust_builtin.datasets.shapes import Shapes
from pcrobust_builtin.training import thinning
from pcrobust_builtin.training.cutmix import CutMix
from pcrobust_builtin.training.manifold import Manifold
from pcrobust_builtin.training.memory import Memory
from pcrobust_builtin.training.metasets import MetaSets
from tests import toys

CPU = torch.device("cpu")
SCHEMES = [
    {"name": "standard", "angle": 90},
    {"name": "cutmix"},
    {"name": "metasets", "tasks": 2},
    {"name": "manifold", "tasks": 2, "thinning": True, "admitted": 6, "memory": 14},
    {"name": "adversarial", "attack": {"name": "frontier", "mode": "add", "steps": 4, "searches": 1}},
]
NETWORKS = [
    "pointnet",
    "pointnet2",
    "dgcnn",
    "spidercnn",
    {"name": "pointasnl", "adaptive_sampling": True},
    "pointmlp",
]


class SmallNet(pcrobust.Classifier):
    def __init__(self, classes=4):
        super().__init__()
        self.first, self.pool = Pointwise(3, 8), PooledLinear(8, 16)
        self.head = nn.Sequential(Dense(16, 8), nn.Linear(8, classes))

    def logits(self, clouds):
        return self.head(self.pool(clouds.filled(), self.first))


class Small(pcrobust.Network):
    name = "small"

    def build(self, classes):
        return SmallNet(classes)


def learner_for(network, points=32):
    held_out = Samples.of(ragged_clouds(), [0, 1, 2])
    return Learner(network, Recipe(points=points, rotate=False, scale=1, shift=0), held_out, CPU)


def job(scheme, out="w.safetensors", epochs=3):
    chosen = choose_model({"name": "small", "scheme": scheme}, Registry([Small]))
    recipe = Recipe(epochs=epochs, points=32, batch_size=10)
    return TrainingJob(chosen, Shapes(per_class=2, points=32), recipe, Path(out), 0, Path(), CPU)


def spy_on_losses(learner, monkeypatch):
    seen, loss = [], learner.loss
    monkeypatch.setattr(learner, "loss", lambda points, *rest: seen.append(points) or loss(points, *rest))
    return seen


@pytest.mark.parametrize("entry", ["small", *NETWORKS], ids=str)
def test_the_meta_gradient_equals_finite_differences(entry):
    network = Registry([Small]).configure(pcrobust.Model, entry).build(4).double()
    network.density, learner = 1 / 16, learner_for(network)
    points, labels, weights = (
        torch.randn(6, 24, 3).double() / 3,
        torch.arange(6) % 4,
        list(network.parameters()),
    )
    for weight in weights:
        weight.data += 0.01 * torch.randn_like(weight)  # PointNet starts with zeros that hide its T-Nets

    def loss():
        torch.manual_seed(1)  # the same dropout
        return learner.loss_after_step(points, labels, 1e-3)

    direction = [torch.randn_like(weight) for weight in weights]
    slope = sum((g * d).sum() for g, d in zip(torch.autograd.grad(loss(), weights), direction, strict=True))
    ends, size = [], 1e-10 if entry == "pointmlp" else 1e-11  # its slope here is small beside its rounding
    for step in size, -2 * size:
        for weight, along in zip(weights, direction, strict=True):
            weight.data += step * along
        ends.append(loss().item())
    assert float(slope) == pytest.approx((ends[0] - ends[1]) / (2 * size), rel=1e-3)


def test_the_meta_gradient_has_its_second_order_term():
    class Line(pcrobust.Classifier):
        def __init__(self):
            super().__init__()
            self.logit = nn.Parameter(torch.zeros(()))

        def logits(self, clouds):
            return torch.stack([self.logit, 0 * self.logit])[None]

    network = Line()
    learner_for(network).loss_after_step(torch.zeros(1, 1, 3), torch.tensor([0]), rate=2).backward()
    # The loss softplus(-w) has slope -1/2 and curvature 1/4 at 0, so the step lands at 1.
    assert float(network.logit.grad) == pytest.approx((1 - 2 / 4) * -1 / (1 + math.e))


def test_retraction_raises_the_loss_more_than_a_random_rotation_of_equal_angle(pointnet):
    samples = Shapes(per_class=4, points=256).load(None).labelled_for(40, pointnet.class_names)
    points, labels = pcrobust.Clouds.from_arrays(samples.points).xyz, torch.from_numpy(samples.labels)
    rotations, harm = Manifold(steps=1, step_angle=10).worst_rotations(pointnet, points, labels)
    torch.testing.assert_close(
        rotations.diagonal(0, 1, 2).sum(1).float(), torch.full((40,), 1 + 2 * math.cos(math.radians(10)))
    )
    turns = math.radians(10) * functional.normalize(torch.randn(40, 3))
    by_chance = functional.cross_entropy(pointnet(rotated(points, turns)), labels, reduction="none")
    assert harm.mean() > 1.3 * by_chance.mean() and (harm >= by_chance).float().mean() > 0.6


@pytest.mark.parametrize("capacity", [0, 2, 8])
def test_memory_samples_enter_the_loss(capacity, monkeypatch):
    scheme, learner = Manifold(tasks=1, memory=capacity), learner_for(SmallNet())
    batch, seen = Samples.of(toys.rings(4), range(4)), spy_on_losses(learner, monkeypatch)
    scheme.loss(learner, batch)
    stored = learner.state.get("points", torch.zeros(0, 32, 3))
    scheme.loss(learner, batch)
    assert [len(points) for points in seen] == [4, 4, *[4 + min(4, capacity)] * 2]
    assert sorted(seen[-1][4:].tolist()) == sorted(stored.tolist())


def test_the_memory_keeps_its_size_and_prefers_worth():
    state = {}
    for _ in range(30):
        Memory(state, 50, 1).admit(
            torch.zeros(20, 1, 3), torch.arange(20) % 2, 1 + 9.0 * (torch.arange(20) % 2), 10
        )
    assert len(state["labels"]) == 50 and state["labels"].float().mean() > 0.9
    assert len(Memory(state, 50, points=2)) == 0


def test_the_thinnings_keep_what_the_authors_code_keeps():
    sphere = functional.normalize(torch.randn(2048, 3))
    kept = [sum(len(thin(sphere)) for _ in range(10)) / 20480 for thin in thinning.THINNINGS]
    # On a sphere, half the distance from one of its points has the density 2 d, which leaves 1 / (3 gate^2).
    by_gate = [1 / (3 * gate**2) for gate in (1.3, 1.4, 1.6)]
    assert kept == pytest.approx([1, 0.76, 0.64, 0.55, *by_gate, 0.93, 0.89, 0.74], abs=0.02)


def test_soft_sampling_follows_the_validation_losses(monkeypatch):
    learner, losses = learner_for(SmallNet(), points=64), iter([0, 0, 0, 20, 0, 0, 0, 0, 0, 0.0])
    monkeypatch.setattr(learner, "validation_loss", lambda thin: next(losses))
    assert MetaSets().after_epoch(learner).loss == 2
    seen = spy_on_losses(learner, monkeypatch)
    MetaSets().loss(learner, Samples.of(toys.rings(2, 100), [0, 1]))
    assert {len(points[0].unique(dim=0)) for points in seen} == {55}


@pytest.mark.parametrize("mode", ["move", "add", "drop"])
def test_adversarial_trains_on_the_attacks_clouds_and_leaves_the_network_trainable(mode, monkeypatch):
    attack = {"name": "frontier", "mode": mode, "points": 4, "radius": 1, "steps": 8, "searches": 1}
    chosen = choose_model(
        {"name": "pointnet", "scheme": {"name": "adversarial", "attack": attack}}, Registry()
    )
    network, clouds = TinyPool().requires_grad_(), ragged_clouds((32, 33, 34, 35))
    learner, clouds = learner_for(network), torch.stack([torch.from_numpy(cloud[:32]) for cloud in clouds])
    labels, seen = network(clouds).argmax(1), spy_on_losses(learner, monkeypatch)
    learner.attacked = partial(attacked_in_training, chosen.training_attack, learner)
    chosen.scheme.loss(learner, Samples.of(clouds, labels)).backward()
    fall = pcrobust.margin(network(clouds), labels) - pcrobust.margin(network(seen[0]), labels)
    assert (fall[:2] > 0.01).all() and (fall[2:].abs() < 1e-5).all()
    assert network.training and network.head.weight.grad.any()


@pytest.mark.parametrize("scheme", SCHEMES, ids=lambda scheme: scheme["name"])
def test_each_scheme_resumes_exactly_and_makes_as_many_updates(scheme):
    card = job(scheme, "whole.safetensors").run()
    next(job(scheme).epochs())
    job(scheme).run()
    assert Path("whole.safetensors").read_bytes() == Path("w.safetensors").read_bytes()
    assert (card["scheme"]["name"], card["updates"]) == (scheme["name"], 6)
    with pytest.raises(InputError, match="holds other weights"):
        job("standard")


def test_validation_stops_training_and_uses_clouds_that_it_never_saw():
    scheme = {"name": "manifold", "tasks": 1, "stop_below": 100, "validation": 0.2}
    training = job(scheme)
    held_out, used = (set(part.ids) for part in (training.trainer.learner.held_out, training.trainer.samples))
    assert (len(held_out), len(used), held_out | used) == (4, 16, set(training.train.ids))
    assert next(training.epochs()).validation_loss < 100
    assert job(scheme).run()["updates"] == 2  # a resumed run stays stopped


def test_the_command_takes_a_scheme_and_mixed_precision(cli):
    options = "--dataset", "{name: shapes, per_class: 1, points: 32}", "--recipe", "{mixed_precision: true}"
    result = cli("train", "pointnet", "--scheme", "{name: manifold, tasks: 1}", "--epochs", 2, *options)
    assert result.exit_code == 0 and "validation loss" in result.output, result.output
    assert read_weights(Path("pointnet.safetensors")).card["scheme"]["tasks"] == 1


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"name": "pointnet", "scheme": "manyfold"}, "manifold"),
        ({"name": "pointnet", "scheme": {"name": "adversarial", "attack": "pdg"}}, "unknown attack"),
        ({"name": "ceiling", "scheme": "standard"}, "not a pcrobust.Network"),
        ({"name": "pointnet", "trained_on": "shape"}, "unknown dataset"),
    ],
)
def test_slips_are_refused_before_any_training(run_toys, entry, message):
    with pytest.raises(InputError, match=message):
        run_toys({"models": [entry]})


@pytest.mark.parametrize("region", ["nearest", "random"])
def test_cutmix_swaps_points_for_their_matches(region):
    line = torch.arange(40.0)[None, :, None] * torch.tensor([1, 0, 0])
    above = line[:, torch.randperm(40)] + torch.tensor([0, 0.25, 0])
    mixed = CutMix(region=region).mixed(line, above, 12)[0]
    swapped = mixed[:, 1].nonzero()[:, 0]
    assert mixed[:, 0].equal(line[0, :, 0]) and len(swapped) == 12
    assert (swapped.diff() == 1).all() == (region == "nearest")


def test_a_second_label_gets_its_share_of_the_loss():
    learner, points = learner_for(TinyPool()), torch.randn(2, 8, 3)
    first, second = torch.tensor([0, 1]), torch.tensor([3, 2])
    expected = 0.75 * learner.loss(points, first) + 0.25 * learner.loss(points, second)
    torch.testing.assert_close(learner.loss(points, first, second=(second, 0.25)), expected)
