"""The base of everything that stands between a caller and a model: frames, defenses and repairs."""

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar, Literal, Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from pcrobust.clouds import Clouds
from pcrobust.models.classifier import Classifier, is_hint


class Wrapper(Classifier):
    """A classifier around `model`. It has that model's properties, and the capabilities that `passes` names.

    That is "all" if it gives the model's own answers, "hints" if it may change them, or "none".
    """

    passes: ClassVar[Literal["all", "hints", "none"]] = "hints"

    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self.model = model
        self.class_names, self.random = model.class_names, model.random
        self.cpu_batch_points, self.inlier_group = model.cpu_batch_points, model.inlier_group

    def logits(self, clouds: Clouds) -> Tensor:
        return self.model(clouds)

    def around(self, model: Classifier) -> Self:
        """The same wrapper around another model."""
        twin = copy.copy(self)
        vars(twin)["_modules"] = self._modules | {"model": model}
        return twin

    def stand_in(self) -> Classifier:
        return self.around(self.model.stand_in())

    @property
    def capabilities(self) -> frozenset[str]:
        inner = () if self.passes == "none" else self.model.capabilities
        return super().capabilities | {name for name in inner if self.passes == "all" or is_hint(name)}

    def ask(self, capability: str, clouds: Clouds, *arguments: Any, **options: Any) -> Any:
        """Every call of one of the model's capabilities comes through here."""
        return getattr(self.model, capability)(clouds, *arguments, **options)

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("_") or name in ("model", "capabilities") or name not in self.capabilities:
                raise
        return partial(self.ask, name)


class OneAtATime(Wrapper):
    """For a model whose answer on a cloud depends on the other clouds of its batch."""

    passes = "all"

    def logits(self, clouds: Clouds) -> Tensor:
        return torch.cat([self.model(cloud) for cloud in _singly(clouds)])

    def ask(self, capability: str, clouds: Clouds, *arguments: Any, **options: Any) -> Any:
        method = getattr(self.model, capability)
        answers = [method(cloud, *arguments, **options)[0] for cloud in _singly(clouds)]
        if answers[0].ndim and all(
            len(each) == size for each, size in zip(answers, clouds.lengths, strict=True)
        ):
            return pad_sequence(
                [*answers, answers[0].new_empty(clouds.xyz.shape[1], *answers[0].shape[1:])], True
            )[:-1]
        return torch.stack(answers)


def _singly(clouds: Clouds) -> Iterator[Clouds]:
    for points, size, name in zip(clouds.points, clouds.lengths.tolist(), clouds.ids, strict=True):
        yield Clouds.from_tensor(points[None, :size], [name])
