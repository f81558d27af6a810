"""A linear layer followed by the maximum over points, without ever holding its (B, N, D) output."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import handle_torch_function, has_torch_function_unary

from pcrobust.ops.kernels import as_image, full_precision, pointwise

# Maps (B, N, C) to (B, N, C'), treating each point on its own.
PerPoint = Callable[[Tensor], Tensor]

# oneDNN compiles a kernel for each new shape, so row counts are rounded up to a multiple of this.
_ROW_STEP = 256


def scores_at_once(device: torch.device) -> int:
    """How many scores to hold before taking their maximum: a CPU's should stay in its cache."""
    return 2**20 if device.type == "cpu" else 2**28


def max_over_points(scores: Tensor) -> tuple[Tensor, Tensor]:
    """`scores.max(1)` for (B, N, C): the values, and the first point to reach each."""
    if scores.device.type != "cpu":
        values, indices = scores.max(1)
        return values, indices
    # Channels-last max pooling is vectorised; `max(dim)` costs as much as the product before it.
    values, indices = functional.max_pool2d(as_image(scores), (scores.shape[1], 1), return_indices=True)
    return values.flatten(1), indices.flatten(1)


def neighbour_max(values: Tensor, rows: Tensor) -> Tensor:
    """`values[rows].amax(1)` for `values` (R, D) and `rows` (S, K), keeping only the winners."""
    if values.device.type == "cpu" and not values.requires_grad:
        return _sparse_max(values, rows)
    step = max(1, scores_at_once(values.device) // (rows.shape[1] * values.shape[1]))
    winners = rows.new_empty(len(rows), values.shape[1])
    for part, answer in zip(rows.split(step), winners.split(step), strict=True):
        torch.gather(part, 1, max_over_points(functional.embedding(part, values.detach()))[1], out=answer)
    return values.gather(0, winners)


def _sparse_max(values: Tensor, rows: Tensor) -> Tensor:
    """A sparse product reads each row where it lies, which is several times as fast as gathering them."""
    starts, ones = torch.arange(len(rows) + 1) * rows.shape[1], values.new_ones(rows.numel())
    with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
        chosen = torch.sparse_csr_tensor(
            starts, rows.flatten().contiguous(), ones, (len(rows), len(values)), check_invariants=False
        )
    with full_precision(values):
        return torch.sparse.mm(chosen, values, "amax")


def two_largest(x: Tensor, mask: Tensor) -> Tensor:
    """(B, C, 2): each channel's two largest values in `x` (B, N, C) over the points in `mask`."""
    scores = x.detach().masked_fill(~mask[..., None], -torch.inf)
    first = max_over_points(scores)[1]
    second = max_over_points(scores.scatter_(1, first[:, None], -torch.inf))[1]
    return x.gather(1, torch.stack([first, second], 1)).mT


def max_and_mean(x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """The maximum of `x` (B, N, C) over all points, and its mean over those in `mask`."""
    return _MaxAndMean.apply(x, (mask / mask.sum(1, keepdim=True, dtype=torch.float64)).to(x.dtype))


@torch.no_grad()
def pool_winners(x: Tensor, weight: Tensor, before: PerPoint | None = None) -> tuple[Tensor, Tensor]:
    """`(before(x) @ weight.T).max(1)`, in pieces that fit the cache."""
    rows_at_once = max(1, scores_at_once(x.device) // len(weight))
    pieces = max(1, x.shape[1] // rows_at_once)  # per cloud
    clouds = max(1, rows_at_once // x.shape[1])  # per piece
    # Allocated first: small results left between freed scores would make the heap grow with every piece.
    maxima = x.new_empty(pieces, len(x), len(weight))
    winners = torch.empty_like(maxima, dtype=torch.long)
    first_row = 0
    for piece, points in enumerate(x.tensor_split(pieces, 1)):
        # The layers before the pool are narrower, so they can take several times as many clouds.
        groups = (before(group) if before else group for group in points.split(4 * clouds))
        parts = (part for group in groups for part in group.split(clouds))
        for part, values, rows in zip(
            parts, maxima[piece].split(clouds), winners[piece].split(clouds), strict=True
        ):
            values[:], rows[:] = max_over_points(pointwise(part, weight))
        winners[piece] += first_row
        first_row += points.shape[1]
    if pieces == 1:
        return maxima[0], winners[0]
    best, piece_of_best = maxima.max(0)
    return best, winners.gather(0, piece_of_best[None])[0]


def linear_max(
    x: Tensor, weight: Tensor, before: PerPoint | None = None, after: PerPoint | None = None
) -> Tensor:
    """`(before(x) @ weight.T).amax(1)` for `x` (B, N, C), with a backward pass that touches winners only.

    `after` belongs inside the maximum. It must treat each channel on its own, and never fall.
    """
    if has_torch_function_unary(x):  # lets `PoolsReplaced` see the call as a whole
        return handle_torch_function(linear_max, (x,), x, weight, before, after)
    if after:
        return after(linear_max(x, weight, before))
    if before and x.device.type != "cpu":
        x, before = before(x), None  # counting the winners would make a GPU wait for the host
    maxima, winners = pool_winners(x, weight, before)
    if not torch.is_grad_enabled():
        return maxima
    features = x.flatten(0, 1)
    rows = winners + x.shape[1] * torch.arange(len(x), device=x.device)[:, None]
    if before:
        # About a third of the points win a channel. Only they go through `before` with a graph.
        won = torch.zeros(len(features), dtype=torch.bool).index_fill_(0, rows.flatten(), True)
        kept = won.nonzero()[:, 0]
        kept = functional.pad(kept, (0, -len(kept) % _ROW_STEP))
        features, rows = before(features.index_select(0, kept)[None]).squeeze(0), won.cumsum(0)[rows] - 1
    return _Winners.apply(rows, len(features), maxima, None, features, weight)


class _Winners(torch.autograd.Function):
    """The sum of `scales[b, d] * features[rows[b, d]] @ weight[d]`, derived by the part that is None.

    By `scales` it is the pool's output. The sum is linear in each part, so the backward pass is this again.
    """

    @staticmethod
    def forward(ctx: Any, rows: Tensor, points: int, known: Tensor | None, *parts: Any) -> Tensor:
        ctx.save_for_backward(rows, *parts)
        ctx.points = points
        if known is not None:
            return known.clone()
        scales, features, weight = (None if part is None else part.detach() for part in parts)
        if scales is None:
            assert features is not None and weight is not None
            return torch.stack([(features.index_select(0, own) * weight).sum(1) for own in rows])
        if features is not None:
            return functional.embedding_bag(
                rows.T, features, mode="sum", per_sample_weights=scales.T.to(features.dtype)
            )
        assert weight is not None
        # One bag per point, holding the channels that it won.
        order = rows.flatten().int().argsort(stable=True)  # only a flat sort goes by radix, in linear time
        wins = rows.new_zeros(points).index_add_(0, rows.flatten(), rows.new_ones(rows.numel()))
        return functional.embedding_bag(
            order.int() % rows.shape[1],
            weight.to(scales.dtype),  # they differ in mixed precision
            (wins.cumsum(0) - wins).int(),
            mode="sum",
            per_sample_weights=scales.flatten().index_select(0, order),
        )

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        rows, *parts = ctx.saved_tensors
        parts = [grad if part is None else part for part in parts]
        grads = [
            _Winners.apply(rows, ctx.points, None, *parts[:n], None, *parts[n + 1 :]) if needed else None
            for n, needed in enumerate(ctx.needs_input_grad[3:])
        ]
        return None, None, None, *grads


class _MaxAndMean(torch.autograd.Function):
    """Writes one gradient of the input's size, where autograd would write three."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
        maxima, winners = max_over_points(x)
        ctx.save_for_backward(shares, winners)
        return maxima, (shares[:, None] @ x).squeeze(1)

    @staticmethod
    def backward(ctx: Any, grad_max: Tensor, grad_mean: Tensor) -> tuple[Tensor, None]:
        shares, winners = ctx.saved_tensors
        grad = shares[..., None] * grad_mean[:, None].contiguous()
        return grad.scatter_add_(1, winners[:, None], grad_max[:, None]), None
