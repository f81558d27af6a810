"""In rotate mode an attack turns the coordinates, and the normals follow here, whoever wrote the attack."""

from dataclasses import replace

import numpy as np
from torch import Tensor
from torch.nn import functional

from pcrobust.clouds import Clouds
from pcrobust.data.samples import Samples
from pcrobust.geometry.rotations import with_normals_turned
from pcrobust.models.classifier import Classifier
from pcrobust.models.wrapper import Wrapper


class TurningNormals(Wrapper):
    def __init__(self, model: Classifier, clean: Samples) -> None:
        super().__init__(model)
        self._clean = dict(zip(clean.ids, clean.points, strict=True))

    def with_normals(self, name: str, turned: np.ndarray) -> np.ndarray:
        clean = self._clean[name]
        is_turn = len(turned) == len(clean) and np.isfinite(turned).all()  # the referee refuses any other
        return with_normals_turned(clean, turned[:, :3]) if is_turn else turned

    def logits(self, clouds: Clouds) -> Tensor:
        arrays = [self.with_normals(*pair) for pair in zip(clouds.ids, clouds.to_arrays(), strict=True)]
        extra = Clouds.from_arrays(arrays, device=clouds.xyz.device).extra
        assert extra is not None
        return self.model(
            replace(clouds, extra=functional.pad(extra, (0, 0, 0, clouds.xyz.shape[1] - extra.shape[1])))
        )
