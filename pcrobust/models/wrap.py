"""Turns any torch module into a classifier."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args

import torch
from torch import Tensor, nn

from pcrobust.clouds import Clouds
from pcrobust.errors import InputError
from pcrobust.models.classifier import Classifier
from pcrobust.support.devices import is_device_fault

Layout = Literal["BNC", "BCN"]
SingleScore = Literal["logit", "probability"]


def wrap(
    module: nn.Module,
    layout: Layout = "BNC",
    class_names: Sequence[str] | None = None,
    output: int | str | None = None,
    single_score: SingleScore | None = None,
) -> Classifier:
    """A classifier from a module that takes (batch, points, 3), or (batch, 3, points) for "BCN".

    `output` picks the scores from a tuple or dict. `single_score` says what a lone score of class 1 is.
    """
    if layout not in get_args(Layout):
        raise InputError(f"layout must be 'BNC' or 'BCN', not {layout!r}")
    if single_score not in (None, *get_args(SingleScore)):
        raise InputError(f"single_score must be 'logit' or 'probability', not {single_score!r}")
    if not isinstance(module, nn.Module):
        raise InputError(f"a model must be a torch.nn.Module, not a {type(module).__name__}")
    if isinstance(module, Classifier) and layout == "BNC" and class_names is None:
        return module
    return Wrapped(module, layout, class_names, output, single_score)


class Wrapped(Classifier):
    def __init__(
        self,
        module: nn.Module,
        layout: Layout,
        class_names: Sequence[str] | None,
        output: int | str | None,
        single_score: SingleScore | None,
    ) -> None:
        super().__init__()
        self.module, self.layout, self.class_names = module, layout, class_names
        self._output, self._single_score = output, single_score
        # A shell around pcrobust's own layers takes batches as large as they do.
        inner = (part.cpu_batch_points for part in module.modules() if isinstance(part, Classifier))
        self.cpu_batch_points = next(inner, self.cpu_batch_points)

    def logits(self, clouds: Clouds) -> Tensor:
        return as_logits(self.scores(clouds))

    def scores(self, clouds: Clouds) -> Tensor:
        if clouds.unpadded:
            return self._scores(clouds.points.clone())  # a module may write to its input
        # The module never sees padding: it is called once per cloud size.
        sizes, points = clouds.lengths.unique().tolist(), clouds.points
        groups = [(clouds.lengths == size).nonzero()[:, 0] for size in sizes]
        scores = [self._scores(points[group, :size]) for group, size in zip(groups, sizes, strict=True)]
        return torch.cat(scores)[torch.cat(groups).argsort()]

    def _scores(self, points: Tensor) -> Tensor:
        dtype = next((p.dtype for p in self.module.parameters() if p.is_floating_point()), points.dtype)
        batch = (points.mT if self.layout == "BCN" else points).to(dtype).contiguous()
        try:
            scores = first_scores(self.module(batch), self._output)
        except (RuntimeError, AssertionError) as error:
            if is_device_fault(error):
                raise
            other = "BNC" if self.layout == "BCN" else "BCN"
            raise InputError(
                f"the model failed on input of shape {tuple(batch.shape)} (layout {self.layout}): {error}. "
                f"If it takes the other order of axes, set layout={other!r}. "
                "Check too that it takes this many points and channels"
            ) from error
        if not isinstance(scores, Tensor):
            raise InputError(
                "the model must return scores, a tuple that starts with them, or a dict with 'logits'; "
                "otherwise set output to their position or key"
            )
        if scores.numel() == len(batch):
            return self._two_classes(scores.reshape(-1, 1))
        if len(batch) == 1:
            scores = torch.atleast_2d(scores)  # a bare squeeze() also drops a batch axis of one
        if scores.ndim != 2 or len(scores) != len(batch):
            raise InputError(
                f"the model gave shape {tuple(scores.shape)} for {len(batch)} clouds, not (clouds, classes)"
            )
        if self.class_names and len(self.class_names) != scores.shape[1]:
            raise InputError(
                f"the model gave {scores.shape[1]} scores, but has {len(self.class_names)} class names"
            )
        return scores

    def _two_classes(self, score: Tensor) -> Tensor:
        if self._single_score is None:
            raise InputError(
                "the model gave one score per cloud; set single_score to 'logit' or 'probability'"
            )
        if self._single_score == "logit":
            return torch.cat([-score, score], 1) / 2
        return torch.cat([1 - score, score], 1)


def first_scores(output: Any, place: int | str | None = None) -> Any:
    """The part of a model's output that holds its scores, or None."""
    if isinstance(place, str):
        return output.get(place) if isinstance(output, Mapping) else getattr(output, place, None)
    if isinstance(output, Mapping):
        return next(iter(output.values())) if len(output) == 1 else output.get("logits")
    if place is None and hasattr(output, "logits"):
        return output.logits
    return dict(enumerate(output)).get(place or 0) if isinstance(output, tuple | list) else output


def are_probabilities(scores: Tensor) -> Tensor:
    """(B,)."""
    tolerance = 16 * torch.finfo(scores.dtype).eps if scores.is_floating_point() else 0
    return (scores >= 0).all(1) & ((scores.sum(1, dtype=torch.float64) - 1).abs() <= tolerance)


def as_logits(scores: Tensor) -> Tensor:
    """Take the logarithm of probabilities: their gradients vanish, which would pass for robustness."""
    wide = scores.to(torch.promote_types(scores.dtype, torch.float32))
    return torch.where(are_probabilities(scores)[:, None], wide.clamp(min=1e-37).log(), wide)
