"""Each defense's defining property."""

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree
from torch import nn

import pcrobust
from pcrobust import Clouds, InputError
from pcrobust_builtin.defenses.dupnet import DUPNet
from pcrobust_builtin.defenses.punet import SHIPPED_WEIGHTS, PUNet, load_punet
from pcrobust_builtin.defenses.salient import SalientRemoval
from pcrobust_builtin.defenses.sor import OutlierRemoval
from pcrobust_builtin.defenses.srs import RandomSampling
from pcrobust_builtin.training import punet as training
from tests.reference.punet import PlainPUNet
from tests.toys import Ceiling, rings


def cleaned(defense, cloud, model=None):
    return defense.defend(pcrobust.wrap(model or Ceiling())).clean(Clouds.from_arrays([cloud])).to_arrays()[0]


@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.parametrize(
    ("preset", "k", "alpha", "power", "ddof"), [("if_defense", 2, 1.1, 2, 1), ("liu", 10, 1, 1, 0)]
)
def test_sor_equals_its_definition(preset, k, alpha, power, ddof, offset):
    cloud = (np.random.default_rng(0).normal(size=(500, 3)) + offset).astype(np.float32)
    isolation = (KDTree(cloud).query(cloud, k + 1)[0][:, 1:] ** power).mean(1)
    expected = cloud[isolation <= isolation.mean() + alpha * isolation.std(ddof=ddof)]
    assert 400 < len(expected) < 500
    np.testing.assert_array_equal(cleaned(OutlierRemoval(preset=preset), cloud), expected)


def test_sor_keeps_an_even_ring_and_drops_a_stray_point():
    angles = np.linspace(0, 2 * np.pi, 50, endpoint=False)
    ring = np.stack([np.cos(angles), 0 * angles, np.sin(angles)], 1).astype(np.float32)
    np.testing.assert_array_equal(cleaned(OutlierRemoval(), ring), ring)
    np.testing.assert_array_equal(cleaned(OutlierRemoval(), np.vstack([[0, 1, 0], ring])), ring)


def test_salient_removal_drops_the_points_that_any_class_depends_on():
    class Extremes(nn.Module):
        def forward(self, points):
            return torch.stack([points[..., 1].amax(1), -3 * points[..., 1].amin(1)], 1)

    ring = rings(1)[0]
    np.testing.assert_array_equal(cleaned(SalientRemoval(points=1), ring, Extremes()), np.delete(ring, 16, 0))
    np.testing.assert_array_equal(
        cleaned(SalientRemoval(points=2), ring, Extremes()), np.delete(ring, [0, 16], 0)
    )


def test_srs_drops_every_point_equally_often_and_never_more_than_half():
    clouds = Clouds.from_tensor(torch.arange(10.0)[None, :, None].expand(2000, -1, 3))
    kept = RandomSampling(points=3).thinned(clouds)
    assert (kept.lengths == 7).all()
    np.testing.assert_allclose(np.bincount(kept.xyz[..., 0].flatten().int()) / 2000, 0.7, atol=0.04)
    assert (RandomSampling().thinned(clouds).lengths == 5).all()


@pytest.mark.parametrize(("size", "scale"), [(1024, 1), (700, 1000), (1500, 1)])
def test_dupnet_removes_an_outlier_and_fills_the_surface(size, scale):
    surface = training.dense_shapes("test", 1)[4].numpy() * scale
    dense = cleaned(DUPNet(), np.vstack([surface[: size - 1], [[0, 2 * scale, 0]]]))
    assert dense.shape == (4096, 3)
    assert KDTree(surface).query(dense)[0].max() < 0.1 * scale
    assert (
        KDTree(dense).query(surface)[0].mean() < 0.9 * KDTree(surface[:size]).query(surface[size:])[0].mean()
    )


def test_a_public_checkpoint_gives_the_plain_networks_output(tmp_path):
    plain = PlainPUNet().double()
    torch.save(plain.checkpoint(), "public.pth")
    points = training.dense_shapes("test", 1)[:1, :256].double() / 2
    torch.testing.assert_close(
        load_punet(tmp_path / "public.pth").double()(points), plain(points), atol=1e-6, rtol=0
    )


def test_other_weights_are_refused():
    torch.save(nn.Linear(2, 2).state_dict(), "other.pth")
    with pytest.raises(InputError, match="not those of a PU-Net"):
        DUPNet(weights="other.pth").defend(pcrobust.wrap(Ceiling()))


def test_learned_offsets_become_coordinates_exactly():
    network, points = training.network_for_offsets(), torch.rand(1, 64, 3) * 2 - 1
    expected = points.repeat(1, 4, 1) + training.OFFSET_UNIT * network(points)
    torch.testing.assert_close(training.with_coordinates(network)(points), expected)
    assert sum(p.numel() for p in PUNet().parameters()) == 814_307


def test_the_shipped_upsampler_is_as_good_as_the_public_one(real_data):
    public = real_data / "checkpoints" / "pu-in_1024-up_4.pth"
    if not public.exists():
        pytest.skip(f"needs {public}")
    ours, theirs = (training.held_out_error(load_punet(path), 1) for path in (SHIPPED_WEIGHTS, public))
    assert ours < 1.2 * theirs
