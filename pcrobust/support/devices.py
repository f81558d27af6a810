"""Choosing where and how exactly to compute."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch

from pcrobust.errors import InputError


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, or CUDA if there is one."""
    if name in (None, "auto"):
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(str(name))
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise InputError(f"unknown device {name!r}; use cpu, cuda or cuda:N")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"device {name} is not available: torch sees {torch.cuda.device_count()} CUDA devices"
        )
    return device


def describe_device(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"


def batch_scale(device: torch.device) -> int:
    """How many times as many points a batch holds as on a CPU: 4 for every 8 GB of a GPU."""
    if device.type != "cuda":
        return 1
    return 4 * max(1, round(torch.cuda.get_device_properties(device).total_memory / 2**33))


@contextmanager
def exact_float32(device: torch.device) -> Iterator[None]:
    """No TF32, bfloat16 or autocast, whatever the caller has set. Afterwards the settings are as before."""
    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    operations = backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv, mkldnn.rnn
    with ExitStack() as undo:
        for operation in operations:
            undo.callback(setattr, operation, "fp32_precision", operation.fp32_precision)
        # torch has two sets of switches, and refuses to read the older while they disagree.
        with suppress(RuntimeError):
            undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        with suppress(RuntimeError):
            undo.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
            cudnn.allow_tf32 = False
        for operation in operations:
            operation.fp32_precision = "ieee"
        with torch.autocast(device.type, enabled=False):
            yield
