"""Any torch module, named by its import path, or an exported program."""

from collections.abc import Sequence
from inspect import signature
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator
from torch import nn

from pcrobust import Classifier, InputError, Network, Recipe, wrap
from pcrobust.models import Wrapping, build_from, load_program, load_tensors, restored

# Stored weights name the parameters of their training. These count there only if they are used.
_OPTIONAL = ("program", "input", "up", "heading", "scale", "points", "sampling")


class ImportedModule(Wrapping, Network):
    """Your own torch module, built by a class or function that you name, or exported to a file."""

    name = "module"
    short_recipe = Recipe(full_from=0)  # a module may take only one number of points

    factory: str | None = Field(None, pattern=r"^.+:[\w.]+$")
    """`package.module:name` or `file.py:name`: a class or function that gives the module."""
    args: dict[str, Any] = {}
    """Its keyword arguments."""
    weights: Path | None = None
    """A PyTorch checkpoint or a safetensors file. Leave it out if the factory loads them."""
    root: Path = Field(Path(), validate_default=True)
    """The folder in which the file or package is looked for first. Default: the suite's."""
    program: Path | None = None
    """In place of a factory: a .pt2 file from `torch.export`, or an .onnx file. It counts as code."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.factory is None) == (self.program is None):
            raise ValueError("either factory or program is required, and not both")
        if self.program and (self.args or self.weights or self.training):
            raise ValueError("a program is complete: it takes no args, weights or training")
        return self

    def build(self, classes: int) -> Classifier:
        if self.program:
            module, sources = load_program(self.program)
        else:
            module, sources = build_from(self.factory or "", self.root, self._called)
        classifier = wrap(module, **{name: getattr(self, name) for name in Wrapping.model_fields})
        classifier.sources = sources
        return classifier

    def _called(self, factory: Any) -> Any:
        if isinstance(factory, nn.Module):
            return factory
        try:
            signature(factory).bind(**self.args)
        except TypeError as error:
            raise InputError(f"args do not fit {self.factory}: {error}") from None
        return factory(**self.args)

    def has_weights_for(self, class_names: Sequence[str] | None) -> bool:
        return not self.training

    def load(self) -> Classifier:
        if self.training:
            return super().load()  # which says that training needs a dataset
        classifier = self.build(0)
        if self.weights:
            _, card = restored(
                self.weights,
                lambda tensors, _: load_tensors(classifier, tensors),
                self.weights_key,
                self.short_name,
            )
            classifier.class_names, classifier.card = classifier.class_names or card.get("class_names"), card
        return classifier

    @property
    def short_name(self) -> str:
        return self.program.name if self.program else str(self.factory).rpartition(":")[2]

    @property
    def identifying_params(self) -> dict[str, Any]:
        unused = {name for name in _OPTIONAL if getattr(self, name) == type(self).model_fields[name].default}
        return self.model_dump(mode="json", exclude={"weights", "weights_key", "root", *unused})
