"""What the scripts share that train the small networks inside attacks and defenses."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import torch
from torch import Tensor, nn

from pcrobust import Clouds
from pcrobust.attacks import nearest_sq
from pcrobust.models import Weights, choose_device, half_precision, load_tensors, seeded, write_weights


def chamfer_error(output: Tensor, surface: Tensor) -> Tensor:
    """(B,): the mean of the two directions' mean squared distances."""
    outward, inward = (
        nearest_sq(output, Clouds.from_tensor(surface)),
        nearest_sq(surface, Clouds.from_tensor(output)),
    )
    return (outward.mean(1) + inward.mean(1)) / 2


def train_into[M: nn.Module](
    out: Path, train: Callable[[torch.device], M], test_error: Callable[[M], float], **card: Any
) -> None:
    """`test_error` gets the network on the CPU, rounded as it is stored."""
    if out.exists() or out.suffix != ".safetensors":
        raise click.UsageError(f"{out} must be a new file that ends in .safetensors")
    device = choose_device(None)
    with seeded(0, device):
        network = train(device).cpu()
    tensors = half_precision(network)
    error = test_error(load_tensors(network, tensors).eval().requires_grad_(False))
    write_weights(out, Weights(tensors, card | {"test_chamfer_sq": error}))
    click.echo(f"{out}: Chamfer error {error:.3g} on held-out clouds.")
