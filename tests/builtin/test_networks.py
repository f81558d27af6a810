"""What every built-in network must do."""

import re
from functools import partial

import numpy as np
import pytest
import torch

import pcrobust
from pcrobust import Clouds, InputError
from pcrobust.judging.predictions import predict
from pcrobust.models.weights import read_weights
from pcrobust.plugins.registry import Registry
from pcrobust_builtin.datasets.modelnet40 import ModelNet40
from pcrobust_builtin.datasets.shapes import Shapes
from pcrobust_builtin.models.kernel_density import kernel_density
from tests.reference.copies import PLAIN, SAMPLING, SHIPPED, frozen_network, plain_copy, with_statistics_of

every_network = pytest.mark.parametrize("name", PLAIN)
every_shipped = pytest.mark.parametrize("name", SHIPPED)


def plugin(entry):
    return Registry().configure(pcrobust.Model, entry)


def with_random_statistics(network):
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d):
            module.weight.data.normal_()  # about half are negative
            module.bias.data.normal_(0, 0.3)
            module.running_mean.normal_(0, 0.3)
            module.running_var.uniform_(0.5, 2)
    return network.eval()


def logits_and_gradient(network, points):
    points = points.clone().requires_grad_()
    logits = network(points)
    weights = torch.linspace(-1, 1, logits.numel(), dtype=logits.dtype).view_as(logits)
    return logits, torch.autograd.grad(logits, points, weights)[0]


def assert_same_function(fast, plain, points):
    ours, theirs = logits_and_gradient(fast, points), logits_and_gradient(plain, points)
    assert theirs[1].abs().max() > 1e-4
    torch.testing.assert_close(ours, theirs, atol=1e-8, rtol=0)


def accuracy(network, samples):
    return np.mean(predict(network, samples, torch.device("cpu"), 0).prediction == samples.labels)


@pytest.mark.parametrize(
    ("entry", "count"),
    [
        ("pointnet", 3_471_473),
        ({"name": "pointnet", "feature_transform": False}, 1_614_129),
        ("pointnet2", 1_475_688),
        ({"name": "pointnet2", "multi_scale": True}, 1_747_368),
        ("dgcnn", 1_809_576),
        ("spidercnn", 5_844_696),
        ("pointasnl", 3_359_368),
        ({"name": "pointasnl", "adaptive_sampling": True}, 3_395_396),
        ("pct", 2_876_136),
        ("curvenet", 2_140_672),
        ("pointmlp", 716_232),
        ({"name": "pointmlp", "elite": False}, 13_238_504),
        ("pointconv", 19_569_657 - 3 * 64),  # the published count is with normals
    ],
)
def test_parameter_count(entry, count):
    assert sum(p.numel() for p in plugin(entry).build(40).parameters()) == count


@every_shipped
def test_trained_weights_match_the_plain_network(name):
    fast = pcrobust.load_model(name).double()
    assert_same_function(fast, plain_copy(fast), torch.rand(2, 1024, 3, dtype=torch.float64) - 0.5)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("pointnet", {}),
        ("pointnet", {"feature_transform": False, "channels": 6}),
        ("pointnet2", {}),
        ("pointnet2", {"multi_scale": True, "channels": 6}),
        ("dgcnn", {}),
    ],
)
def test_a_checkpoint_with_random_statistics_matches_the_plain_network(name, options):
    plain = with_random_statistics(PLAIN[name](7, **options)).double()
    torch.save(torch.nn.DataParallel(plain).state_dict(), "model.t7")
    points = torch.rand(2, 600, options.get("channels", 3), dtype=torch.float64) - 0.5
    assert_same_function(pcrobust.load_model(name, "model.t7").double(), plain.cpu(), points)


@pytest.mark.parametrize(
    ("entry", "options"),
    [({"name": "spidercnn"}, {}), ({"name": "pointasnl", "adaptive_sampling": True}, {"adaptive": True})],
)
def test_random_weights_match_the_plain_network(entry, options):
    fast = with_random_statistics(plugin(entry).build(40)).double()
    fast.name = entry["name"]
    assert_same_function(fast, plain_copy(fast, **options), torch.rand(2, 600, 3, dtype=torch.float64) - 0.5)


@pytest.mark.parametrize(
    ("name", "options", "sizes"),
    [
        ("pct", {}, [600]),
        ("curvenet", {}, [1024, 900]),  # it resamples only the second
        ("pointmlp", {}, [600]),
        ("pointconv", {"channels": 6}, [600]),
        ("pointconv", {"if_defense": True}, [600]),
    ],
    ids=str,
)
def test_a_deep_checkpoint_matches_the_plain_network(name, options, sizes):
    points = torch.rand(3, sizes[0], options.get("channels", 3)) - 0.5
    plain = with_statistics_of(points, with_random_statistics(PLAIN[name](7, **options)))
    torch.save({"net": torch.nn.DataParallel(plain).state_dict()}, "model.pth")
    fast = pcrobust.load_model(name, "model.pth").double()
    for size in sizes:
        assert_same_function(fast, plain.cpu().double(), points[:1, :size].double())


def test_if_defense_names_the_head_of_dgcnn_differently():
    plain = with_random_statistics(PLAIN["dgcnn"]())
    state = {re.sub(r"^(linear[12])", r"\1.0", key): value for key, value in plain.state_dict().items()}
    state |= {key.replace("bn6", "linear1.1").replace("bn7", "linear2.1"): v for key, v in state.items()}
    torch.save(state, "dgcnn.pth")
    points = torch.rand(2, 20, 3)
    torch.testing.assert_close(pcrobust.load_model("dgcnn", "dgcnn.pth")(points), plain(points))


