"""Content hashes, for store keys and seeds."""

import hashlib
import json
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch


def digest(*parts: Any) -> str:
    """A hash of JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def digest_arrays(arrays: Iterable[np.ndarray]) -> str:
    hasher = hashlib.sha256()
    for array in arrays:
        hasher.update(f"{array.dtype.str}{array.shape}".encode())
        hasher.update(array.tobytes())
    return hasher.hexdigest()


def digest_tensors(state: Mapping[str, Any]) -> str:
    """A hash of a state dict, whatever the device and precision of its tensors."""
    tensors = {name: value for name, value in state.items() if isinstance(value, torch.Tensor)}
    raw = (value.detach().cpu().reshape(-1).view(torch.uint8).numpy() for value in tensors.values())
    return digest(list(tensors), digest_arrays(raw))


def digest_files(paths: Iterable[Path]) -> str:
    """A hash of the contents of those that exist, wherever they are."""
    return digest(sorted({hashlib.sha256(path.read_bytes()).hexdigest() for path in paths if path.is_file()}))


def digest_sources(classes: Iterable[type]) -> str:
    """A hash of the files that define `classes`. A class typed at a prompt has none."""
    modules = (sys.modules.get(name) for name in {kind.__module__ for kind in classes})
    return digest_files(Path(file) for module in modules if (file := getattr(module, "__file__", None)))


def derive_seed(*parts: Any) -> int:
    """A 63-bit seed that depends on `parts` alone."""
    return int(digest(*parts)[:16], 16) >> 1
