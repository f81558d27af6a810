"""Whether clouds look like attacked forms of their clean ones.

In another frame they would break any model, or else all lie beyond the threat and break none.
"""

from collections.abc import Sequence
from itertools import permutations, product

import numpy as np
from scipy.spatial import KDTree

_CLOUDS, _POINTS = 12, 128  # that are looked at
_NEGLIGIBLE = 1e-3  # a gap, as a share of a cloud's size
_FAR = 0.08
_EXPLAINED = 0.4  # the most that may be left of the gap, once its cause is undone


def unlikeness(attacked: Sequence[np.ndarray], clean: Sequence[np.ndarray]) -> str | None:
    """What is wrong with the attacked clouds, if anything, as the end of a sentence about them."""
    chosen = np.unique(np.linspace(0, len(clean) - 1, _CLOUDS).astype(int))
    theirs, ours = ([clouds[n][:, :3].astype(float) for n in chosen] for clouds in (attacked, clean))
    trees, sizes = list(map(KDTree, ours)), [_frame(cloud)[1] for cloud in ours]

    def gap(clouds: Sequence[np.ndarray]) -> float:
        return float(np.median(np.divide(list(map(_gap, clouds, trees, strict=True)), sizes)))

    if (found := gap(theirs)) < _NEGLIGIBLE:
        return None
    if gap(list(map(_fitted, theirs, ours, strict=True))) < _EXPLAINED * found:
        factor = np.median([_frame(a)[1] / _frame(b)[1] for a, b in zip(theirs, ours, strict=True)])
        shift = np.median(
            [np.linalg.norm(_frame(a)[0] - _frame(b)[0]) for a, b in zip(theirs, ours, strict=True)]
        )
        return (
            f"are in another frame than the dataset's: {factor:.3g} times as large, with centres {shift:.2g} "
            "apart. Store them as the model gets them, and do not normalise them again"
        )
    turned = {}
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        clouds = [cloud[:, order] * signs for cloud in theirs]
        turned[order, signs] = min(gap(clouds), gap(list(map(_fitted, clouds, ours, strict=True))))
    order, signs = min(turned, key=turned.__getitem__)
    if turned[order, signs] < _EXPLAINED * found:
        axes = ", ".join("-" * (sign < 0) + "xyz"[axis] for axis, sign in zip(order, signs, strict=True))
        return f"are in another frame than the dataset's: their axes fit once they are stored as ({axes})"
    if _mixed_up(theirs, chosen, clean):
        return "are in another order than the dataset's: most fit another clean cloud far better"
    if found > _FAR and len(theirs) > 2 and found > 0.9 * gap([*theirs[1:], theirs[0]]):
        return (
            "are no nearer to their clean forms than to other clouds: "
            "they are in another frame, or from another dataset"
        )
    return None


def _mixed_up(clouds: Sequence[np.ndarray], places: np.ndarray, clean: Sequence[np.ndarray]) -> bool:
    some = np.stack([each[np.arange(16) * len(each) // 16, :3] for each in clean])
    gaps = np.array([np.median(KDTree(cloud).query(some)[0], 1) for cloud in clouds])
    return bool(np.mean(gaps.min(1) < _EXPLAINED * gaps[np.arange(len(gaps)), places]) > 0.5)


def _gap(cloud: np.ndarray, clean: KDTree) -> float:
    """A typical point's distance from the clean cloud. Changes to a minority of the points do not count."""
    some = cloud[:: max(1, len(cloud) // _POINTS)]
    return float(np.median(clean.query(some)[0]))


def _frame(cloud: np.ndarray) -> tuple[np.ndarray, float]:
    """A centre and a size that a few stray points hardly move."""
    centre = np.median(cloud, 0)
    return centre, float(np.median(np.linalg.norm(cloud - centre, axis=1))) or 1.0


def _fitted(cloud: np.ndarray, clean: np.ndarray) -> np.ndarray:
    (centre, size), (own_centre, own_size) = _frame(clean), _frame(cloud)
    return (cloud - own_centre) * (size / own_size) + centre
