"""Weights files: pcrobust's own, and other projects' checkpoints, read without running their code."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from pcrobust.errors import InputError
from pcrobust.models.torch_files import read_torch_file
from pcrobust.support.files import write_bytes

WEIGHTS_FORMAT = 1
_CARD_KEY = "pcrobust"
_MOST_EXPANDED_BYTES = 2**24
_CONTAINER_KEYS = ("model_state_dict", "model_state", "state_dict", "model")


@dataclass(frozen=True)
class Weights:
    """A weights file's tensors, and its card: what it says about their training."""

    tensors: dict[str, Tensor]
    card: dict[str, Any]  # model, class names, recipe, data hash and accuracy; empty for foreign files

    @property
    def model(self) -> str | None:
        return self.card.get("model")

    @property
    def class_names(self) -> Sequence[str] | None:
        return self.card.get("class_names")


def read_weights(path: Path) -> Weights:
    """A safetensors file or a PyTorch checkpoint. No pickled code runs."""
    if not path.is_file():
        raise InputError(f"the weights file {path} does not exist")
    if path.suffix.lower() == ".safetensors":
        weights = _read_safetensors(path)
    else:
        weights = Weights(_unwrapped(read_torch_file(path), path), {})
    if weights.card.get("format", WEIGHTS_FORMAT) != WEIGHTS_FORMAT:
        raise InputError(f"{path} has weights format {weights.card['format']}; upgrade pcrobust to read it")
    for name, tensor in weights.tensors.items():
        if tensor.layout != torch.strided or tensor.is_meta or tensor.is_quantized:
            raise InputError(f"{path} has a sparse, quantised or empty tensor, {name}; save plain ones")
        # With a stride of 0, a few stored bytes stand for any number of values.
        if tensor.nbytes > max(tensor.untyped_storage().nbytes(), _MOST_EXPANDED_BYTES):
            raise InputError(f"{path} is damaged: {name} has more values than are stored")
        if not tensor.isfinite().all():
            raise InputError(f"{path} has NaN or infinite values in {name}")
    return weights


def write_weights(path: Path, weights: Weights) -> None:
    """Write a safetensors file, with the card in its metadata."""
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


def load_tensors[M: nn.Module](network: M, tensors: Mapping[str, Tensor]) -> M:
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
    try:
        with safetensors.safe_open(path, "pt") as file:
            card = dict(json.loads((file.metadata() or {}).get(_CARD_KEY, "{}")))
        tensors = safetensors.torch.load_file(path)
    except Exception as error:  # the library has several kinds of its own
        raise InputError(f"{path} is damaged, or is not a weights file ({error!s:.150})") from None
    return Weights(_unwrapped(tensors, path), card)


def _unwrapped(stored: Any, path: Path) -> dict[str, Tensor]:
    """The state dict inside a training checkpoint, without DataParallel's or torch.compile's prefix."""
    if isinstance(stored, Mapping):
        stored = next(
            (stored[key] for key in _CONTAINER_KEYS if isinstance(stored.get(key), Mapping)), stored
        )
        if stored and all(
            isinstance(key, str) and isinstance(value, Tensor) for key, value in stored.items()
        ):
            return {name.removeprefix("_orig_mod.").removeprefix("module."): v for name, v in stored.items()}
    raise InputError(f"{path} holds no state dict, bare or under {', '.join(_CONTAINER_KEYS)}")
