"""One network behind each calling convention, export format and frame, with the real libraries."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import pcrobust
from pcrobust import Clouds, InputError
from pcrobust_builtin.datasets.shapes import Shapes

SIZE = 48


class Bare(nn.Module):
    def __init__(self):
        super().__init__()
        self.points = nn.Sequential(nn.Linear(3, 16), nn.ReLU(), nn.Linear(16, 32))
        self.head = nn.Sequential(nn.BatchNorm1d(32), nn.Linear(32, 40))

    def forward(self, points):
        return self.head(self.points(points).amax(1))


class Shell(nn.Module):
    def __init__(self, bare, call):
        super().__init__()
        self.bare, self.call = bare, call

    def forward(self, *arguments):
        return self.call(self.bare, *arguments)


def flat(bare, pos, batch):
    return bare.head(
        torch.stack([part.amax(0) for part in bare.points(pos).split(batch.bincount().tolist())])
    )


def geometric(bare, data):
    """Every point sends a message to its cloud's origin, which keeps their maximum."""
    from torch_geometric.nn import PointNetConv

    layer = PointNetConv(add_self_loops=False)
    layer.local_nn = bare.points  # the constructor would reset its weights
    edges = torch.stack([torch.arange(data.num_nodes), data.batch])
    return bare.head(layer(None, (data.pos, data.pos.new_zeros(data.num_graphs, 3)), edges))


def exported(bare, dynamic=False):
    axes = {0: torch.export.Dim("batch", max=3), 1: torch.export.Dim("points")}
    return torch.export.export(bare, (torch.rand(3, SIZE, 3),), dynamic_shapes=(axes,) if dynamic else None)


def from_pt2(bare):
    torch.export.save(exported(bare), "net.pt2")
    return pcrobust.load_model("module", program="net.pt2")


def from_onnx(bare):
    torch.onnx.export(bare, (torch.rand(3, SIZE, 3),), "net.onnx", verbose=False)
    return pcrobust.load_model("module", program="net.onnx")


ANY_SIZE = {
    "flat": lambda bare: pcrobust.wrap(Shell(bare, flat), "flat"),
    "pyg": lambda bare: pcrobust.wrap(Shell(bare, geometric), "pyg"),
    "dict": lambda bare: pcrobust.wrap(Shell(bare, lambda net, d: net(d["xyz"].mT)), "BCN", input="xyz"),
    "flat dict": lambda bare: pcrobust.wrap(
        Shell(bare, lambda net, d: flat(net, d["coord"], d["batch"])), "flat", input="coord"
    ),
    "exported": lambda bare: pcrobust.wrap(exported(bare, dynamic=True)),
}
ONE_SIZE = {"exported module": lambda bare: exported(bare).module(), "pt2": from_pt2}


@pytest.fixture(scope="module")
def samples():
    return Shapes(per_class=2, points=SIZE).load(None)


@pytest.fixture(scope="module")
def bare(samples):
    torch.manual_seed(0)
    network, points = Bare(), torch.from_numpy(np.stack(samples.points))
    optimiser = torch.optim.Adam(network.parameters(), 0.02)
    for _ in range(100):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(points), torch.from_numpy(samples.labels)).backward()
        optimiser.step()
    return network.eval()


def robust_accuracy(model, samples, mode="move"):
    attack = {"name": "frontier", "mode": mode, "points": 4, "radius": 0.3, "effort": 0.25}
    return pcrobust.evaluate(model, samples.points, samples.labels, attack).summary


@pytest.fixture(scope="module")
def bare_summary(bare, samples):
    summary = robust_accuracy(bare, samples)
    assert summary["robust_accuracy"] <= summary["clean_accuracy"] - 0.3
    return summary


