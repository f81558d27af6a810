"""Defenses that clean a cloud before the model sees it."""

from collections.abc import Callable

from torch import Tensor

from pcrobust.clouds import Clouds
from pcrobust.models.classifier import Classifier

Cleaner = Callable[[Clouds], Clouds]


def preprocess(
    model: Classifier, clean: Cleaner, stand_in: Cleaner | None = None, random: bool | None = None
) -> Classifier:
    """`model` behind `clean`. If `clean` has no useful gradient, `stand_in` is attacked in its place.

    `random` says whether `clean` is random. None leaves it to the referee to find out.
    """
    return Preprocessed(model, clean, stand_in, random)


class Preprocessed(Classifier):
    def __init__(
        self, model: Classifier, clean: Cleaner, stand_in: Cleaner | None, random: bool | None
    ) -> None:
        super().__init__()
        self.model, self.clean, self.clean_stand_in = model, clean, stand_in
        self.class_names, self.cpu_batch_points = model.class_names, model.cpu_batch_points
        self.inlier_group = model.inlier_group
        self.random = model.random if random is False else random

    def logits(self, clouds: Clouds) -> Tensor:
        return self.model(self.clean(clouds))

    def stand_in(self) -> Classifier:
        copy = Preprocessed(self.model.stand_in(), self.clean_stand_in or self.clean, None, self.random)
        copy.inlier_group = self.inlier_group
        return copy

    @property
    def capabilities(self) -> frozenset[str]:
        return self.model.capabilities & {"critical_points"}

    def critical_points(self, clouds: Clouds) -> Tensor:
        """Those of the clouds as they come: cleaning may replace their points."""
        return self.model.critical_points(clouds)
