"""What the attacks that move every point within a cap share."""

from typing import ClassVar, get_args

from pydantic import PositiveFloat
from torch import Tensor

from pcrobust import TargetableAttack, Threat
from pcrobust.attacks import Bound, bounded, capped


class CappedAttack(TargetableAttack):
    bounds = get_args(Bound)
    keeps_limits = False
    authors_cap: ClassVar[float]

    cap: PositiveFloat | None = None
    """The longest shift. Default: what the threat's radius allows or, without one, the authors' cap."""

    def within_cap(self, shifts: Tensor, threat: Threat) -> Tensor:
        if self.cap or not threat.radius:
            shifts = capped(shifts, self.cap or self.authors_cap)
        return bounded(shifts, threat.bound, threat.radius)
