"""Any torch module, named by its import path."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import Field, NonNegativeInt
from torch import nn

from pcrobust import Classifier, InputError, Network, Recipe, wrap
from pcrobust.models import Layout, SingleScore, build_from, load_tensors, read_weights


class ImportedModule(Network):
    """Your own torch module, built by a class or function that you name."""

    name = "module"
    short_recipe = Recipe(full_from=0)  # a module may take only one number of points

    factory: str = Field(pattern=r"^.+:[\w.]+$")
    """`package.module:name` or `file.py:name`: a class or function that gives the module."""
    args: dict[str, Any] = {}
    """Its keyword arguments."""
    weights: Path | None = None
    """A state dict, as a PyTorch checkpoint or a safetensors file. Leave it out if the factory loads them."""
    root: Path = Field(Path(), validate_default=True)
    """The folder in which the file or package is looked for first. Default: the suite's."""
    layout: Layout = "BNC"
    """BNC for (batch, points, channels), or BCN."""
    class_names: list[str] | None = None
    """Its classes, in order. If the dataset has names too, they are matched by name."""
    output: NonNegativeInt | str | None = None
    """The position or key of the scores, if it returns several things. Default: the first, or `logits`."""
    single_score: SingleScore | None = None
    """For two classes and one score: whether that is the logit or the probability of class 1."""

    def build(self, classes: int) -> Classifier:
        return self._built()[0]

    def has_weights_for(self, class_names: Sequence[str] | None) -> bool:
        return not self.training

    def _built(self) -> tuple[Classifier, nn.Module]:
        module, sources = build_from(
            self.factory,
            self.root,
            lambda found: found if isinstance(found, nn.Module) else found(**self.args),
        )
        classifier = wrap(module, self.layout, self.class_names, self.output, self.single_score)
        classifier.sources = sources
        return classifier, module

    def load(self) -> Classifier:
        if self.training:
            return super().load()  # which says that training needs a dataset
        classifier, module = self._built()
        if self.weights:
            stored = read_weights(self.weights)
            classifier.class_names, classifier.card = (
                classifier.class_names or stored.class_names,
                stored.card,
            )
            try:
                load_tensors(module, stored.tensors)
            except InputError as error:
                raise InputError(
                    f"the weights in {self.weights} do not fit {self.factory}: {error}"
                ) from None
        return classifier

    @property
    def identifying_params(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"weights", "root"})
