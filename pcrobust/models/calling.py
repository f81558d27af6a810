"""The arguments with which a module of each layout is called."""

from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from pcrobust.clouds import Clouds
from pcrobust.errors import InputError
from pcrobust.geometry.normals import normal_channels
from pcrobust.models.wrapping import Wrapping
from pcrobust.support.user_code import without_torchscript


def require_extra(package: str, extra: str, purpose: str) -> None:
    if not find_spec(package):
        raise InputError(f"{purpose} needs {package}: install pcrobust with the extra `{extra}`")


def dense_arguments(points: Tensor, wrapping: Wrapping) -> tuple[Any, ...]:
    """For `points` (B, N, 3 + C)."""
    batch = (points.mT if wrapping.layout == "BCN" else points).contiguous()
    return (batch if wrapping.input is None else {wrapping.input: batch},)


def flat_arguments(clouds: Clouds, dtype: torch.dtype, wrapping: Wrapping) -> tuple[Any, ...]:
    """All clouds one after another, whatever their sizes."""
    points = clouds.points[clouds.mask].to(dtype)
    if wrapping.layout == "pyg":
        return (_geometric_batch(points, clouds.lengths.tolist()),)
    numbers = torch.repeat_interleave(clouds.lengths)
    return (points, numbers) if wrapping.input is None else ({wrapping.input: points, "batch": numbers},)


def _geometric_batch(points: Tensor, sizes: list[int]) -> Any:
    require_extra("torch_geometric", "pyg", "layout pyg")
    with without_torchscript():
        from torch_geometric.data import Batch, Data

    extra = slice(3, None) if points.shape[1] > 3 else None
    columns = {"pos": slice(0, 3), "x": extra, "normal": normal_channels(points.detach())}
    return Batch.from_data_list(
        [
            Data(**{name: cloud[:, part] for name, part in columns.items() if part})
            for cloud in points.split(sizes)
        ]
    )
