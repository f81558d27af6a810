"""What a training scheme works with."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from pcrobust.clouds import Clouds
from pcrobust.data.samples import Samples
from pcrobust.models.borrowing import borrowed
from pcrobust.models.classifier import Classifier
from pcrobust.plugins.recipe import Recipe
from pcrobust.support.batching import per_cloud


class Learner:
    """The network in training. `state` holds the scheme's own tensors, and is saved with each checkpoint."""

    def __init__(self, network: Classifier, recipe: Recipe, held_out: Samples, device: torch.device) -> None:
        self.network, self.recipe, self.held_out, self.device = network, recipe, held_out, device
        self.state: dict[str, Tensor] = {}
        self.points = recipe.points  # per cloud, in this update
        self.rate_share = 1.0  # this update's learning rate, as a share of the highest
        self.tally = torch.zeros(3, device=device)  # clouds, their summed loss, and how many were right
        # For an `AttackScheme`: what its attack makes of some samples, each within the threat.
        self.attacked: Callable[[Samples], list[np.ndarray]]
        self._scored = _Scored(network)

    def batch(self, samples: Samples) -> tuple[Tensor, Tensor]:
        """Augmented clouds (B, `points`, 3 + C) and their labels."""
        clouds = self.recipe.augment(resampled(samples.points, self.points))
        return clouds.to(self.device), torch.from_numpy(samples.labels).to(self.device)

    def loss(
        self,
        points: Tensor,
        labels: Tensor,
        weights: dict[str, Tensor] | None = None,
        second: tuple[Tensor, float] | None = None,
    ) -> Tensor:
        """The mean cross-entropy plus the network's penalty, with its own parameters or with `weights`.

        For mixed clouds, `second` has their other labels, and the share of the cross-entropy that those get.
        """
        error = partial(functional.cross_entropy, label_smoothing=self.recipe.label_smoothing)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.recipe.mixed_precision):
            logits, penalty = functional_call(self._scored, weights or {}, Clouds.from_tensor(points))
            loss = error(logits, labels)
            if second:
                loss = loss.lerp(error(logits, second[0]), second[1])
        loss = loss + penalty
        self.tally[0] += len(labels)
        self.tally[1:] += torch.stack([loss.detach() * len(labels), (logits.argmax(1) == labels).sum()])
        return loss

    def loss_after_step(self, points: Tensor, labels: Tensor, rate: float) -> Tensor:
        """The loss after one gradient step on it. Its gradient passes through that step."""
        weights = {name: weight for name, weight in self._scored.named_parameters() if weight.requires_grad}
        with sdpa_kernel(SDPBackend.MATH):  # fused attention has no second derivative
            before = self.loss(points, labels)
        slopes = torch.autograd.grad(
            before, list(weights.values()), create_graph=True, materialize_grads=True
        )
        stepped = {
            name: weight.sub(slope, alpha=rate)
            for (name, weight), slope in zip(weights.items(), slopes, strict=True)
        }
        return self.loss(points, labels, stepped)

    @contextmanager
    def frozen(self) -> Iterator[Classifier]:
        """The network as an attack will meet it: in eval mode, with no gradients for its parameters."""
        with borrowed(self.network, self.device):
            yield self.network

    @torch.no_grad()
    def validation_loss(self, transform: Callable[[Tensor], Tensor]) -> float:
        """The mean cross-entropy on the held-out clouds, each (n, 3 + C) changed by `transform`."""
        clouds = [
            transform(resampled([cloud], self.recipe.points)[0]).numpy() for cloud in self.held_out.points
        ]
        labels = torch.from_numpy(self.held_out.labels).to(self.device)

        def losses(batch: list[int]) -> Tensor:
            logits = self.network(Clouds.from_arrays([clouds[i] for i in batch], device=self.device))
            return functional.cross_entropy(logits, labels[batch], reduction="none")

        with self.frozen() as network:
            return float(per_cloud(losses, clouds, network.batch_points(self.device)).mean())


def resampled(clouds: Sequence[np.ndarray], points: int) -> Tensor:
    """(B, `points`, 3 + C): a random subset of each cloud. A small cloud repeats its points."""
    subsets = [cloud[np.resize(torch.randperm(len(cloud)).numpy(), points)] for cloud in clouds]
    return torch.from_numpy(np.stack(subsets)).float()


class _Scored(nn.Module):
    """`functional_call` reaches only `forward`."""

    def __init__(self, network: Classifier) -> None:
        super().__init__()
        self.network = network

    def forward(self, clouds: Clouds) -> tuple[Tensor, Tensor]:
        return self.network.logits_and_penalty(clouds)
