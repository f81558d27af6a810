"""Turns any torch module into a classifier."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, Literal

import torch
from torch import Tensor, nn

from pcrobust.clouds import Clouds
from pcrobust.errors import InputError
from pcrobust.nn.classifier import Classifier

Layout = Literal["BNC", "BCN"]


def wrap(module: nn.Module, layout: Layout = "BNC", class_names: Sequence[str] | None = None) -> Classifier:
    """A classifier from a module that takes (batch, points, 3), or (batch, 3, points) for "BCN"."""
    if layout not in ("BNC", "BCN"):
        raise InputError(f"layout must be 'BNC' or 'BCN', not {layout!r}")
    if not isinstance(module, nn.Module):
        raise InputError(f"a model must be a torch.nn.Module, not a {type(module).__name__}")
    if isinstance(module, Classifier) and layout == "BNC" and class_names is None:
        return module
    return Wrapped(module, layout, class_names)


class Wrapped(Classifier):
    def __init__(self, module: nn.Module, layout: Layout, class_names: Sequence[str] | None) -> None:
        super().__init__()
        self.module, self.layout, self.class_names = module, layout, class_names

    def logits(self, clouds: Clouds) -> Tensor:
        # The module never sees padding: it is called once per cloud size.
        sizes, points = clouds.lengths.unique().tolist(), clouds.points
        groups = [(clouds.lengths == size).nonzero()[:, 0] for size in sizes]
        scores = [self._scores(points[group, :size]) for group, size in zip(groups, sizes, strict=True)]
        return torch.cat(scores)[torch.cat(groups).argsort()]

    def _scores(self, points: Tensor) -> Tensor:
        dtype = next((p.dtype for p in self.module.parameters() if p.is_floating_point()), points.dtype)
        batch = (points.mT if self.layout == "BCN" else points).to(dtype).contiguous()
        try:
            scores = _class_scores(self.module(batch))
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            other = "BNC" if self.layout == "BCN" else "BCN"
            raise InputError(
                f"the model failed on input of shape {tuple(batch.shape)} (layout {self.layout}): {error}. "
                f"If it takes the other order of axes, use pcrobust.wrap(module, layout={other!r})"
            ) from error
        if len(batch) == 1:
            scores = torch.atleast_2d(scores)  # a bare squeeze() also drops a batch axis of one
        if scores.ndim != 2 or len(scores) != len(batch):
            raise InputError(
                f"the model gave shape {tuple(scores.shape)} for {len(batch)} clouds, not (clouds, classes)"
            )
        return _as_logits(scores)


def _class_scores(output: Any) -> Tensor:
    if isinstance(output, Mapping):
        output = output.get("logits", output)
    elif isinstance(output, tuple | list):
        output = output[0]
    if not isinstance(output, Tensor):
        raise InputError(
            "the model must return scores, a tuple that starts with them, or a dict with 'logits'"
        )
    return output


def _as_logits(scores: Tensor) -> Tensor:
    """Take the logarithm of probabilities: their gradients vanish, which would pass for robustness."""
    tolerance = 16 * torch.finfo(scores.dtype).eps
    scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
    probabilities = (scores >= 0).all(1) & ((scores.sum(1) - 1).abs() < tolerance)
    return torch.where(probabilities[:, None], scores.clamp(min=1e-37).log(), scores)


@contextmanager
def borrowed(model: nn.Module, device: torch.device) -> Iterator[None]:
    """Hold `model` on `device`, frozen and in eval mode. Afterwards it is as it came."""
    modes = [(module, module.training) for module in model.modules()]
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    home = next((tensor.device for tensor in chain(model.parameters(), model.buffers())), device)
    try:
        model.eval().to(device)
        for parameter in trainable:
            parameter.requires_grad_(False)
        yield
    finally:
        model.to(home)
        for parameter in trainable:
            parameter.requires_grad_(True)
        for module, training in modes:
            module.training = training
