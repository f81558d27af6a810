"""The model that attacks, defenses and the referee see."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pcrobust.clouds import Clouds
from pcrobust.support.devices import batch_scale
from pcrobust.threat import Mode


class Classifier(nn.Module):
    """Maps clouds to logits. Subclasses write `logits`; padding must not change its result."""

    name = "custom"  # what `evaluate` calls the model in its summary
    class_names: Sequence[str] | None = None
    code_digest = ""  # of any code that it depends on, beyond the files of its modules' classes
    # Whether two calls on one input may differ. None leaves it to the referee to find out.
    random: bool | None = None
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

    def stand_in(self) -> Classifier:
        """What an attack differentiates in this model's place."""
        return self

    @property
    def capabilities(self) -> frozenset[str]:
        """The optional methods that this model has."""
        return frozenset()

    def critical_points(self, clouds: Clouds) -> Tensor:
        """Optional. (B, N): how many channels of the final max-pool each point wins."""
        raise NotImplementedError

    def certified_points(self, clouds: Clouds, mode: Mode) -> Tensor:
        """Optional. (B,): how many points may change, by any distance, with the class proven to stay."""
        raise NotImplementedError

    def scores(self, clouds: Clouds) -> Tensor:
        """The output before any probabilities were turned into logits."""
        return self(clouds)

    def batch_points(self, device: torch.device) -> int:
        """How many points to put in one call."""
        return self.cpu_batch_points * batch_scale(device)
