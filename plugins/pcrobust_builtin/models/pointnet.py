"""PointNet (Qi et al., CVPR 2017) in its common PyTorch form."""

from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from pcrobust import Classifier, Clouds, Network, capability
from pcrobust.models import Prepared, load_tensors
from pcrobust.nn.layers import Dense, Pointwise, PooledLinear
from pcrobust_builtin.models.checkpoints import matrix_shape, renamed
from pcrobust_builtin.models.edits import OneByOne, has_edits
from pcrobust_builtin.models.inputs import network_input
from pcrobust_builtin.models.pointnet_checkpoints import CHECKPOINT_NAMES
from pcrobust_builtin.models.pointnet_edits import CommittedPool
from pcrobust_builtin.models.recipes import POINTNET_PUBLISHED

ORTHOGONALITY_WEIGHT = 0.001


class TransformNet(nn.Module):
    """Predicts one (size, size) matrix per cloud."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.size = size
        self.points = nn.Sequential(Pointwise(inputs, 64), Pointwise(64, 128))
        self.pool = PooledLinear(128, 1024)
        last = nn.Linear(256, size * size)
        # Starting at the identity, as the original does, trains faster than starting at noise.
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
        self.head = nn.Sequential(Dense(1024, 512), Dense(512, 256), last)

    def forward(self, x: Tensor, pooled: Tensor | None = None) -> Tensor:
        """`pooled` is its pool's output, if that is known."""
        pooled = self.pool(x, self.points) if pooled is None else pooled
        change = self.head(pooled.relu()).view(-1, self.size, self.size)
        return change + torch.eye(self.size, dtype=x.dtype, device=x.device)


class PointNetClassifier(Classifier):
    random = False
    cpu_batch_points = 32_768

    def __init__(self, classes: int, feature_transform: bool = True, channels: int = 3) -> None:
        super().__init__()
        self.channels = channels
        self.input_transform = TransformNet(channels, 3)
        self.first: nn.Module = Pointwise(channels, 64)
        self.feature_transform = TransformNet(64, 64) if feature_transform else None
        self.second: nn.Module = Pointwise(64, 128)
        self.pool = PooledLinear(128, 1024)
        self.head = nn.Sequential(Dense(1024, 512), Dense(512, 256, dropout=0.3), nn.Linear(256, classes))

    def logits(self, clouds: Clouds) -> Tensor:
        return self._logits(network_input(clouds, self.channels, self))

    def prepare(self, clouds: Clouds) -> Prepared:
        if not has_edits(self, clouds):
            return super().prepare(clouds)
        start = partial(CommittedPool, self.input_transform.points, self.input_transform.pool)
        return OneByOne(start, lambda edited: network_input(edited, self.channels, self), self._logits)

    def logits_and_penalty(self, clouds: Clouds) -> tuple[Tensor, Tensor]:
        features, matrix = self._point_features(network_input(clouds, self.channels, self))
        logits = self.head(self.pool(features, self.second))
        if matrix is None:
            return logits, logits.new_zeros(())
        return logits, self.penalty(matrix @ matrix.mT - torch.eye(64, device=matrix.device))

    def penalty(self, deviation: Tensor) -> Tensor:
        """For feature transforms that are this far (B, 64, 64) from orthogonal."""
        # The transform starts as the identity, where the plain norm has no second derivative.
        return ORTHOGONALITY_WEIGHT * (deviation.square().sum((1, 2)) + 1e-8).sqrt().mean()

    @capability(hint=True)
    @torch.no_grad()
    def critical_points(self, clouds: Clouds) -> Tensor:
        features, _ = self._point_features(network_input(clouds, self.channels, self))
        winners = self.pool.winners(features, self.second)
        winners = winners.where(winners < clouds.lengths[:, None], 0)  # padding stands for the first point
        return winners.new_zeros(clouds.mask.shape).scatter_add(1, winners, torch.ones_like(winners))

    def _logits(self, x: Tensor, first_pool: Tensor | None = None) -> Tensor:
        return self.head(self.pool(self._point_features(x, first_pool)[0], self.second))

    def _point_features(self, x: Tensor, first_pool: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """The 64 transformed features of each point, and the transform."""
        x = self.first(torch.cat([x[..., :3] @ self.input_transform(x, first_pool), x[..., 3:]], -1))
        if self.feature_transform is None:
            return x, None
        matrix = self.feature_transform(x)
        return x @ matrix, matrix


class PointNet(Network):
    """PointNet with input and feature transforms. Reads yanx27, fxia22 and IF-Defense checkpoints."""

    name = "pointnet"
    shipped_weights = Path(__file__).parent / "weights" / "pointnet.safetensors"
    published_recipe = POINTNET_PUBLISHED

    feature_transform: bool | None = None
    """Whether there is a 64x64 feature transform. Default: as in the weights, and yes when training."""

    def build(self, classes: int) -> Classifier:
        return PointNetClassifier(classes, self.feature_transform is not False)

    def restore(self, tensors: dict[str, Tensor], classes: int | None) -> Classifier:
        tensors, layouts = renamed(tensors, CHECKPOINT_NAMES), "yanx27's, fxia22's and IF-Defense's"
        channels = matrix_shape(tensors, "first.linear.weight", layouts)[1]
        classes = matrix_shape(tensors, "head.2.weight", layouts)[0]
        stored_transform = any(name.startswith("feature_transform.") for name in tensors)
        feature_transform = stored_transform if self.feature_transform is None else self.feature_transform
        return load_tensors(PointNetClassifier(classes, feature_transform, channels), tensors)
