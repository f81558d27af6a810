"""The kit for loading and wrapping models. docs/kit.md lists it."""

from pcrobust.models.edits import Prepared
from pcrobust.models.exported import load_program
from pcrobust.models.weights import (
    Weights,
    half_precision,
    load_tensors,
    read_weights,
    restored,
    write_weights,
)
from pcrobust.models.wrap import as_logits
from pcrobust.models.wrapping import Wrapping
from pcrobust.support.devices import choose_device
from pcrobust.support.hashing import digest_tensors
from pcrobust.support.randomness import seeded
from pcrobust.support.user_code import build_from

__all__ = [
    "Prepared",
    "Weights",
    "read_weights",
    "restored",
    "write_weights",
    "load_tensors",
    "half_precision",
    "digest_tensors",
    "Wrapping",
    "as_logits",
    "build_from",
    "load_program",
    "choose_device",
    "seeded",
]
