"""A tensor that is computed when something first needs its values."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

_PROPERTIES = ("shape", "ndim", "dtype", "device", "is_cuda")
_NEED_NO_VALUES = {
    Tensor.size,
    Tensor.dim,
    Tensor.__len__,
    *(getattr(Tensor, name).__get__ for name in _PROPERTIES),
}


class Deferred(Tensor):
    """Code that reads its memory directly, as a compiled extension does, finds NaN, or -1 for an index."""

    _compute: Callable[[], Tensor]
    wants_gradients: bool
    known: Tensor | None

    @classmethod
    def of(cls, shape: Sequence[int], dtype: torch.dtype, compute: Callable[[], Tensor]) -> Self:
        filler = torch.full((), torch.nan if dtype.is_floating_point else -1, dtype=dtype)
        deferred = filler.expand(shape).as_subclass(cls)
        deferred._compute, deferred.wants_gradients, deferred.known = compute, torch.is_grad_enabled(), None
        return deferred

    def value(self) -> Tensor:
        if self.known is None:
            with torch.set_grad_enabled(self.wants_gradients):
                self.known = self._compute()
        return self.known

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if func in _NEED_NO_VALUES:
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **kwargs or {})
        return func(*computed(args), **computed(kwargs or {}))


def computed(values: Any) -> Any:
    """`values`, with no `Deferred` left in it."""
    return tree_map_only(Deferred, Deferred.value, values)
