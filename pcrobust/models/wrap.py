"""Turns any torch module into a classifier."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.utils._pytree import tree_map_only

from pcrobust.clouds import Clouds
from pcrobust.errors import InputError, explain
from pcrobust.geometry.frame import UpAxis
from pcrobust.models.calling import dense_arguments, flat_arguments
from pcrobust.models.classifier import Classifier
from pcrobust.models.exported import Size, input_sizes, with_settable_mode
from pcrobust.models.framing import framed
from pcrobust.models.shortcuts.calls import Shortcuts
from pcrobust.models.shortcuts.deferred import computed
from pcrobust.models.wrapping import Layout, Sampling, SingleScore, Wrapping
from pcrobust.support.devices import is_device_fault

# What a module raises when its input has another form than it expects.
_REFUSALS = RuntimeError, AssertionError, TypeError, LookupError, AttributeError


def wrap(
    module: nn.Module | ExportedProgram,
    layout: Layout = "BNC",
    class_names: Sequence[str] | None = None,
    output: int | str | None = None,
    single_score: SingleScore | None = None,
    *,
    input: str | None = None,
    up: UpAxis = "y",
    heading: float = 0,
    scale: float = 1,
    points: int | None = None,
    sampling: Sampling = "farthest",
) -> Classifier:
    """A classifier from any module. By default that takes (batch, points, 3), with y up.

    `Wrapping` describes each argument.
    """
    given = {name: value for name, value in locals().items() if name != "module"}
    wrapping = Wrapping.parse(given, "wrap")
    module = module.module() if isinstance(module, ExportedProgram) else module
    if not isinstance(module, nn.Module):
        raise InputError(f"a model must be a torch.nn.Module, not a {type(module).__name__}")
    return module if isinstance(module, Classifier) and wrapping == Wrapping() else Wrapped(module, wrapping)


class Wrapped(Classifier):
    takes_shortcuts = False  # only while an attack runs
    shortcuts_hold: bool | None = None  # once they have been checked

    def __init__(self, module: nn.Module, wrapping: Wrapping) -> None:
        super().__init__()
        self.module, self.wrapping, self.class_names = module, wrapping, wrapping.class_names
        if isinstance(module, Classifier):
            self.class_names, self.card = self.class_names or module.class_names, module.card
        # A shell around pcrobust's own layers takes batches as large as they do.
        inner = (part.cpu_batch_points for part in module.modules() if isinstance(part, Classifier))
        self.cpu_batch_points = next(inner, self.cpu_batch_points)
        sizes = [*input_sizes(module), Size(), Size(), Size()]
        self._batch, self._points = sizes[0], sizes[2 if wrapping.layout == "BCN" else 1]

    def train(self, mode: bool = True) -> Self:
        with with_settable_mode(self.module):
            return super().train(mode)

    @property
    def fixed_points(self) -> int | None:
        """The one size of cloud that an exported module takes, unless every cloud is brought to it."""
        least, most = self._points
        return least if least == most and not self.wrapping.points else None

    def logits(self, clouds: Clouds) -> Tensor:
        return as_logits(self.scores(clouds))

    def scores(self, clouds: Clouds) -> Tensor:
        clouds = framed(clouds, self.wrapping)
        dtype = next((p.dtype for p in self.module.parameters() if p.is_floating_point()), clouds.xyz.dtype)
        if self.wrapping.layout in ("flat", "pyg"):
            return self._called(flat_arguments(clouds, dtype, self.wrapping), clouds.points.shape)
        points = clouds.points.to(dtype)
        if clouds.unpadded:
            return self._dense_scores(points.clone())  # a module may write to its input
        # The module never sees padding: it is called once per cloud size.
        sizes = clouds.lengths.unique().tolist()
        groups = [(clouds.lengths == size).nonzero()[:, 0] for size in sizes]
        scores = [self._dense_scores(points[group, :size]) for group, size in zip(groups, sizes, strict=True)]
        return torch.cat(scores)[torch.cat(groups).argsort()]

    def _dense_scores(self, points: Tensor) -> Tensor:
        """An exported module gets batches of a size that it takes, filled up with copies."""
        scores = []
        for part in points.split(self._batch.most) if len(points) > self._batch.most else [points]:
            lacking = self._batch.least - len(part)
            batch = torch.cat([part, part[-1:].detach().expand(lacking, -1, -1)]) if lacking > 0 else part
            scores.append(self._called(dense_arguments(batch, self.wrapping), batch.shape)[: len(part)])
        return torch.cat(scores)

    def _called(self, arguments: tuple[Any, ...], shape: Sequence[int]) -> Tensor:
        """`shape`: how many clouds, points and channels the arguments hold."""
        count, size, channels = shape
        try:
            scores = self._output(arguments, count)
        except _REFUSALS as error:
            if is_device_fault(error):
                raise
            layout = self.wrapping.layout
            raise InputError(
                f"the model failed on clouds of {size} points and {channels} channels, in layout "
                f"{layout}: {explain(error)}. It may need layout={'BCN' if layout == 'BNC' else 'BNC'!r} or "
                "another one, an input key, or a number of points; `pcrobust check` tries them"
            ) from error
        if not isinstance(scores, Tensor):
            raise InputError(
                "the model must return scores, a tuple that starts with them, or a dict with 'logits'; "
                "otherwise set output to their position or key"
            )
        if scores.numel() == count:
            return self._two_classes(scores.reshape(-1, 1))
        if count == 1:
            scores = torch.atleast_2d(scores)  # a bare squeeze() also drops a batch axis of one
        if scores.ndim != 2 or len(scores) != count:
            raise InputError(
                f"the model gave shape {tuple(scores.shape)} for {count} clouds, not (clouds, classes)"
            )
        if self.class_names and len(self.class_names) != scores.shape[1]:
            raise InputError(
                f"the model gave {scores.shape[1]} scores, but has {len(self.class_names)} class names"
            )
        return scores

    def _output(self, arguments: tuple[Any, ...], count: int) -> Any:
        if self.takes_shortcuts:
            copies = tree_map_only(Tensor, Tensor.clone, arguments)  # a module may write to its input
            with suppress(*_REFUSALS), Shortcuts(count):
                scores = computed(first_scores(self.module(*copies), self.wrapping.output))
                if not scores.isnan().any():
                    return scores
            self.takes_shortcuts = self.shortcuts_hold = False
        return first_scores(self.module(*arguments), self.wrapping.output)

    def _two_classes(self, score: Tensor) -> Tensor:
        if self.wrapping.single_score is None:
            raise InputError(
                "the model gave one score per cloud; set single_score to 'logit' or 'probability'"
            )
        if self.wrapping.single_score == "logit":
            return torch.cat([-score, score], 1) / 2
        return torch.cat([1 - score, score], 1)


def first_scores(output: Any, place: int | str | None = None) -> Any:
    """The part of a model's output that holds its scores, or None."""
    if isinstance(place, str):
        return output.get(place) if isinstance(output, Mapping) else getattr(output, place, None)
    if isinstance(output, Mapping):
        only = next(iter(output.values())) if len(output) == 1 else None
        return output.get("logits" if place is None and "logits" in output else place or 0, only)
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
