"""Defenses that clean a cloud before the model sees it."""

from collections.abc import Callable

from torch import Tensor

from pcrobust.clouds import Clouds
from pcrobust.nn.classifier import Classifier

Cleaner = Callable[[Clouds], Clouds]


def preprocess(model: Classifier, clean: Cleaner, stand_in: Cleaner | None = None) -> Classifier:
    """`model` behind `clean`. If `clean` has no useful gradient, `stand_in` is attacked in its place."""
    return Preprocessed(model, clean, stand_in)


class Preprocessed(Classifier):
    def __init__(self, model: Classifier, clean: Cleaner, stand_in: Cleaner | None) -> None:
        super().__init__()
        self.model, self.clean, self.clean_stand_in = model, clean, stand_in
        self.class_names, self.cpu_batch_points = model.class_names, model.cpu_batch_points

    def logits(self, clouds: Clouds) -> Tensor:
        return self.model(self.clean(clouds))

    def stand_in(self) -> Classifier:
        return Preprocessed(self.model.stand_in(), self.clean_stand_in or self.clean, None)
