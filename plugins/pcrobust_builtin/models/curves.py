"""CurveNet's curves: walks through a cloud's neighbour graph, and what each point takes from them."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcrobust.nn import full_precision, take_rows
from pcrobust.nn.layers import Dense, NormalisedLinear, Pointwise

SLOPE = 0.2
STEPS = 5


class Walk(nn.Module):
    """From features (B, N, C) and each point's other neighbours (B, N, K) to curves (B, count, STEPS, C)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Linear(width, 1, bias=False)
        self.agent = NormalisedLinear(2 * width, 1, bias=False, slope=1)
        self.momentum = Dense(2 * width, 2, bias=False, slope=1)

    def forward(self, x: Tensor, neighbours: Tensor, count: int) -> Tensor:
        gates = self.gate(x)
        x, here = x * gates.sigmoid(), _starts(gates[..., 0], count)
        on_candidate, on_state = self.agent.linear.weight[0].chunk(2)
        state = take_rows(x, here)
        path: list[Tensor] = []
        for _ in range(STEPS):
            rows = take_rows(neighbours, here)
            candidates = take_rows(x, rows.flatten(1)).view(*rows.shape, -1)
            if path:
                state = self._blended(path[-1], state)
            scores = candidates @ on_candidate + (state @ on_state)[..., None]
            scores = self.agent.normalise_and_activate(scores[..., None])[..., 0]
            if path:
                scores = scores * _onward(state, path[-1], candidates)
            choice, soft = scores.argmax(-1, keepdim=True), scores.softmax(-1)
            # The best candidate is taken, with the gradient of the softmax.
            shares = (soft - soft.detach()).scatter_add(-1, choice, torch.ones_like(soft))
            path.append((shares[..., None] * candidates).sum(2))
            here = rows.gather(2, choice)[..., 0]
        return torch.stack(path, 2)

    def _blended(self, current: Tensor, state: Tensor) -> Tensor:
        both = torch.cat([current, state], -1)
        # The authors reshape where a transpose is due, so each curve takes the shares of two others.
        shares = self.momentum(both).softmax(-1).mT.reshape(len(both), -1, 2, 1)
        return (both.unflatten(-1, (2, -1)) * shares).sum(2)


def _starts(gates: Tensor, count: int) -> Tensor:
    """The points with the largest gates, by index but with the least last: CUDA's unsorted top-k."""
    best = gates.argsort(dim=1, descending=True, stable=True)[:, :count]
    return torch.cat([best[:, :-1].sort().values, best[:, -1:]], 1)


@torch.no_grad()
def _onward(state: Tensor, current: Tensor, candidates: Tensor) -> Tensor:
    """(B, count, K): 1 for a step that keeps the curve's heading, falling to 0 for one that turns back."""
    heading, steps = (current - state)[:, :, None], candidates - current[:, :, None]
    lengths = (heading.norm(dim=-1) * steps.norm(dim=-1)).clamp(min=1e-8)
    return (1 + (heading * steps).sum(-1) / lengths).clamp(0, 1)


class Curves(nn.Module):
    """Each point attends to the curves, pooled along their steps and across them: (B, N, C) to the same."""

    def __init__(self, width: int) -> None:
        super().__init__()
        half = width // 2
        self.walk = Walk(width)
        self.pooling = nn.Linear(width, 1, bias=False)
        self.query = nn.Linear(width, half, bias=False)
        self.keys = nn.ModuleList(nn.Linear(width, half, bias=False) for _ in range(2))
        self.values = nn.ModuleList(nn.Linear(half, half, bias=False) for _ in range(2))
        self.merge = Pointwise(width, width, bias=False, slope=1)

    def forward(self, x: Tensor, neighbours: Tensor, count: int) -> Tensor:
        with full_precision(x):
            curves = self.walk(x.to(self.query.weight.dtype), neighbours, count)
            scores = self.pooling(curves)
        queries, attended = self.query(x)[:, None], []
        for axis, key, value in zip((2, 1), self.keys, self.values, strict=True):
            keys = key((curves * scores.softmax(axis)).sum(axis))[:, None]
            attended.append(
                functional.scaled_dot_product_attention(queries, keys, value(keys), scale=1)[:, 0]
            )
        return functional.leaky_relu(x + self.merge(torch.cat(attended, -1)), SLOPE)
