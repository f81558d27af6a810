"""The first step of every built-in network."""

from torch import Tensor, nn

from pcrobust import Clouds, InputError
from pcrobust.nn import share_gradient_among_copies


def network_input(clouds: Clouds, channels: int, network: nn.Module) -> Tensor:
    """(B, N, channels) in the network's precision. Padding repeats each cloud's first point."""
    points = clouds.filled()
    if points.shape[-1] < channels:
        raise InputError(f"these weights take {channels} values per point, not {points.shape[-1]}")
    return share_gradient_among_copies(points[..., :channels].to(next(network.parameters()).dtype))
