"""What `wrap` has to be told about a module."""

from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from pcrobust.geometry.frame import UpAxis
from pcrobust.support.settings import Settings

Layout = Literal["BNC", "BCN", "flat", "pyg"]
SingleScore = Literal["logit", "probability"]
Sampling = Literal["farthest", "random"]


class Wrapping(Settings):
    """The arguments of `wrap`, as settings that a model plugin can inherit."""

    layout: Layout = "BNC"
    """BNC for (batch, points, channels); BCN; flat for `(pos, batch)`; pyg for a PyTorch Geometric Batch."""
    input: str | None = None
    """If the module takes a dict: the key of the points."""
    class_names: list[str] | None = None
    """Its classes, in order. If the dataset has names too, they are matched by name."""
    output: NonNegativeInt | str | None = None
    """The position or key of the scores, if it returns several things. Default: the first, or `logits`."""
    single_score: SingleScore | None = None
    """For two classes and one score: whether that is the logit or the probability of class 1."""
    up: UpAxis = "y"
    """The axis that points up in the clouds that the module expects."""
    heading: float = 0
    """Degrees by which each cloud is turned about its up axis."""
    scale: PositiveFloat = 1
    """The factor by which each cloud is multiplied."""
    points: int | None = Field(default=None, ge=2, le=65_536)
    """The module gets exactly this many points: a larger cloud is thinned, and a smaller one repeats some."""
    sampling: Sampling = "farthest"
    """How `points` thins a cloud. `random` draws anew in every call."""

    @model_validator(mode="after")
    def _check_wrapping(self) -> Self:
        if self.input is not None and self.layout == "pyg":
            raise ValueError("layout pyg passes a Batch, not a dict, so it has no input")
        if self.sampling == "random" and not self.points:
            raise ValueError("sampling needs points: the number to thin each cloud to")
        return self
