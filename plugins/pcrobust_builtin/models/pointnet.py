"""PointNet (Qi et al., CVPR 2017) in its common PyTorch form."""

from pathlib import Path

import torch
from torch import Tensor, nn

from pcrobust import Classifier, Clouds, Network, capability
from pcrobust.models import load_tensors
from pcrobust.nn.layers import Dense, Pointwise, PooledLinear
from pcrobust_builtin.models.checkpoints import matrix_shape, renamed
from pcrobust_builtin.models.inputs import network_input
from pcrobust_builtin.models.pointnet_checkpoints import CHECKPOINT_NAMES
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

    def forward(self, x: Tensor) -> Tensor:
        change = self.head(self.pool(x, self.points).relu()).view(-1, self.size, self.size)
        return change + torch.eye(self.size, dtype=x.dtype, device=x.device)


class PointNetClassifier(Classifier):
    random = False
    cpu_batch_points = 32_768

    def __init__(self, classes: int, feature_transform: bool = True, channels: int = 3) -> None:
        super().__init__()
        self.channels = channels
        self.input_transform = TransformNet(channels, 3)
        self.first = Pointwise(channels, 64)
        self.feature_transform = TransformNet(64, 64) if feature_transform else None
        self.second = Pointwise(64, 128)
        self.pool = PooledLinear(128, 1024)
        self.head = nn.Sequential(Dense(1024, 512), Dense(512, 256, dropout=0.3), nn.Linear(256, classes))

    def logits(self, clouds: Clouds) -> Tensor:
        features, _ = self._point_features(clouds)
        return self.head(self.pool(features, self.second))

    def logits_and_penalty(self, clouds: Clouds) -> tuple[Tensor, Tensor]:
        features, matrix = self._point_features(clouds)
        logits = self.head(self.pool(features, self.second))
        if matrix is None:
            return logits, logits.new_zeros(())
        deviation = matrix @ matrix.mT - torch.eye(64, device=matrix.device)
        # The transform starts as the identity, where the plain norm has no second derivative.
        return logits, ORTHOGONALITY_WEIGHT * (deviation.square().sum((1, 2)) + 1e-8).sqrt().mean()

    @capability(hint=True)
    @torch.no_grad()
    def critical_points(self, clouds: Clouds) -> Tensor:
        winners = self.pool.winners(self._point_features(clouds)[0], self.second)
        winners = winners.where(winners < clouds.lengths[:, None], 0)  # padding stands for the first point
        return winners.new_zeros(clouds.mask.shape).scatter_add(1, winners, torch.ones_like(winners))

    def _point_features(self, clouds: Clouds) -> tuple[Tensor, Tensor | None]:
        """The 64 transformed features of each point, and the transform."""
        x = network_input(clouds, self.channels, self)
        x = self.first(torch.cat([x[..., :3] @ self.input_transform(x), x[..., 3:]], -1))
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
