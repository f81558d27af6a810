"""Weights files: pcrobust's own, and other projects' checkpoints, read without running their code."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from pcrobust.errors import InputError
from pcrobust.models.checkpoints import fitted, plain_name, tensor_sets
from pcrobust.models.torch_files import read_torch_file
from pcrobust.support.files import write_bytes

WEIGHTS_FORMAT = 1
_CARD_KEY = "pcrobust"
_MOST_EXPANDED_BYTES = 2**24
_NAMED = 4  # tensors, in a message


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


class _Mismatch(InputError):
    shared_names = 0  # by which the nearest of a checkpoint's sets is reported


def read_weights(path: Path) -> Weights:
    """The largest state dict in a safetensors file or a PyTorch checkpoint. No pickled code runs."""
    return Weights(*restored(path, lambda tensors, card: tensors))


def restored[T](
    path: Path,
    fit: Callable[[dict[str, Tensor], dict[str, Any]], T],
    key: str | None = None,
    network: str = "one network",
) -> tuple[T, dict[str, Any]]:
    """What `fit(tensors, card)` makes of the one set of tensors in a file on which it does not raise.

    With the file's card. `key` chooses among several such sets, and `network` is a name for messages.
    """
    if not path.is_file():
        raise InputError(f"the weights file {path} does not exist")
    is_safetensors = path.suffix.lower() == ".safetensors"
    stored, card = _read_safetensors(path) if is_safetensors else (read_torch_file(path), {})
    if card.get("format", WEIGHTS_FORMAT) != WEIGHTS_FORMAT:
        raise InputError(f"{path} has weights format {card['format']}; upgrade pcrobust to read it")
    try:
        if not (sets := tensor_sets(stored)):
            raise InputError("it holds no state dict")
        for tensors in sets.values():
            _check_storage(tensors)
        result, tensors = fitted(sets, lambda tensors: (fit(tensors, card), tensors), key)
    except InputError as error:
        raise InputError(f"the weights in {path} do not fit {network}: {error}") from None
    if broken := next((name for name, tensor in tensors.items() if not tensor.isfinite().all()), None):
        raise InputError(f"{path} has NaN or infinite values in {broken}")
    return result, card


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
    """Load every tensor that the network has, and accept no other. Its shells' prefixes may be absent."""
    state = network.state_dict()
    own = _names_in(state, tensors)
    expected = {name: state[full] for name, full in own.items()}
    # Checkpoints from before PyTorch 0.4.1 have no batch counters.
    counters = {name: value for name, value in expected.items() if name.endswith("num_batches_tracked")}
    given = counters | dict(tensors)
    shapes = [
        f"{name} has shape {tuple(given[name].shape)}, not {tuple(value.shape)}"
        for name, value in expected.items()
        if name in given and given[name].shape != value.shape
    ]
    lacking, unknown = [name for name in expected if name not in given], [n for n in given if n not in own]
    problems = {"they lack ": lacking, "they have unknown tensors, ": unknown, "": shapes}
    if any(problems.values()):
        mismatch = _Mismatch("; ".join(start + _some(names) for start, names in problems.items() if names))
        mismatch.shared_names = len(expected.keys() & tensors.keys())
        raise mismatch
    network.load_state_dict({own[name]: value for name, value in given.items()})
    return network


def _names_in(state: Mapping[str, Tensor], tensors: Mapping[str, Tensor]) -> dict[str, str]:
    """The network's names, by what `tensors` call them. DataParallel and `wrap` each add `module.`."""
    forms = [{full: full for full in state}, {plain_name(full): full for full in state}]
    while forms[-1] and all(name.startswith("module.") for name in forms[-1]):
        forms.append({name.removeprefix("module."): full for name, full in forms[-1].items()})
    return max(reversed(forms), key=lambda names: len(names.keys() & tensors.keys()))


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)


def _check_storage(tensors: Mapping[str, Tensor]) -> None:
    for name, tensor in tensors.items():
        if tensor.layout != torch.strided or tensor.is_meta or tensor.is_quantized:
            raise InputError(f"{name} is a sparse, quantised or empty tensor; save plain ones")
        # With a stride of 0, a few stored bytes stand for any number of values.
        if tensor.nbytes > max(tensor.untyped_storage().nbytes(), _MOST_EXPANDED_BYTES):
            raise InputError(f"the file is damaged: {name} has more values than are stored")


def _read_safetensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            card = dict(json.loads((file.metadata() or {}).get(_CARD_KEY, "{}")))
        return safetensors.torch.load_file(path), card
    except Exception as error:  # the library has several kinds of its own
        raise InputError(f"{path} is damaged, or is not a weights file ({error!s:.150})") from None
