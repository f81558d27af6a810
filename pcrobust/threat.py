"""What an attacker may do."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from pcrobust.settings import Settings

Mode = Literal["move", "add", "drop"]


class Threat(Settings):
    mode: Mode = "move"
    """Whether points are moved, added or dropped."""
    points: PositiveInt | None = None
    """The most points that may change."""
    radius: PositiveFloat | None = None
    """The largest distance allowed, as a fraction of the clean cloud's radius."""
    bound: Literal["hausdorff", "displacement"] = "hausdorff"
    """Whether the radius limits the distance between the two sets, or each point's own move."""

    @property
    def unbounded(self) -> bool:
        return self.points is None and self.radius is None

    @property
    def label(self) -> str:
        points = [f"<={self.points} points"] if self.points else []
        radius = [f"{self.bound} <={self.radius:g}"] if self.radius else []
        return ", ".join([self.mode, *(points + radius or ["unbounded"])])
