"""AOF, the attack on low frequencies of Liu et al. (2022)."""

import numpy as np
import scipy  # its parts load on first use, which keeps every command's start short
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from scipy.spatial import KDTree
from torch import Tensor

from pcrobust import Classifier, CloudRandom, Clouds, Threat
from pcrobust.attacks import hinge
from pcrobust_builtin.attacks.capping import CappedAttack

NEIGHBOURS = 30
START_NOISE = 1e-7
MOST_DENSE_POINTS = 2048  # a dense solver's time grows with the cube


class AOF(CappedAttack):
    """Moves the cloud's coarse shape, until the cloud and that shape alone both mislead."""

    name = "aof"
    authors_cap = 0.18

    frequencies: int = Field(100, ge=1, le=1024)
    """How many of the lowest frequencies of the neighbour graph make the coarse shape."""
    coarse_share: float = Field(0.25, ge=0, le=1)
    """The coarse shape's share of the loss."""
    rounds: PositiveInt = 2
    """Fresh starts."""
    steps: PositiveInt = 200
    """Adam steps in each round."""
    learning_rate: PositiveFloat = 0.01
    """Adam's rate."""
    confidence: NonNegativeFloat = 30.0
    """How far past the boundary it keeps pushing, in logits."""

    @property
    def model_calls(self) -> int:
        return 2 * self.rounds * (self.steps + 1)

    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        goal, clean = self.goal(model, labels), clouds.xyz
        basis = clean.new_zeros(*clouds.mask.shape, self.frequencies)
        for own, points in zip(basis, clouds.to_arrays(), strict=True):
            vectors = lowest_frequencies(points[:, :3], self.frequencies)
            own[: len(vectors), : vectors.shape[1]] = torch.from_numpy(vectors)
        best, least = clean, clean.new_full((len(clouds),), torch.inf)
        for _ in range(self.rounds):
            xyz = clean + START_NOISE * random.normal(*clean.shape[1:]) * clouds.mask[..., None]
            coarse = torch.zeros_like(clean).requires_grad_()
            optimiser = torch.optim.Adam([coarse], lr=self.learning_rate, fused=True)
            for step in range(self.steps + 1):
                fine = xyz - coarse.detach().copy_(basis @ (basis.mT @ xyz))
                whole, alone = model(clouds.with_xyz(coarse + fine)), model(clouds.with_xyz(coarse))
                distance = torch.linalg.vector_norm(xyz - clean, dim=(1, 2))
                misleads = goal.reached(whole) & (goal.reached(alone) | (self.coarse_share == 0))
                better = misleads & (distance < least) & (step > 0)
                least = distance.where(better, least)
                best = xyz.where((better | least.isinf())[:, None, None], best)
                if step < self.steps:
                    losses = [hinge(goal.margin(logits) + self.confidence) for logits in (whole, alone)]
                    optimiser.zero_grad()
                    # The last term keeps a graph where both hinges are flat.
                    (losses[0].lerp(losses[1], self.coarse_share).sum() + 0 * coarse.sum()).backward()
                    optimiser.step()
                    xyz = clean + self.within_cap(coarse.detach() + fine - clean, threat)
        return clouds.with_xyz(best)


def lowest_frequencies(xyz: np.ndarray, count: int) -> np.ndarray:
    """(N, up to `count`): eigenvectors of the Laplacian of the graph that joins points to their nearest."""
    size, k = len(xyz), min(NEIGHBOURS, len(xyz))
    gaps, rows = KDTree(xyz).query(xyz, range(1, k + 1))
    links = scipy.sparse.csr_array(
        (np.exp(-(gaps**2)).ravel(), rows.ravel(), k * np.arange(size + 1)), (size, size)
    )
    laplacian = scipy.sparse.csgraph.laplacian(links.maximum(links.T))
    if size <= MOST_DENSE_POINTS:
        return np.linalg.eigh(laplacian.toarray()).eigenvectors[:, :count].copy()
    start = np.random.default_rng(0).normal(size=size)
    return np.asarray(scipy.sparse.linalg.eigsh(laplacian.tocsc(), count, sigma=-0.01, v0=start)[1])
