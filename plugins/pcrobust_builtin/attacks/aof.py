"""AOF, the attack on low frequencies of Liu et al. (2022)."""

import numpy as np
import scipy  # its parts load on first use, which keeps every command's start short
import torch
from pydantic import Field
from scipy.spatial import KDTree

from pcrobust import Clouds
from pcrobust_builtin.attacks.second_view import SecondViewAttack, View

NEIGHBOURS = 30
MOST_DENSE_POINTS = 2048  # a dense solver's time grows with the cube


class AOF(SecondViewAttack):
    """Moves the cloud's coarse shape, until the cloud and that shape alone both mislead."""

    name = "aof"

    frequencies: int = Field(100, ge=1, le=1024)
    """How many of the lowest frequencies of the neighbour graph make the coarse shape."""

    def view(self, clouds: Clouds) -> View:
        basis = clouds.xyz.new_zeros(*clouds.mask.shape, self.frequencies)
        for own, points in zip(basis, clouds.to_arrays(), strict=True):
            vectors = lowest_frequencies(points[:, :3], self.frequencies)
            own[: len(vectors), : vectors.shape[1]] = torch.from_numpy(vectors)
        return View(lambda xyz: basis @ (basis.mT @ xyz), clouds.with_xyz)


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
