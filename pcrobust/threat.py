"""What an attacker may do."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from pcrobust.support.settings import Settings

Mode = Literal["move", "add", "drop", "rotate", "corrupt"]
POINT_MODES = ("move", "add", "drop")


class Threat(Settings):
    mode: Mode = "move"
    """Whether points are moved, added or dropped, or the whole cloud is rotated or corrupted."""
    points: PositiveInt | None = None
    """The most points that may change."""
    radius: PositiveFloat | None = None
    """The largest distance allowed, as a fraction of the clean cloud's radius."""
    bound: Literal["hausdorff", "displacement"] = "hausdorff"
    """Whether the radius limits the distance between the two sets, or each point's own move."""
    angle: float | None = Field(default=None, gt=0, le=180)
    """The largest rotation allowed, in degrees, about any axis through the centroid."""

    @property
    def unbounded(self) -> bool:
        """A corruption is bounded by its severity."""
        return not (self.points or self.radius or self.angle or self.mode == "corrupt")

    @property
    def label(self) -> str:
        points = [f"<={self.points} points"] if self.points else []
        radius = [f"{self.bound} <={self.radius:g}"] if self.radius else []
        angle = [f"<={self.angle:g} degrees"] if self.angle else []
        return ", ".join([self.mode, *points, *radius, *angle] + ["unbounded"] * self.unbounded)

    def stray_limits(self) -> list[str]:
        """Those that are set, but mean nothing in this mode."""
        own = ("points", "radius") if self.mode in POINT_MODES else ("angle",) * (self.mode == "rotate")
        return [name for name in ("points", "radius", "angle") if getattr(self, name) and name not in own]
