"""Choosing where and how exactly to compute."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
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


def as_current(device: torch.device) -> AbstractContextManager[object]:
    """Within it, a bare "cuda" in a user's code means `device`."""
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


@contextmanager
def exact_float32(device: torch.device) -> Iterator[None]:
    """No TF32, bfloat16 or autocast, whatever the caller has set. Afterwards the settings are as before."""
    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    operations = backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv, mkldnn.rnn
    with ExitStack() as undo:
        # torch has two sets of switches, and refuses to read the older while they disagree.
        with suppress(RuntimeError):
            if (older := torch.get_float32_matmul_precision()) != "highest":
                for operation in backends.cuda.matmul, mkldnn.matmul:
                    undo.callback(setattr, operation, "fp32_precision", operation.fp32_precision)
                undo.callback(torch.set_float32_matmul_precision, older)
                torch.set_float32_matmul_precision("highest")
        # Parents first. A switch that inherits its value is left alone: writing it back would pin it.
        for switch in backends, cudnn, *operations:
            if switch.fp32_precision != "ieee":
                undo.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
                switch.fp32_precision = "ieee"
        with as_current(device), torch.autocast(device.type, enabled=False):
            yield


def lacks_memory(error: BaseException) -> bool:
    """cuBLAS, cuDNN and the CPU's allocator say so in a plain RuntimeError."""
    said = re.search(r"out of memory|ALLOC(ATION)?_FAILED|can't allocate memory", str(error))
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or bool(
        isinstance(error, RuntimeError) and said
    )


def is_device_fault(error: BaseException) -> bool:
    """Such an error says nothing about the model, so no check may take it for an answer."""
    said = re.search(r"CUDA error|CU(BLAS|DNN|SOLVER|SPARSE|FFT)_|cu(BLAS|DNN) error", str(error))
    return lacks_memory(error) or isinstance(error, torch.AcceleratorError) or bool(said)
