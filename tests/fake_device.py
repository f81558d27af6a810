"""A stand-in for a GPU: tensors that claim another device, and keep their values on the CPU."""

import sys
from collections import Counter
from contextlib import contextmanager, nullcontext
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

FAKE, CPU, aten = torch.device("meta"), torch.device("cpu"), torch.ops.aten
INDEXING = aten.index.Tensor, aten.index_put_.default, aten.index_put.default
# Their results are numbers, or have shapes that depend on values.
WAITING = aten._local_scalar_dense.default, aten.nonzero.default, aten._unique2.default, aten.equal.default


class OnDevice(torch.Tensor):
    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, held.shape, device=FAKE, **layout)
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        raise AssertionError("the fake device is no longer there")

    def tolist(self):
        return self.cpu().tolist()


class Operations(TorchDispatchMode):
    """Refuses mixed devices as CUDA does, and counts `waits` for the device and `uploads` to it."""

    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        there = any(tensor.is_meta for tensor in tensors)
        here = any(tensor.is_cpu and tensor.ndim for tensor in tensors)
        may_mix = func is aten.copy_.default or (func in INDEXING and args[0].is_meta)
        assert may_mix or not (there and here), f"{func} mixes devices"
        target = kwargs.get("device") or (FAKE if there else CPU)
        masked = func in INDEXING and any(
            index is not None and index.dtype == torch.bool for index in args[1]
        )
        self.counts["waits"] += there and (func in WAITING or masked or target == CPU)
        self.counts["uploads"] += here and target == FAKE
        if kwargs.get("device") == FAKE:
            kwargs["device"] = CPU
        outer = {id(tensor.held): tensor for tensor in tensors if tensor.is_meta}
        args, kwargs = tree_map_only(OnDevice, lambda tensor: tensor.held, (args, kwargs))
        result = func(*args, **kwargs)
        if target != FAKE:
            return result
        return tree_map_only(
            torch.Tensor, lambda held: outer[id(held)] if id(held) in outer else OnDevice(held), result
        )


class Literals(TorchFunctionMode):
    """torch would drop the values of lists and numbers on their way to this device."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func in (torch.tensor, torch.as_tensor) and kwargs.get("device") == FAKE:
            return func(*args, **kwargs | {"device": CPU}).to(FAKE)
        if func in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and args[0].is_meta:
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = tuple(
                torch.tensor(part, dtype=torch.long) if isinstance(part, list) else part for part in index
            )
            values = [value if torch.is_tensor(value) else args[0].new_full((), value) for value in args[2:]]
            args = args[0], index, *values
        return func(*args, **kwargs)


@contextmanager
def fake_device():
    """Gives the counts."""
    counts = Counter(waits=0, uploads=0)
    with (
        patch.object(sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", lambda *_, **__: None),
        patch.object(torch, "autocast", lambda *_, **__: nullcontext()),
        Literals(),
        Operations(counts),
    ):
        yield counts