@pytest.mark.parametrize("form", ANY_SIZE)
def test_logits_and_gradients_on_clouds_of_differing_sizes(form, bare):
    clouds = Clouds.from_arrays([np.random.default_rng(n).normal(size=(n, 3)) for n in (20, 9, 20, 20, 20)])

    def answer(model):
        xyz = clouds.xyz.clone().requires_grad_()
        logits = model(clouds.with_xyz(xyz))
        return logits, torch.autograd.grad(logits[:, 0].sum(), xyz)[0]

    torch.testing.assert_close(
        answer(ANY_SIZE[form](bare)), answer(pcrobust.wrap(bare)), atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize("make", [*ONE_SIZE.values(), from_onnx], ids=[*ONE_SIZE, "onnx"])
def test_a_fixed_batch_is_filled_up_and_a_fixed_size_rules_out_adding(make, bare, samples):
    model = pcrobust.wrap(make(bare)).eval()
    for count in 1, 3, 7:
        points = torch.randn(count, SIZE, 3)
        torch.testing.assert_close(model(points), bare(points), atol=1e-4, rtol=1e-4)
    with pytest.raises(InputError, match=f"cannot add points: .* exported for exactly {SIZE} points"):
        robust_accuracy(model, samples, "add")


@pytest.mark.parametrize("form", ["flat", "pyg", "dict", *ONE_SIZE])
def test_the_attack_does_as_well_as_on_the_bare_module(form, bare, samples, bare_summary):
    summary = robust_accuracy((ANY_SIZE | ONE_SIZE)[form](bare), samples)
    assert not summary["no_gradients"]
    assert summary["robust_accuracy"] == pytest.approx(bare_summary["robust_accuracy"], abs=0.11)


def test_an_onnx_file_is_attacked_by_its_scores(bare, samples):
    summary = robust_accuracy(from_onnx(bare), samples)
    assert summary["no_gradients"] and summary["successes"] >= 4


def test_points_lets_a_fixed_size_be_added_to(bare, samples):
    assert robust_accuracy(pcrobust.wrap(exported(bare), points=SIZE), samples, "add")["successes"]


@pytest.mark.parametrize("name", ["net.pt2", "net.onnx"])
def test_a_damaged_program_is_named(name):
    Path(name).write_bytes(b"nothing")
    with pytest.raises(InputError, match=f"{name} is damaged"):
        pcrobust.load_model("module", program=name)


def test_a_program_never_loads_as_weights(bare):
    torch.export.save(exported(bare), "net.pt2")
    with pytest.raises(InputError, match="name it as `program`"):
        pcrobust.load_model("pointnet", weights="net.pt2")


def seen(clouds, **frame):
    inputs = []

    def call(_, batch):
        inputs.append(batch)
        return batch.sum(1)

    pcrobust.wrap(Shell(nn.Identity(), call), **frame)(clouds)
    return inputs[0]


@pytest.mark.parametrize(
    ("frame", "point", "normal"),
    [
        ({"up": "z"}, (1, -3, 2), (0, 0, 1)),
        ({"up": "-y"}, (1, -2, -3), (0, -1, 0)),
        ({"heading": 90}, (3, 2, -1), (0, 1, 0)),
        ({"up": "z", "heading": 180, "scale": 0.5}, (-0.5, 1.5, 1), (0, 0, 1)),
    ],
)
def test_the_frame_turns_points_and_normals(frame, point, normal):
    assert seen(torch.tensor([[[1.0, 2, 3, 0, 1, 0]]]), **frame)[0, 0].tolist() == [*point, *normal]


def test_thinning_takes_the_farthest_points_and_repeats_a_small_cloud():
    clouds = Clouds.from_arrays([np.outer(line, [1, 0, 0]) for line in ([0, 1, 2, 9, 5, 8], [1, 2])])
    assert seen(clouds, points=3)[..., 0].tolist() == [[0, 9, 5], [1, 2, 1]]
    large, small = seen(clouds, points=4, sampling="random")[..., 0].tolist()
    assert len(set(large)) == 4 and sorted(small) == [1, 1, 2, 2]


def test_random_thinning_is_known_to_be_random(bare, samples):
    model = pcrobust.wrap(bare, points=24, sampling="random")
    assert pcrobust.evaluate(model, samples.points[:2], samples.labels[:2], "pgd").summary["random_model"]
