"""Attacked clouds, with evidence on whether more effort would break more of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from pcrobust.clouds import Clouds


@dataclass(frozen=True)
class Searched(Clouds):
    """What an attack returns in place of `Clouds`, if it can tell whether its search has converged."""

    late: Sequence[bool] = field(default=(), kw_only=True)
    gaining: Sequence[bool] = field(default=(), kw_only=True)

    @classmethod
    def of(cls, clouds: Clouds, late: Sequence[bool], gaining: Sequence[bool]) -> Self:
        """Per cloud: whether it broke in the last half of the effort, and if it was left while gaining."""
        return cls(
            clouds.xyz,
            clouds.lengths,
            clouds.ids,
            clouds.extra,
            unpadded=clouds.unpadded,
            late=late,
            gaining=gaining,
        )
