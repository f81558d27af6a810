"""The `advpc` plugin."""

from dataclasses import replace
from functools import cache
from typing import Any

import torch
from torch import Tensor

from pcrobust import Clouds
from pcrobust.attacks import nearest_rows, take_rows
from pcrobust.models import digest_tensors, load_tensors, read_weights
from pcrobust_builtin.attacks.advpc.autoencoder import POINTS, SHIPPED_WEIGHTS, Autoencoder
from pcrobust_builtin.attacks.second_view import SecondViewAttack, View


class AdvPC(SecondViewAttack):
    """Moves every point, until the cloud and an autoencoder's copy of it both mislead."""

    name = "advpc"

    @property
    def identifying_params(self) -> dict[str, Any]:
        return self.params | {"autoencoder": digest_tensors(_shipped_tensors())}

    def view(self, clouds: Clouds) -> View:
        autoencoder = load_tensors(Autoencoder(), _shipped_tensors())
        autoencoder.eval().requires_grad_(False).to(clouds.xyz)
        # The model may take only clouds of this size.
        rows, clean = torch.arange(clouds.xyz.shape[1], device=clouds.xyz.device) % POINTS, clouds.filled()

        def copied(xyz: Tensor) -> Clouds:
            copy = autoencoder(clouds.with_xyz(xyz).filled()[..., :3])[:, rows]
            if clouds.extra is None:
                return clouds.with_xyz(copy)
            return replace(
                clouds, xyz=copy, extra=take_rows(clean, nearest_rows(copy, clean[..., :3]))[..., 3:]
            )

        return View(lambda xyz: xyz, copied)


@cache
def _shipped_tensors() -> dict[str, Tensor]:
    return read_weights(SHIPPED_WEIGHTS).tensors
