"""Defenses that clean a cloud before the model sees it."""

from collections.abc import Callable

from torch import Tensor

from pcrobust.clouds import Clouds
from pcrobust.models.classifier import Classifier
from pcrobust.models.wrapper import Wrapper

Cleaner = Callable[[Clouds], Clouds]


def preprocess(
    model: Classifier, clean: Cleaner, stand_in: Cleaner | None = None, random: bool | None = None
) -> Classifier:
    """`model` behind `clean`. If `clean` has no useful gradient, `stand_in` is attacked in its place.

    `random` says whether `clean` is random. None leaves it to the referee to find out.
    """
    return Preprocessed(model, clean, stand_in, random)


class Preprocessed(Wrapper):
    def __init__(
        self, model: Classifier, clean: Cleaner, stand_in: Cleaner | None, random: bool | None
    ) -> None:
        super().__init__(model)
        self.clean, self.clean_stand_in = clean, stand_in
        self.random = model.random if random is False else random

    def logits(self, clouds: Clouds) -> Tensor:
        return self.model(self.clean(clouds))

    def stand_in(self) -> Classifier:
        twin = Preprocessed(self.model.stand_in(), self.clean_stand_in or self.clean, None, self.random)
        twin.inlier_group = self.inlier_group
        return twin
