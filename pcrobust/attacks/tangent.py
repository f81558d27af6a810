"""Following a model's margin along its gradient between two calls of the model."""

import torch
from torch import Tensor


class Tangent:
    """The plane that touches `margins` (B,) at `shifts` (B, N, 3), of which they are a function."""

    def __init__(self, margins: Tensor, shifts: Tensor) -> None:
        (self._slope,) = torch.autograd.grad(margins.sum(), shifts, retain_graph=True, materialize_grads=True)
        self._margins, self._shifts = margins.detach(), shifts.detach()

    def at(self, shifts: Tensor) -> Tensor:
        return self._margins + (self._slope * (shifts - self._shifts)).sum((1, 2))
