"""The kit that attacks and defenses are written from. docs/kit.md lists it."""

from pcrobust.attacks.best import Best
from pcrobust.attacks.chosen import Selection, most_points
from pcrobust.attacks.goal import SAFE_MARGIN
from pcrobust.attacks.gradients import ascend, capped, outward, top_rows, unit, uphill
from pcrobust.attacks.pools import NoPools, Pools, has_only_pools
from pcrobust.attacks.projection import apply_shifts, bounded, project
from pcrobust.attacks.searched import Searched
from pcrobust.attacks.slots import Slots
from pcrobust.attacks.weight_search import WeightSearch
from pcrobust.clouds import best_first, ranks, true_rows
from pcrobust.geometry.distances import nearest_sq, neighbour_distances, set_distances
from pcrobust.geometry.normals import normal_channels, with_normals_mapped
from pcrobust.geometry.rotations import (
    exponential,
    geodesic_distance,
    projected_gradient,
    random_vectors,
    rotated,
    turned,
)
from pcrobust.geometry.surface import (
    curvature,
    curvature_spread,
    outlying_gaps,
    plane_normals,
    surface_normals,
    surroundings,
)
from pcrobust.ops.kernels import hinge, take_rows
from pcrobust.ops.neighbours import ball_members, farthest_points, k_nearest, nearest_rows, offsets_to_nearest
from pcrobust.threat import Bound, Mode

__all__ = [
    "Searched",
    "SAFE_MARGIN",
    "hinge",
    "take_rows",
    "Best",
    "bounded",
    "project",
    "apply_shifts",
    "uphill",
    "ascend",
    "unit",
    "capped",
    "top_rows",
    "outward",
    "WeightSearch",
    "Selection",
    "most_points",
    "Slots",
    "has_only_pools",
    "Pools",
    "NoPools",
    "best_first",
    "ranks",
    "true_rows",
    "nearest_rows",
    "k_nearest",
    "offsets_to_nearest",
    "ball_members",
    "farthest_points",
    "nearest_sq",
    "neighbour_distances",
    "set_distances",
    "normal_channels",
    "with_normals_mapped",
    "surroundings",
    "surface_normals",
    "plane_normals",
    "curvature",
    "curvature_spread",
    "outlying_gaps",
    "exponential",
    "rotated",
    "turned",
    "random_vectors",
    "projected_gradient",
    "geodesic_distance",
    "Mode",
    "Bound",
]
