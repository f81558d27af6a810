"""Content hashes, for store keys and seeds."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch


def digest(*parts: Any) -> str:
    """A hash of JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def digest_file(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def digest_arrays(arrays: Iterable[np.ndarray]) -> str:
    hasher = hashlib.sha256()
    for array in arrays:
        hasher.update(f"{array.dtype.str}{array.shape}".encode())
        hasher.update(json.dumps(array.tolist()).encode() if array.dtype == object else array.tobytes())
    return hasher.hexdigest()


def digest_tensors(state: Mapping[str, Any]) -> str:
    """A hash of a state dict, whatever the device and precision of its tensors."""
    tensors = {name: value for name, value in state.items() if isinstance(value, torch.Tensor)}
    raw = (value.detach().cpu().reshape(-1).view(torch.uint8).numpy() for value in tensors.values())
    return digest(list(tensors), digest_arrays(raw))


def derive_seed(*parts: Any) -> int:
    """A 63-bit seed that depends on `parts` alone."""
    return int(digest(*parts)[:16], 16) >> 1
