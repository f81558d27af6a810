"""Taking over a model's max-pools over the points, whoever wrote the model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from pcrobust.clouds import Clouds
from pcrobust.ops.kernels import pointwise
from pcrobust.ops.pooling import PerPoint, linear_max, max_over_points

_ALONG_AN_AXIS = (torch.max, Tensor.max, torch.amax, Tensor.amax)
_ALONG_THE_LAST = (functional.max_pool1d, torch.max_pool1d, functional.adaptive_max_pool1d)


@dataclass(frozen=True)
class PoolCall:
    """A maximum over the points of `features(inputs)`."""

    inputs: Tensor  # (B, N, C)
    weight: Tensor | None = None
    before: PerPoint | None = None
    after: PerPoint | None = None

    def features(self, x: Tensor) -> Tensor:
        x = self.before(x) if self.before else x
        x = x if self.weight is None else pointwise(x, self.weight)
        return self.after(x) if self.after else x

    def split(self, size: int, maxima: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The maxima (B, D) of the first `size` points, unless they are given, and the rest's features."""
        first, rest = self.inputs[:, :size], self.inputs[:, size:]
        if self.weight is not None:
            if maxima is None:
                maxima = linear_max(first, self.weight, self.before, self.after)
            return maxima, self.features(rest)
        # One gather in the module's own layout: a gradient in another would slow every layer before it.
        across = self.inputs.stride(1) == 1
        winners = first.detach().max(1).indices if across else max_over_points(first.detach())[1]
        rows = torch.arange(size, self.inputs.shape[1], device=winners.device)[:, None].expand_as(rest)
        rows = torch.cat([winners[:, None], rows], 1)
        picked = self.inputs.mT.gather(2, rows.mT).mT if across else self.inputs.gather(1, rows)
        return picked[:, 0], picked[:, 1:]


class PoolsReplaced(TorchFunctionMode):
    """Within it, `pool` gives the result (B, D) of each maximum over the points of `clouds`."""

    def __init__(self, clouds: Clouds, pool: Callable[[PoolCall], Tensor]) -> None:
        super().__init__()
        self._shape, self._pool = clouds.xyz.shape[:2], pool

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is linear_max and args[0].shape[:2] == self._shape:
            return self._pool(PoolCall(*args))
        if func in _ALONG_AN_AXIS and args:
            axis = args[1] if len(args) > 1 else kwargs.get("dim", kwargs.get("axis"))
            if type(axis) is int and (maxima := self._maxima(args[0], axis)) is not None:
                return func(maxima, *args[1:], **kwargs)
        if func in _ALONG_THE_LAST and args:
            result = func(*args, **kwargs)
            whole = isinstance(result, Tensor) and result.shape[-1] == 1
            return maxima if whole and (maxima := self._maxima(args[0], 2)) is not None else result
        return func(*args, **kwargs)

    def _maxima(self, x: Tensor, axis: int) -> Tensor | None:
        """With the axis kept, if it is that of the points."""
        if x.ndim != 3 or axis % 3 == 0 or (len(x), x.shape[axis]) != self._shape:
            return None
        return self._pool(PoolCall(x.movedim(axis, 1))).to(x.dtype).unsqueeze(axis % 3)
