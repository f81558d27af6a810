"""The adaptive memory of Manifold Adversarial Learning."""

import torch
from torch import Tensor

_PARTS = ("points", "labels", "worth")


class Memory:
    """Adversarial clouds with their labels and worth, held in `state` on the CPU."""

    def __init__(self, state: dict[str, Tensor], capacity: int, points: int) -> None:
        self._state, self._capacity = state, capacity
        if state and state["points"].shape[1] != points:  # a batch has one size, and the recipe has raised it
            state.clear()

    def __len__(self) -> int:
        return len(self._state.get("labels", ()))

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        rows = torch.randperm(len(self))[:count]
        return self._state["points"][rows], self._state["labels"][rows]

    def admit(self, points: Tensor, labels: Tensor, worth: Tensor, count: int) -> None:
        """`count` clouds come in, with chances in proportion to `worth`. Others leave by its inverse."""
        worth = worth.cpu().nan_to_num(0, 0).clamp(min=1e-9)
        entering = torch.multinomial(worth, min(count, len(worth), self._capacity))
        staying = torch.ones(len(self), dtype=torch.bool)
        if (excess := len(self) + len(entering) - self._capacity) > 0:
            staying[torch.multinomial(1 / self._state["worth"], excess)] = False
        for name, values in zip(_PARTS, (points, labels, worth), strict=True):
            new = values.cpu()[entering]
            self._state[name] = torch.cat([self._state.get(name, new[:0])[staying], new])
