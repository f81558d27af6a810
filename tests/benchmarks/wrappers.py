"""Shipped networks in the forms that users' models take."""

import pcrobust
from tests.reference.copies import plain_copy
from tests.toys import Shell


def plain(name="pointnet"):
    return plain_copy(pcrobust.load_model(name))


def detaching():
    return Shell(pcrobust.load_model("pointnet"), lambda inner, x: inner(x.detach()))


def rounding():
    return Shell(pcrobust.load_model("pointnet"), lambda inner, x: inner((100 * x).round() / 100))


def softmax():
    return Shell(pcrobust.load_model("pointnet"), lambda inner, x: inner(x).softmax(1))


def on_grid(points):
    low, high = points.amin(1, keepdim=True), points.amax(1, keepdim=True)
    return low + (high - low) * (1024 * (points - low) / (high - low)).round() / 1024


def grid():
    return Shell(pcrobust.load_model("pointnet"), lambda inner, x: inner(on_grid(x)))
