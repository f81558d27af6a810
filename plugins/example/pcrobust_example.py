import torch
from torch import Tensor

from pcrobust import Attack, Classifier, CloudRandom, Clouds, Threat, hookimpl, margin


class Nudge(Attack):
    """Moves the points with the steepest gradients by one radius."""

    name = "nudge"

    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        xyz = clouds.xyz.clone().requires_grad_()
        (gradient,) = torch.autograd.grad(margin(model(clouds.with_xyz(xyz)), labels).sum(), xyz)
        rank = gradient.norm(dim=-1, keepdim=True).argsort(1, descending=True).argsort(1)
        step = (threat.radius or 0.1) * torch.nn.functional.normalize(gradient, dim=-1)
        return clouds.with_xyz(clouds.xyz - step * (rank < (threat.points or 10)))


@hookimpl
def pcrobust_attacks() -> list[type[Attack]]:
    return [Nudge]
