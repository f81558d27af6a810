"""The kit for loading and wrapping models. docs/kit.md lists it."""

from pcrobust.models.edits import Prepared
from pcrobust.models.weights import Weights, half_precision, load_tensors, read_weights, write_weights
from pcrobust.models.wrap import Layout, SingleScore, as_logits
from pcrobust.support.devices import choose_device
from pcrobust.support.randomness import seeded
from pcrobust.support.user_code import build_from

__all__ = [
    "Prepared",
    "Weights",
    "read_weights",
    "write_weights",
    "load_tensors",
    "half_precision",
    "Layout",
    "SingleScore",
    "as_logits",
    "build_from",
    "choose_device",
    "seeded",
]
