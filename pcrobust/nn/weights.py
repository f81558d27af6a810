"""Weights files: pcrobust's own, and other projects' checkpoints, read without running their code."""

import json
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from pcrobust.errors import InputError
from pcrobust.files import write_bytes

M = TypeVar("M", bound=nn.Module)

WEIGHTS_FORMAT = 1
_CARD_KEY = "pcrobust"
_CONTAINER_KEYS = ("model_state_dict", "model_state", "state_dict", "model")

# Checkpoints often hold an accuracy as a NumPy scalar, pickled under NumPy 1's module name or NumPy 2's.
_make_scalar = np.float64(0).__reduce__()[0]
_NUMPY_SCALARS: list[Any] = [
    (_make_scalar, "numpy.core.multiarray.scalar"),
    (_make_scalar, "numpy._core.multiarray.scalar"),
    np.dtype,
    *(type(np.dtype(code)) for code in ("f2", "f4", "f8", "i4", "i8", "?")),
]


@dataclass(frozen=True)
class Weights:
    tensors: dict[str, Tensor]
    card: dict[str, Any]  # model, class names, recipe, data hash and accuracy; empty for foreign files

    @property
    def model(self) -> str | None:
        return self.card.get("model")

    @property
    def class_names(self) -> Sequence[str] | None:
        return self.card.get("class_names")


def read_weights(path: Path) -> Weights:
    if not path.is_file():
        raise InputError(f"the weights file {path} does not exist")
    try:
        weights = _read_safetensors(path) if path.suffix.lower() == ".safetensors" else _read_pytorch(path)
    except InputError:
        raise
    except Exception as error:  # a damaged pickle can raise nearly anything
        reason = "" if isinstance(error, pickle.UnpicklingError) else f" ({error!s:.150})"
        raise InputError(f"{path} is damaged, or is not a weights file{reason}") from None
    if weights.card.get("format", WEIGHTS_FORMAT) != WEIGHTS_FORMAT:
        raise InputError(f"{path} has weights format {weights.card['format']}; upgrade pcrobust to read it")
    for name, tensor in weights.tensors.items():
        if not tensor.isfinite().all():
            raise InputError(f"{path} has NaN or infinite values in {name}")
    return weights


def write_weights(path: Path, weights: Weights) -> None:
    metadata = {_CARD_KEY: json.dumps({"format": WEIGHTS_FORMAT, **weights.card})}
    write_bytes(path, safetensors.torch.save(weights.tensors, metadata))


def half_precision(network: nn.Module) -> dict[str, Tensor]:
    """The network's tensors with matrices in half precision. Variances would not survive it."""
    state = network.state_dict()
    return {
        name: (value.half() if value.ndim > 1 and value.is_floating_point() else value)
        .cpu()
        .contiguous()
        .clone()
        for name, value in state.items()
    }


def load_tensors(network: M, tensors: Mapping[str, Tensor]) -> M:
    """Load every tensor that the network has, and accept no other."""
    expected = network.state_dict()
    # Checkpoints from before PyTorch 0.4.1 have no batch counters.
    counters = {name: value for name, value in expected.items() if name.endswith("num_batches_tracked")}
    given = counters | dict(tensors)
    for problem, names in ("lack", expected.keys() - given), ("have unknown", given.keys() - expected):
        if names:
            raise InputError(f"they {problem} tensors ({len(names)}, such as {min(names)})")
    for name, value in expected.items():
        if given[name].shape != value.shape:
            raise InputError(f"{name} has shape {tuple(given[name].shape)}, not {tuple(value.shape)}")
    network.load_state_dict(given)
    return network


def _read_safetensors(path: Path) -> Weights:
    with safetensors.safe_open(path, "pt") as file:
        card = json.loads((file.metadata() or {}).get(_CARD_KEY, "{}"))
    return Weights(_unwrapped(safetensors.torch.load_file(path), path), card)


def _read_pytorch(path: Path) -> Weights:
    try:
        with torch.serialization.safe_globals(_NUMPY_SCALARS):
            stored = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        if "GLOBAL" not in str(error):
            raise
        raise InputError(
            f"{path} holds pickled Python objects, which pcrobust does not run; "
            "save the tensors alone with torch.save(model.state_dict(), path)"
        ) from None
    return Weights(_unwrapped(stored, path), {})


def _unwrapped(stored: Any, path: Path) -> dict[str, Tensor]:
    """The state dict inside a training checkpoint, without DataParallel's or torch.compile's prefix."""
    if isinstance(stored, Mapping):
        stored = next(
            (stored[key] for key in _CONTAINER_KEYS if isinstance(stored.get(key), Mapping)), stored
        )
        if stored and all(isinstance(value, Tensor) for value in stored.values()):
            return {name.removeprefix("_orig_mod.").removeprefix("module."): v for name, v in stored.items()}
    raise InputError(f"{path} holds no state dict, bare or under {', '.join(_CONTAINER_KEYS)}")
