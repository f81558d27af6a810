"""The salient point removal of Liu, Yu and Su (ICIP 2019)."""

import torch
from pydantic import PositiveInt
from torch import Tensor

from pcrobust import Classifier, Clouds, Defense, InputError, preprocess
from pcrobust_builtin.defenses.dropping import drop_highest


class SalientRemoval(Defense):
    """Drops the points to which any class's logit is most sensitive."""

    name = "salient"

    points: PositiveInt = 100
    """How many points to drop; never more than half of a cloud."""

    def defend(self, model: Classifier) -> Classifier:
        def clean(clouds: Clouds) -> Clouds:
            return drop_highest(clouds, saliency(model.stand_in(), clouds), self.points)

        return preprocess(model, clean, random=False)


def saliency(model: Classifier, clouds: Clouds) -> Tensor:
    """(B, N): the largest gradient norm over the classes. It takes one backward pass for each."""
    with torch.inference_mode(False), torch.enable_grad():
        # Tensors made in inference mode cannot enter a graph; copies can.
        clouds = Clouds(
            clouds.xyz.detach().clone().requires_grad_(), clouds.lengths.clone(), clouds.ids, clouds.extra
        )
        logits = model(clouds)
        if not logits.requires_grad:
            raise InputError("salient point removal needs a model with input gradients")
        largest = torch.zeros_like(clouds.xyz[..., 0])
        for logit in logits.sum(0):
            (gradient,) = torch.autograd.grad(logit, clouds.xyz, retain_graph=True)
            largest = largest.maximum(gradient.norm(dim=-1))
    return largest
