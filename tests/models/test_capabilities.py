"""A capability that no wrapper has heard of reaches an attack, wherever that is sound."""

import numpy as np
import pytest
import torch

import pcrobust
from pcrobust import InputError
from pcrobust.testing import TinyPool, ragged_clouds


class Talkative(TinyPool):
    @pcrobust.capability(hint=True)
    def heights(self, clouds, factor):
        return factor * clouds.xyz[..., 1]

    @pcrobust.capability()
    def exact_class(self, clouds):
        return self(clouds).argmax(1)


class Hiding(Talkative):
    """Its gradient has to be repaired."""

    def __init__(self):
        super().__init__()
        self.inner = TinyPool()

    def logits(self, clouds):
        return self.inner(clouds.with_xyz(clouds.xyz.detach()))


class Batched(Talkative):
    def logits(self, clouds):
        return super().logits(clouds.with_xyz(clouds.xyz / len(clouds)))


def received(model, defense, capability, *arguments):
    seen = []

    class Asking(pcrobust.Attack):
        name = "asking"
        needs = property(lambda self: frozenset({capability}))

        def run(self, model, clouds, labels, threat, random):
            seen.append(dict(zip(clouds.ids, getattr(model, capability)(clouds, *arguments), strict=True)))
            return clouds

    clouds = [5 * cloud + 2 for cloud in ragged_clouds()]
    labels = [int(model(torch.from_numpy(cloud)[None]).argmax()) for cloud in clouds]
    pcrobust.evaluate(model, clouds, labels, Asking(), defense, threat={"points": 1})
    return clouds, labels, seen


@pytest.mark.parametrize(
    ("model", "defense"),
    [
        (Hiding, None),
        (Batched, None),
        *((Talkative, name) for name in ("none", "sor", "srs", "salient", "dupnet")),
    ],
)
def test_a_hint_passes_the_frame_a_repair_and_each_cleaning_defense(model, defense):
    clouds, _, seen = received(model(), defense, "heights", 3)
    assert len(seen) >= (1 if defense in (None, "none") else 2)
    for name, heights in seen[-1].items():
        cloud = clouds[int(name)]
        np.testing.assert_allclose(heights[: len(cloud)], 3 * cloud[:, 1], rtol=1e-6)


@pytest.mark.parametrize("model", [Talkative, Hiding, Batched])
def test_a_statement_on_answers_passes_what_keeps_the_answers(model):
    _, labels, (seen,) = received(model(), None, "exact_class")
    assert [int(seen[name]) for name in "012"] == labels


@pytest.mark.parametrize(("defense", "capability"), [("sor", "exact_class"), ("partition_vote", "heights")])
def test_it_does_not_pass_where_it_would_be_untrue(defense, capability):
    with pytest.raises(InputError, match=f"needs {capability}"):
        received(Talkative(), defense, capability)
