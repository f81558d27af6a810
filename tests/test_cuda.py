"""What only a real GPU can show. tests/gpu.sh runs these."""

import pytest
import torch

import pcrobust
from pcrobust.support.devices import exact_float32
from pcrobust_builtin.datasets.shapes import Shapes
from tests.reference.copies import PLAIN, frozen_network

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICE = "cuda"


@pytest.fixture(scope="module")
def samples():
    return Shapes(per_class=1, points=512).load(None)


def evaluated(model, samples, attack, defense, device):
    return pcrobust.evaluate(
        model, samples.points, samples.labels, attack, defense, class_names=samples.class_names, device=device
    )


@pytest.mark.parametrize("name", PLAIN)
def test_logits_and_gradients_equal_the_cpus(name, samples):
    network = frozen_network(name, pcrobust.Clouds.from_arrays(samples.points[:4]).xyz).double()

    def on(device):
        points = pcrobust.Clouds.from_arrays(samples.points[:4], device=device).xyz.double().requires_grad_()
        with exact_float32(points.device):
            logits = network.to(device)(points)
            return logits.cpu(), torch.autograd.grad(logits[:, 0].sum(), points)[0].cpu()

    torch.testing.assert_close(on(DEVICE), on("cpu"))


@pytest.mark.parametrize(
    ("attack", "defense"),
    [
        *(({"name": "frontier", "mode": mode, "steps": 12}, None) for mode in ("move", "add", "drop")),
        *(({"name": "minimal", "mode": mode, "steps": 60}, None) for mode in ("move", "add")),
        *(
            ({"name": name, "rounds": 1, "steps": 20}, None)
            for name in ("xiang", "sinks", "geoa3", "aof", "advpc", "hit_adv")
        ),
        *(({"name": name, "steps": 20}, None) for name in ("knn", "si_adv")),
        *(({"name": name, "queries": 30}, None) for name in ("random_search", "rotation")),
        *(({"name": name, "points": 30}, None) for name in ("wicker", "saliency")),
        *((name, None) for name in ("sticks", "corruption")),
        *(
            ({"name": "pgd", "steps": 3}, name)
            for name in ("sor", "salient", "srs", "dupnet", "partition_vote")
        ),
    ],
    ids=str,
)
def test_attacks_and_defenses_do_as_well_as_on_the_cpu(attack, defense, samples, pointnet):
    there, here = (
        evaluated(pointnet, samples, attack, defense, device).summary for device in (DEVICE, "cpu")
    )
    assert there["robust_accuracy"] == pytest.approx(here["robust_accuracy"], abs=0.21)


@pytest.mark.parametrize("scheme", ["standard", "cutmix", "metasets", "manifold", "adversarial"])
def test_training_runs(cli, scheme):
    data = "{name: shapes, per_class: 2, points: 64}"
    result = cli(
        "train", "pointnet", "--scheme", scheme, "--dataset", data, "--epochs", 2, "--device", DEVICE
    )
    assert result.exit_code == 0, result.output
