"""Shipped networks in the forms that users' models take."""

import pcrobust
from tests.reference.copies import plain_copy
from tests.toys import Shell


def plain(name="pointnet"):
    return plain_copy(pcrobust.load_model(name))


def on_grid(points):
    low, high = points.amin(1, keepdim=True), points.amax(1, keepdim=True)
    return low + (high - low) * (1024 * (points - low) / (high - low)).round() / 1024


def grid():
    return Shell(pcrobust.load_model("pointnet"), lambda inner, x: inner(on_grid(x)))
