"""The model that attacks, defenses and the referee see."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from pcrobust.clouds import Clouds
from pcrobust.models.edits import Prepared
from pcrobust.support.devices import batch_scale
from pcrobust.support.sources import Sources
from pcrobust.threat import Mode


class Capability(str):
    """The name of an optional method that takes `Clouds` first.

    A `hint` describes the network on the clouds as they come, so it is of use behind a defense too. Any other
    capability states something about the model's own answers, which a defense would make untrue.
    """

    hint = False


def capability[F: Callable[..., Any]](*, hint: bool = False) -> Callable[[F], F]:
    """Marks a method of a `Classifier`, which takes `Clouds` first, as one that attacks may ask for.

    With `hint`, it only describes the network, and so it passes through defenses too.
    """

    def marked(method: F) -> F:
        name = Capability(method.__name__)
        name.hint = hint
        vars(method)["capability"] = name
        return method

    return marked


def is_hint(name: str) -> bool:
    return name.hint if isinstance(name, Capability) else name == "critical_points"


class Classifier(nn.Module):
    """Maps clouds to logits. Subclasses write `logits`; padding must not change its result."""

    name = "custom"  # what `evaluate` calls the model in its summary
    class_names: Sequence[str] | None = None
    card: Mapping[str, Any] = {}  # what its weights file says about their training
    sources = Sources()  # any code that it depends on, beyond that of its modules' classes
    # Whether two calls on one input may differ. None leaves it to the referee to find out.
    random: bool | None = None
    differentiable = True  # false only for an attack that `searches_blind`, where no gradient could be had
    # Points per call on a CPU. Plain modules slow down once their activations leave the cache.
    cpu_batch_points = 4096
    # How many equal points get past its outlier removal, wherever they are.
    inlier_group = 1
    # The share of each cloud's points that training has kept. Neighbourhoods may shrink to match.
    density = 1.0

    def forward(self, clouds: Clouds | Tensor) -> Tensor:
        return self.logits(clouds if isinstance(clouds, Clouds) else Clouds.from_tensor(clouds))

    def logits(self, clouds: Clouds) -> Tensor:
        """(B, classes)."""
        raise NotImplementedError

    def logits_and_penalty(self, clouds: Clouds) -> tuple[Tensor, Tensor]:
        """The logits, and the regulariser that training adds to the loss."""
        logits = self.logits(clouds)
        return logits, logits.new_zeros(())

    def prepare(self, clouds: Clouds) -> Prepared:
        """For scoring many edits of `clouds`, each of a few points. The referee never uses it."""
        return Prepared(self, self.batch_points(clouds.xyz.device))

    def stand_in(self) -> Classifier:
        """What an attack differentiates in this model's place."""
        return self

    @property
    def capabilities(self) -> frozenset[str]:
        """The names of its methods that are marked `@capability`."""
        members = (member for base in type(self).__mro__ for member in vars(base).values())
        return frozenset(m.capability for m in members if inspect.isfunction(m) and hasattr(m, "capability"))

    if TYPE_CHECKING:  # the capabilities that pcrobust itself asks for

        def critical_points(self, clouds: Clouds) -> Tensor:
            """(B, N): how many channels of the final max-pool each point wins."""

        def certified_points(self, clouds: Clouds, mode: Mode) -> Tensor:
            """(B,): how many points may change, by any distance, with the class proven to stay."""

    def scores(self, clouds: Clouds) -> Tensor:
        """The output before any probabilities were turned into logits."""
        return self(clouds)

    def batch_points(self, device: torch.device) -> int:
        """How many points to put in one call."""
        return self.cpu_batch_points * batch_scale(device)
