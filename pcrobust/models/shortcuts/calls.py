"""The calls that have a faster form. Each rule gives None where it does not apply."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from pcrobust.models.shortcuts.deferred import Deferred, computed
from pcrobust.models.shortcuts.layers import Layer, Waiting, as_groups, waiting_layer
from pcrobust.ops.kernels import suits_numpy
from pcrobust.ops.neighbours import largest_columns
from pcrobust.ops.pooling import max_over_points

_FEWEST_VALUES = 2**14  # below this, torch's own call is over sooner
_FEWEST_GROUPS = 64  # per cloud. A maximum over a whole cloud has to stay visible to `Pools`.


class Shortcuts(TorchFunctionMode):
    """For a call on `clouds` clouds. Pass its result through `computed`."""

    def __init__(self, clouds: int) -> None:
        super().__init__()
        self._clouds = clouds

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if rule := _RULES.get(func):
            more = {"clouds": self._clouds} if rule in (_max, _amax, _whole_pool) else {}
            if args and (result := rule(*args, **kwargs, **more)) is not None:
                return result
        return func(*args, **kwargs)


def _is_large(x: Tensor, dtype: torch.dtype = torch.float32) -> bool:
    return x.dtype == dtype and math.prod(x.shape) >= _FEWEST_VALUES and x.device.type == "cpu"


def _all(setting: Any, value: int) -> bool:
    return setting in (value, (value,), (value, value))


def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor | None:
    per_point = weight.shape[2:].numel() == 1 and groups == 1 and _all(stride, 1) and _all(padding, 0)
    fits = x.ndim == weight.ndim and x.shape[1] == weight.shape[1]
    in_float32 = x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if not (per_point and fits and in_float32) or weight.requires_grad:
        return None
    return Waiting.after(Layer(x, weight.flatten(1), weight.new_zeros(len(weight)) if bias is None else bias))


def _batch_norm(
    x: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor | None:
    layer = waiting_layer(x)
    if not layer or layer.slope != 1 or training or running_mean is None or running_var is None:
        return None
    scale = (running_var + eps).rsqrt() * (1 if weight is None else weight)
    return Waiting.after(layer.normalised(scale, (0 if bias is None else bias) - running_mean * scale))


def _leaky_relu(x: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor | None:
    layer = waiting_layer(x)
    if not layer or layer.slope != 1 or not 0 <= negative_slope <= 1:
        return None
    layer = replace(layer, slope=negative_slope)
    return x.now(layer) if inplace and isinstance(x, Waiting) else Waiting.after(layer)


def _relu(x: Tensor, inplace: bool = False) -> Tensor | None:
    return _leaky_relu(x, 0, inplace)


def _amax(x: Tensor, dim: Any = None, keepdim: bool = False, *, clouds: int, **other: Any) -> Tensor | None:
    if other or type(dim) is not int or x.ndim < 3 or (axis := dim % x.ndim) < 2:
        return None
    if layer := waiting_layer(x):
        maxima = layer.maxima(axis)
    else:
        groups = as_groups(computed(x), axis)
        local = groups.shape[:-2].numel() >= _FEWEST_GROUPS * clouds
        if not (local and _is_large(x) and groups.stride(-1) == 1):
            return None
        maxima = max_over_points(groups.flatten(0, -3))[0].view(*groups.shape[:-2], -1).movedim(-1, 1)
    return maxima.unsqueeze(axis) if keepdim else maxima


def _max(x: Tensor, *arguments: Any, clouds: int, **options: Any) -> Any:
    if (values := _amax(x, *arguments, clouds=clouds, **options)) is None:
        return None
    places = Deferred.of(values.shape, torch.long, lambda: computed(x).max(*arguments, **options).indices)
    return torch.return_types.max((values, places))


def _whole_pool(x: Tensor, output_size: Any, return_indices: bool = False, *, clouds: int) -> Tensor | None:
    whole = x.ndim == 3 and _all(output_size, 1) and not return_indices
    return _amax(x, 2, True, clouds=clouds) if whole else None


def _topk(x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True, **other: Any) -> Any:
    large = _is_large(x) or _is_large(x, torch.long)
    if other or not large or dim not in (-1, x.ndim - 1) or not 0 < 4 * k <= x.shape[-1]:
        return None
    scores = x.detach() if largest else -x.detach()
    columns = largest_columns(scores, k)
    if sorted:
        columns = columns.gather(-1, scores.gather(-1, columns).argsort(descending=True))
    return torch.return_types.topk((x.gather(-1, columns), columns.contiguous()))


def _sort(x: Tensor, dim: int = -1, descending: bool = False, **other: Any) -> Any:
    """The usual ball query sorts row numbers, and uses only the values."""
    if other or descending or not (_is_large(x, torch.long) and suits_numpy(x)):
        return None
    places = Deferred.of(x.shape, torch.long, lambda: x.sort(dim).indices)
    return torch.return_types.sort((torch.from_numpy(np.sort(x.numpy(), dim)), places))


def _std(x: Tensor, dim: Any = None, *more: Any, keepdim: bool = False, **other: Any) -> Tensor | None:
    if more or other or type(dim) not in (int, tuple, list) or not _is_large(x):
        return None
    mean = x.mean(dim, keepdim=True)
    centred = x - mean
    variance = (centred * centred).sum(dim, keepdim=keepdim) / (x.numel() // mean.numel() - 1)
    return variance.clamp(min=1e-37).sqrt()  # a root of 0 has no gradient


def _indexed(x: Tensor, index: Any) -> Tensor | None:
    """`x[rows]` and `x[clouds, rows]`, whose backward pass is slow."""
    parts = list(index) if type(index) is tuple else [index]
    if len(parts) == x.ndim and type(parts[-1]) is slice and parts[-1] == slice(None):
        parts.pop()
    if len(parts) != x.ndim - 1 or not all(
        type(part) is Tensor and part.dtype == torch.long for part in parts
    ):
        return None
    if not parts or parts[-1].numel() * x.shape[-1] < _FEWEST_VALUES or x.device.type != "cpu":
        return None
    rows = torch.zeros((), dtype=torch.long)
    for part, size in zip(parts, x.shape, strict=False):
        if part.min() < 0 or part.max() >= size:
            return None
        rows = rows * size + part
    return x.flatten(0, -2).contiguous().index_select(0, rows.flatten()).view(*rows.shape, -1)


def _contiguous(x: Tensor, **other: Any) -> Tensor | None:
    """The next convolution would only have to put the channels last again."""
    return (
        x
        if not other and x.ndim == 4 and _is_large(x) and not waiting_layer(x) and x.stride(1) == 1
        else None
    )


def _view(x: Tensor, *shape: Any, **other: Any) -> Tensor | None:
    """What was contiguous in the module itself may have its channels last here."""
    return None if other or isinstance(shape[0], torch.dtype) else x.reshape(*shape)


_CALLS: list[tuple[Callable[..., Any], list[Any]]] = [
    (_convolution, [torch.conv1d, torch.conv2d]),
    (_batch_norm, [functional.batch_norm]),
    (_relu, [functional.relu, torch.relu, Tensor.relu]),
    (partial(_relu, inplace=True), [torch.relu_, Tensor.relu_]),
    (_leaky_relu, [functional.leaky_relu]),
    (_max, [torch.max, Tensor.max]),
    (_amax, [torch.amax, Tensor.amax]),
    (_whole_pool, [functional.adaptive_max_pool1d]),
    (_topk, [torch.topk, Tensor.topk]),
    (_sort, [torch.sort, Tensor.sort]),
    (_std, [torch.std, Tensor.std]),
    (_indexed, [Tensor.__getitem__]),
    (_contiguous, [Tensor.contiguous]),
    (_view, [Tensor.view]),
]
_RULES = {call: rule for rule, calls in _CALLS for call in calls}
