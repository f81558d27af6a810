import random

import numpy as np
import pytest
import torch
from torch import nn

import pcrobust
from pcrobust import Clouds, EvaluationError, InputError
from tests.toys import Ceiling, Misbehave, rings


class Around(Ceiling):
    def __init__(self, before=lambda x: x, after=lambda y: y):
        super().__init__()
        self.before, self.after = before, after

    def forward(self, points):
        return self.after(super().forward(self.before(points)))


@pytest.mark.parametrize(
    "after",
    [
        lambda y: (y.log_softmax(1), None),
        lambda y: {"logits": y},
        lambda y: y.softmax(1),
        lambda y: y.squeeze(),
    ],
    ids=["tuple of log-probabilities", "dict", "probabilities", "squeezed"],
)
def test_every_output_form_gives_the_same_margins(after):
    points, labels = torch.from_numpy(rings(1)), torch.tensor([0])
    margins = pcrobust.margin(pcrobust.wrap(Around(after=after))(points), labels)
    assert margins.item() == pytest.approx(4, abs=1e-4)


def test_a_module_never_sees_padding():
    class Mean(nn.Module):
        def forward(self, points):
            return points.mean(2)

    arrays = [rings(1, size)[0] + size for size in (8, 4, 8, 6)]
    logits = pcrobust.wrap(Mean(), layout="BCN")(Clouds.from_arrays(arrays))
    torch.testing.assert_close(logits[:, 0], torch.tensor([8.0, 4, 8, 6]))


def test_a_wrong_layout_names_the_fix():
    module = nn.Sequential(nn.Conv1d(3, 2, 1), nn.AdaptiveMaxPool1d(1), nn.Flatten())
    with pytest.raises(InputError, match="layout='BCN'"):
        pcrobust.evaluate(module, rings(2), [0, 0])


def test_nan_scores_give_no_verdict():
    with pytest.raises(EvaluationError, match="NaN"):
        pcrobust.evaluate(Around(after=lambda y: y * torch.nan), rings(2), [0, 0])


def test_a_random_model_is_noticed_and_judged_by_majority():
    erratic = Around(after=lambda y: y.flip(1) if random.random() < 0.1 else y)
    summary = pcrobust.evaluate(erratic, rings(320), [0] * 320, Misbehave(how="noise")).summary
    assert (summary["random_model"], summary["clean_accuracy"], summary["success_rate"]) == (True, 1, 0)


@pytest.mark.parametrize("attack", [{"name": "minimal", "steps": 3}, Misbehave(how="crash")])
def test_the_model_and_global_random_state_are_left_as_they_came(attack):
    module = nn.Sequential(
        nn.Conv1d(3, 2, 1), nn.BatchNorm1d(2), nn.Dropout(), nn.AdaptiveMaxPool1d(1), nn.Flatten()
    )
    module[0].bias.requires_grad_(False)
    module[3].eval()

    def state():
        return (
            [part.training for part in module.modules()],
            [(p.requires_grad, p.grad) for p in module.parameters()],
            [tensor.tolist() for tensor in module.state_dict().values()],
            (torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()),  # noqa: NPY002
        )

    before = state()
    try:
        summary = pcrobust.evaluate(pcrobust.wrap(module, "BCN"), [*rings(1)] * 2, [0, 1], attack).summary
        assert (summary["attacked"], summary["random_model"]) == (1, False)
    except ZeroDivisionError:
        assert isinstance(attack, Misbehave)
    assert state() == before
