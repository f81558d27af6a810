"""Using someone's model, and leaving it as it came."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn


@contextmanager
def borrowed(model: nn.Module, device: torch.device) -> Iterator[None]:
    """Hold `model` on `device`, frozen and in eval mode. Afterwards it is as it came."""
    gradients = torch.is_grad_enabled()  # which leaving inference mode would switch on
    with (
        torch.inference_mode(False),
        torch.set_grad_enabled(gradients),
        _with_ordinary_tensors(model),
        _frozen(model, device),
    ):
        yield


@contextmanager
def _with_ordinary_tensors(model: nn.Module) -> Iterator[None]:
    """Those of a module that was built under `inference_mode` cannot enter a graph. Copies can."""
    with ExitStack() as undo:
        for module in model.modules():
            holders: list[dict[str, Any]] = [module._parameters, module._buffers, vars(module)]
            for holder in holders:
                for name, value in list(holder.items()):
                    if isinstance(value, Tensor) and value.is_inference():
                        undo.callback(holder.__setitem__, name, value)
                        twin: Any = value.detach().clone()
                        holder[name] = nn.Parameter(twin, False) if isinstance(value, nn.Parameter) else twin
        yield


@contextmanager
def _frozen(model: nn.Module, device: torch.device) -> Iterator[None]:
    modes = [(module, module.training) for module in model.modules()]
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    home = next((tensor.device for tensor in chain(model.parameters(), model.buffers())), device)
    buffers = [
        (module, name, buffer.clone())
        for module in model.modules()
        for name, buffer in module.named_buffers(recurse=False)
    ]
    try:
        model.eval().to(device)
        for parameter in trainable:
            parameter.requires_grad_(False)
        yield
    finally:
        model.to(home)
        for module, name, before in buffers:  # some modules count calls or keep statistics even in eval mode
            if not getattr(module, name).equal(before):
                setattr(module, name, before)
        for parameter in trainable:
            parameter.requires_grad_(True)
        for module, training in modes:
            module.training = training
