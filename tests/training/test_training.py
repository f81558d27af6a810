from pathlib import Path

import pytest
import torch

import pcrobust
from pcrobust import InputError
from pcrobust.models.weights import read_weights
from pcrobust.plugins.recipe import Recipe
from pcrobust.suites.choices import ModelChoice
from pcrobust.training.job import TrainingJob
from pcrobust.training.optimisers import make_optimiser, make_schedule
from pcrobust_builtin.datasets.shapes import Shapes
from pcrobust_builtin.models.pointnet import PointNet
from pcrobust_builtin.training.standard import Standard
from tests.reference.copies import PLAIN

WITH_ADAM = "pointnet", "pointnet2", "spidercnn", "pointasnl"


def job(out, epochs=3):
    model, data = PointNet(feature_transform=False), Shapes(per_class=2, points=32)
    recipe = Recipe(epochs=epochs, points=32, batch_size=10)
    return TrainingJob(
        ModelChoice(model, "", Standard()), data, recipe, Path(out), 0, Path("data"), torch.device("cpu")
    )


def finish(training):
    epochs = [epoch.number for epoch in training.epochs()]
    training.finish()
    return epochs


def test_a_resumed_run_equals_an_unbroken_one():
    assert finish(job("whole.safetensors")) == [1, 2, 3]
    next(job("resumed.safetensors").epochs())
    assert finish(job("resumed.safetensors")) == [2, 3]
    assert Path("whole.safetensors").read_bytes() == Path("resumed.safetensors").read_bytes()
    assert finish(job("resumed.safetensors")) == []
    assert not list(Path().glob("*.checkpoint"))


def test_another_job_neither_resumes_nor_overwrites():
    next(job("w.safetensors").epochs())
    with pytest.raises(InputError, match="another model, data, recipe, scheme or seed"):
        job("w.safetensors", epochs=4)
    finish(job("w.safetensors"))
    with pytest.raises(InputError, match="holds other weights"):
        job("w.safetensors", epochs=4)


def test_augmentation_turns_about_y_alone():
    points = torch.randn(8, 20, 3)
    turned = Recipe(scale=1, shift=0).augment(points)
    torch.testing.assert_close(turned[..., 1], points[..., 1])
    torch.testing.assert_close(turned @ turned.mT, points @ points.mT)
    assert (turned - points).abs().amax((1, 2)).min() > 0.01


def test_the_command_trains_a_network_that_has_learned(cli):
    data = "{name: shapes, per_class: 16, points: 128}"
    result = cli(
        "train", "pointnet", "--dataset", data, "--epochs", 12, "--recipe", "{points: 128, batch_size: 16}"
    )
    assert result.exit_code == 0, result.output
    stored = read_weights(Path("pointnet.safetensors"))
    samples = Shapes(per_class=16, points=128).load(None)
    logits = pcrobust.load_model("pointnet", "pointnet.safetensors")(
        pcrobust.Clouds.from_arrays(samples.points)
    )
    measured = (logits.argmax(1).numpy() == samples.labels).mean()
    assert measured > 0.7
    assert stored.card["test_accuracy"] == pytest.approx(measured, abs=0.01)
    assert stored.tensors["pool.linear.weight"].dtype == torch.float16


@pytest.mark.parametrize("name", PLAIN)
def test_the_published_recipe_runs(cli, name):
    data = "{name: shapes, per_class: 1, points: 24, limit: 2}"
    result = cli("train", name, "--published", "--dataset", data, "--epochs", 1)
    assert result.exit_code == 0, result.output
    recipe = read_weights(Path(f"{name}.safetensors")).card["recipe"]
    assert (recipe["optimiser"], recipe["points"]) == ("adam" if name in WITH_ADAM else "sgd", 24)


def test_the_step_schedule_falls_by_its_factor_and_stops_at_a_hundredth():
    recipe = Recipe(schedule="step", learning_rate=1, step_factor=0.2, step_epochs=2)
    optimiser = make_optimiser(torch.nn.Linear(1, 1), recipe)
    schedule, rates = make_schedule(optimiser, recipe, batches=1), []
    for _ in range(8):
        rates += schedule.get_last_lr()
        optimiser.step()
        schedule.step()
    assert rates == pytest.approx([1, 1, 0.2, 0.2, 0.04, 0.04, 0.01, 0.01])