@every_network
def test_the_other_networks_refuse_its_weights(name):
    torch.save(PLAIN[name]().state_dict(), "other.pth")
    for other in PLAIN.keys() - {name}:  # PointConv has all of PointNet++'s tensor names, and more
        with pytest.raises(InputError, match="another network|unknown tensors, sa1.weightnet"):
            pcrobust.load_model(other, "other.pth")


def test_pointmlp_reads_its_form_from_the_weights():
    plain, points = with_random_statistics(PLAIN["pointmlp"](elite=False)), torch.rand(1, 600, 3)
    torch.save({"net": plain.state_dict()}, "full.pth")
    with torch.no_grad():
        torch.testing.assert_close(pcrobust.load_model("pointmlp", "full.pth")(points), plain(points))
    with pytest.raises(InputError, match="of the full form"):
        pcrobust.load_model("pointmlp", "full.pth", elite=True)


def test_a_published_pointmlp_checkpoint_recognises_modelnet(real_data):
    path = real_data / "checkpoints" / "pointmlp_elite.pth"
    if not path.exists():
        pytest.skip(f"needs {path}")
    samples = ModelNet40().load(real_data / "modelnet40").sample(0, 32)
    assert accuracy(pcrobust.load_model("pointmlp", path), samples) >= 0.7


def test_pointmlp_has_a_gradient_where_all_points_are_equal():
    assert logits_and_gradient(plugin("pointmlp").build(4).eval(), torch.ones(1, 30, 3))[1].isfinite().all()


def test_kernel_density_and_its_derivatives():
    xyz, mask = (
        torch.tensor([[[0.0, 0, 0], [0, 2, 0], [0, 0, 1]]]).double(),
        torch.tensor([[True, True, False]]),
    )
    density = partial(kernel_density, mask=mask, bandwidth=2)
    assert density(xyz)[0, :2, 0].tolist() == pytest.approx([(1 + np.exp(-0.5)) / 2 / 5] * 2)
    assert torch.autograd.gradcheck(density, xyz.requires_grad_())
    assert torch.autograd.gradgradcheck(density, xyz)


def test_single_scale_weights_are_not_passed_off_as_multi_scale():
    with pytest.raises(InputError, match="they are single-scale"):
        pcrobust.load_model("pointnet2", multi_scale=True)


@every_shipped
def test_the_float32_path_matches_the_plain_network_and_repeats(name):
    fast = pcrobust.load_model(name)
    points = Clouds.from_arrays(Shapes(per_class=1).load(None).points[:3]).xyz
    points = points + 1e-3 * torch.randn_like(points)  # on a flat face, any point may win a maximum
    ours, theirs = logits_and_gradient(fast, points), logits_and_gradient(plain_copy(fast), points)
    # Rounding may swap a neighbour at the edge of a neighbourhood.
    torch.testing.assert_close(ours[0], theirs[0], atol=1e-3 if name == "pointnet" else 0.05, rtol=0)
    assert torch.cosine_similarity(ours[1].flatten(), theirs[1].flatten(), 0) > 0.99
    torch.testing.assert_close(logits_and_gradient(fast, points), ours, atol=0, rtol=0)


@every_network
def test_padding_changes_neither_logits_nor_gradients(name, monkeypatch):
    sizes = 724, 1024, 1056, 12
    if name in SAMPLING:
        monkeypatch.setattr(pcrobust.Classifier, "density", 1 / 8)
        sizes = 90, 128, 132, 5
    clouds = Clouds.from_arrays([np.random.default_rng(size).uniform(0.1, 0.6, (size, 3)) for size in sizes])
    network = frozen_network(name, clouds.filled()).double()
    xyz = clouds.xyz.double().requires_grad_()
    together = network(clouds.with_xyz(xyz))
    (gradient,) = torch.autograd.grad(together[:, 0].sum(), xyz)
    for index, size in enumerate(clouds.lengths):
        alone = network(xyz[index, None, :size])[0]
        torch.testing.assert_close(together[index], alone)
        torch.testing.assert_close(gradient[index], torch.autograd.grad(alone[0], xyz)[0][index])


@pytest.mark.parametrize("mode", ["move", "add"])
@every_shipped
def test_the_minimal_attack_lowers_the_margin(name, mode):
    network, samples = pcrobust.load_model(name), Shapes(per_class=1).load(None).select([4])
    attack = {"name": "minimal", "mode": mode, "steps": 15}
    (after,) = pcrobust.evaluate(network, samples.points, samples.labels, attack).adversarial
    logits = network(Clouds.from_arrays([samples.points[0], after]))
    before, after = pcrobust.margin(logits, torch.from_numpy(samples.labels).repeat(2))
    assert after < 0.8 * before


@every_shipped
def test_the_shipped_weights_recognise_the_shapes(name):
    assert accuracy(pcrobust.load_model(name), Shapes().load(None)) >= 0.8


@every_shipped
def test_the_shipped_weights_score_what_their_card_says(name, real_data):
    samples, card = (
        ModelNet40().load(real_data / "modelnet40"),
        read_weights(plugin(name).shipped_weights).card,
    )
    assert len(samples) == card["test_clouds"] == 2468
    assert card["test_accuracy"] >= {"pointasnl": 0.84, "spidercnn": 0.8}.get(name, 0.86)
    recipe = pcrobust.Recipe(**card["recipe"] | {"mixed_precision": False})
    assert recipe.model_dump() == plugin(name).short_recipe.model_dump()
    # A sample keeps this quick. Its standard error is about 0.018.
    measured = accuracy(pcrobust.load_model(name), samples.sample(0, 300))
    assert measured == pytest.approx(card["test_accuracy"], abs=0.05)
