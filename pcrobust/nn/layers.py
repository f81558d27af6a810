"""The layers that networks are written from. Channels come last."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcrobust.ops.kernels import activate, full_precision, mean_and_covariance, pointwise
from pcrobust.ops.pooling import PerPoint, linear_max, pool_winners

# Up to this many inputs, their covariance costs less than a batch norm of the outputs.
_NARROW = 64


class NormalisedLinear(nn.Module):
    """A linear layer and its batch norm. `slope` is the activation's, below zero: 0 is ReLU."""

    def __init__(self, inputs: int, outputs: int, bias: bool = True, slope: float = 0.0) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias)
        self.norm = nn.BatchNorm1d(outputs)
        self.slope = slope

    def running_statistics(self) -> tuple[Tensor, Tensor]:
        assert self.norm.running_mean is not None and self.norm.running_var is not None
        return self.norm.running_mean, self.norm.running_var

    def batch_statistics(self, centre: Tensor, covariance: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """The output's mean and variance, from the mean and covariance of `count` inputs."""
        weight = self.linear.weight
        with full_precision(weight):
            mean = self.linear(centre.to(weight.dtype))
        variance = ((weight @ covariance) * weight).sum(1).clamp(min=0)
        with torch.no_grad():
            running_mean, running_variance = self.running_statistics()
            assert self.norm.momentum is not None
            running_mean.lerp_(mean, self.norm.momentum)
            running_variance.lerp_(variance * count / (count - 1), self.norm.momentum)
        return mean, variance

    def folded(self, statistics: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
        """The weight and bias of one linear layer that includes the batch norm."""
        mean, variance = statistics or self.running_statistics()
        scale = self.norm.weight * (variance + self.norm.eps).rsqrt()
        shift = -mean if self.linear.bias is None else self.linear.bias - mean
        return self.linear.weight * scale[:, None], shift * scale + self.norm.bias

    def folded_for(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """`folded`, in training with the statistics that the input `x` (B, N, C) gives."""
        rows = x.flatten(0, 1)
        return self.folded(
            self.batch_statistics(*mean_and_covariance(rows), len(rows)) if self.training else None
        )

    def normalise_and_activate(self, linear: Tensor) -> Tensor:
        return activate(self.norm(linear.flatten(0, -2)), self.slope).view(linear.shape)


class Dense(NormalisedLinear):
    """Linear, optional dropout, batch norm and activation on one vector per cloud: (B, C) to (B, D)."""

    def __init__(
        self, inputs: int, outputs: int, bias: bool = True, slope: float = 0.0, dropout: float = 0.0
    ) -> None:
        super().__init__(inputs, outputs, bias, slope)
        self.dropout = dropout

    def forward(self, x: Tensor) -> Tensor:
        return self.normalise_and_activate(functional.dropout(self.linear(x), self.dropout, self.training))


class Pointwise(NormalisedLinear):
    """Linear, batch norm and activation on every point: (B, N, C) to (B, N, D)."""

    def forward(self, x: Tensor) -> Tensor:
        wide = self.linear.in_features > min(_NARROW, self.linear.out_features)
        if self.training and (wide or torch.is_autocast_enabled(x.device.type)):
            return self.normalise_and_activate(pointwise(x, self.linear.weight, self.linear.bias))
        return pointwise(x, *self.folded_for(x), slope=self.slope)


class PooledLinear(NormalisedLinear):
    """Linear and batch norm on every point, then the maximum over points: (B, N, C) to (B, D).

    Pass the per-point layers that feed it as `before`: in eval mode, their backward pass then runs
    on the winning points alone.
    """

    def forward(self, x: Tensor, before: PerPoint | None = None) -> Tensor:
        if self.training:
            x, before = before(x) if before else x, None  # batch statistics depend on every point
        if self.training and x.device.type != "cpu":
            # With many small groups, a GPU would sum each channel's winners one after another.
            return self.norm(self.linear(x).flatten(0, 1)).unflatten(0, x.shape[:2]).max(1).values
        weight, bias = self.folded_for(x)
        pooled = linear_max(x, weight, before)
        return pooled + bias.to(pooled.dtype)

    def winners(self, x: Tensor, before: PerPoint | None = None) -> Tensor:
        """(B, D): the point that wins each channel."""
        return pool_winners(x, self.folded()[0], before)[1]
