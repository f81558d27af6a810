"""The autoencoder of Achlioptas et al. (ICML 2018), which AdvPC attacks through."""

from pathlib import Path

from torch import Tensor, nn

from pcrobust.nn.layers import Pointwise, PooledLinear

POINTS = 1024
SHIPPED_WEIGHTS = Path(__file__).parent / "autoencoder.safetensors"


class Autoencoder(nn.Module):
    """(B, N, 3) to (B, 1024, 3), by way of 128 numbers."""

    def __init__(self) -> None:
        super().__init__()
        self.points = nn.Sequential(
            Pointwise(3, 64), Pointwise(64, 128), Pointwise(128, 128), Pointwise(128, 256)
        )
        self.pool = PooledLinear(256, 128)
        self.decoder = nn.Sequential(
            nn.ReLU(),
            nn.Linear(128, 256),
            nn.ReLU(),
            nn.Linear(256, 256),
            nn.ReLU(),
            nn.Linear(256, 3 * POINTS),
        )

    def forward(self, xyz: Tensor) -> Tensor:
        return self.decoder(self.pool(xyz, self.points)).view(len(xyz), POINTS, 3)
