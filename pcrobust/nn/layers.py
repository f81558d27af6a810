"""The layers that networks are written from. Channels come last."""

import torch
from torch import Tensor, nn

from pcrobust.nn.kernels import mean_and_covariance, pointwise
from pcrobust.nn.pooling import PerPoint, linear_max, pool_winners


class _NormalisedLinear(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs)
        self.norm = nn.BatchNorm1d(outputs)

    def _running_statistics(self) -> tuple[Tensor, Tensor]:
        assert self.norm.running_mean is not None and self.norm.running_var is not None
        return self.norm.running_mean, self.norm.running_var

    def _folded(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """The weight and bias of one linear layer that includes the batch norm."""
        scale = self.norm.weight * (variance + self.norm.eps).rsqrt()
        return self.linear.weight * scale[:, None], (self.linear.bias - mean) * scale + self.norm.bias


class Dense(_NormalisedLinear):
    """Linear, optional dropout, batch norm and ReLU on one vector per cloud: (B, C) to (B, D)."""

    def __init__(self, inputs: int, outputs: int, dropout: float = 0.0) -> None:
        super().__init__(inputs, outputs)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.dropout(self.linear(x))).relu()


class Pointwise(_NormalisedLinear):
    """Linear, batch norm and ReLU on every point: (B, N, C) to (B, N, D)."""

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            linear = pointwise(x, self.linear.weight, self.linear.bias)
            return self.norm(linear.flatten(0, 1)).relu().view(linear.shape)
        return pointwise(x, *self._folded(*self._running_statistics()), relu=True)


class PooledLinear(_NormalisedLinear):
    """Linear and batch norm on every point, then the maximum over points: (B, N, C) to (B, D).

    Pass the per-point layers that feed it as `before`: in eval mode, their backward pass then runs
    on the winning points alone.
    """

    def forward(self, x: Tensor, before: PerPoint | None = None) -> Tensor:
        if self.training:
            x, before = before(x) if before else x, None  # batch statistics depend on every point
        statistics = self._batch_statistics(x) if self.training else self._running_statistics()
        weight, bias = self._folded(*statistics)
        return linear_max(x, weight, before) + bias

    def winners(self, x: Tensor, before: PerPoint | None = None) -> Tensor:
        """(B, D): the point that wins each channel."""
        weight, _ = self._folded(*self._running_statistics())
        return pool_winners(x, weight, before)[1]

    def _batch_statistics(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The output's mean and variance, which follow from the input's mean and covariance."""
        rows = x.flatten(0, 1)
        centre, covariance = mean_and_covariance(rows)
        mean = self.linear(centre)
        variance = ((self.linear.weight @ covariance) * self.linear.weight).sum(1).clamp(min=0)
        with torch.no_grad():
            running_mean, running_variance = self._running_statistics()
            assert self.norm.momentum is not None
            running_mean.lerp_(mean, self.norm.momentum)
            running_variance.lerp_(variance * len(rows) / (len(rows) - 1), self.norm.momentum)
        return mean, variance
