"""What an attacker may do."""

from collections.abc import Collection
from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from pcrobust.support.settings import Settings

Mode = Literal["move", "add", "drop", "rotate", "corrupt"]
Bound = Literal["hausdorff", "displacement", "linf", "l2"]
POINT_MODES = ("move", "add", "drop")
MOVE_BOUNDS = ("linf", "l2")  # those that only move mode has


class Threat(Settings):
    mode: Mode = "move"
    """Whether points are moved, added or dropped, or the whole cloud is rotated or corrupted."""
    points: PositiveInt | None = None
    """The most points that may change."""
    radius: PositiveFloat | None = None
    """The largest distance allowed, as a fraction of the clean cloud's radius."""
    bound: Bound = "hausdorff"
    """What the radius limits: the sets' distance, each move, each coordinate's, or all moves' norm."""
    angle: float | None = Field(default=None, gt=0, le=180)
    """The largest rotation allowed, in degrees, about any axis through the centroid."""

    @property
    def unbounded(self) -> bool:
        """A corruption is bounded by its severity."""
        return not (self.points or self.radius or self.angle or self.mode == "corrupt")

    @property
    def label(self) -> str:
        return self.described(unit="")

    def described(self, swept: Collection[str] = (), unit: str = " radii") -> str:
        """For a table, in which the `swept` keys have columns of their own."""
        bound = "radius" if "bound" in swept else self.bound
        parts = [
            "mode" not in swept and self.mode,
            "points" not in swept and self.points and f"<={self.points} points",
            self.radius and (f"{bound} bound" if "radius" in swept else f"{bound} <={self.radius:g}{unit}"),
            "angle" not in swept and self.angle and f"<={self.angle:g} degrees",
            self.unbounded and "unbounded",
        ]
        return ", ".join(part for part in parts if isinstance(part, str))

    def stray_limits(self) -> list[str]:
        """Those that are set, but mean nothing in this mode."""
        own = ("points", "radius") if self.mode in POINT_MODES else ("angle",) * (self.mode == "rotate")
        return [name for name in ("points", "radius", "angle") if getattr(self, name) and name not in own]
