"""Clouds in which some of the clean points have been moved, copied or dropped."""

from dataclasses import dataclass
from typing import Self

from torch import Tensor

from pcrobust.clouds import Clouds, true_rows
from pcrobust.ops.kernels import take_rows
from pcrobust.threat import Mode, Threat


@dataclass(frozen=True)
class Selection:
    """Clean clouds, the points chosen in each (B, N), and their shifts (B, N, 3)."""

    clean: Clouds
    mode: Mode
    chosen: Tensor
    shifts: Tensor

    def select(self, indices: list[int]) -> Self:
        return type(self)(self.clean.select(indices), self.mode, self.chosen[indices], self.shifts[indices])

    def applied(self) -> Clouds:
        if self.mode == "drop":
            return self.clean.keep(~self.chosen)
        moved = self.clean.xyz + self.shifts
        if self.mode == "move":
            return self.clean.with_xyz(moved)
        rows, present = true_rows(self.chosen)
        return self.clean.append(take_rows(moved, rows), present)

    def on_clean_rows(self, values: Tensor) -> Tensor:
        """`values` (B, N') for the points of `applied()`, as (B, N). Dropped points and padding get any."""
        kept = self.clean.mask & ~self.chosen if self.mode == "drop" else self.clean.mask
        return values.gather(1, (kept.cumsum(1) - 1).clamp(min=0))


def most_points(clouds: Clouds, threat: Threat) -> Tensor:
    """(B,): how many points may be chosen. A cloud keeps at least one."""
    return (clouds.lengths - int(threat.mode == "drop")).clamp(max=threat.points or clouds.xyz.shape[1])
