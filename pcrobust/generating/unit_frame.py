"""The model as an attack sees it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pcrobust.clouds import Clouds
from pcrobust.data.samples import Samples
from pcrobust.errors import EvaluationError
from pcrobust.geometry.frame import centre_and_radius, to_unit_ball
from pcrobust.models.classifier import Classifier
from pcrobust.models.edits import Mapped, Prepared
from pcrobust.models.wrap import as_logits
from pcrobust.models.wrapper import Wrapper
from pcrobust.ops.kernels import sort_keys, take_rows

# An attack that saw single draws of a random model would follow its noise.
DRAWS = 4


class InUnitFrame(Wrapper):
    """`model`, taking variants of `clean`: the batch in its unit frames. A random one gives a mean of draws.

    `on_call` hears of the clouds that the model is asked about, and how often each.
    """

    passes = "all"

    def __init__(self, model: Classifier, random: bool, batch: Samples, device: torch.device) -> None:
        super().__init__(model)
        self.random = random
        self.on_call: Callable[[Clouds, int], None] = lambda clouds, times: None
        self.clean = Clouds.from_arrays([to_unit_ball(cloud) for cloud in batch.points], batch.ids, device)
        self._position = {name: index for index, name in enumerate(batch.ids)}
        frames = np.array([np.append(*centre_and_radius(cloud)) for cloud in batch.points])
        self._frames = torch.tensor(frames, device=device)[:, None]
        self._keys, order = sort_keys(self.clean.filled()[..., :3]).sort(stable=True)
        self._originals = take_rows(Clouds.from_arrays(batch.points, device=device).filled()[..., :3], order)

    def forward(self, clouds: Clouds | Tensor) -> Tensor:
        if not isinstance(clouds, Clouds):
            raise EvaluationError("an attack must pass Clouds to the model: use model(clouds.with_xyz(xyz))")
        return self.logits(clouds)

    def logits(self, clouds: Clouds) -> Tensor:
        self.on_call(clouds, DRAWS if self.random else 1)
        clouds = self._in_user_frame(clouds)
        if self.random:
            return torch.stack([as_logits(self.model(clouds)) for _ in range(DRAWS)]).mean(0)
        return as_logits(self.model(clouds))

    def prepare(self, clouds: Clouds) -> Prepared:
        shown = self._in_user_frame(clouds)
        if not self.random and (inner := self.model.prepare(shown)).incremental:
            # A subclass or a hook may have changed the answers, but not the incremental form.
            with torch.no_grad():
                whole = self.model(shown)
                if (inner.logits(shown) - whole).abs().max() <= 1e-3 * whole.std():
                    return Mapped(inner, self._as_edits)
        return super().prepare(clouds)

    def ask(self, capability: str, clouds: Clouds, *arguments: Any, **options: Any) -> Any:
        return super().ask(capability, self._in_user_frame(clouds), *arguments, **options)

    def _as_edits(self, edited: Clouds) -> Clouds:
        self.on_call(edited, 1)
        return self._in_user_frame(edited)

    def _in_user_frame(self, clouds: Clouds) -> Clouds:
        """Bit for bit what the referee would see: a model that rounds or hashes can tell the difference."""
        rows = slice(None) if clouds.ids == self.clean.ids else [self._position[name] for name in clouds.ids]
        centre, radius = self._frames[rows].split([3, 1], -1)
        xyz, known = clouds.xyz.detach(), self._keys[rows]
        keys = sort_keys(xyz)
        places = torch.searchsorted(known, keys).clamp(max=known.shape[1] - 1)
        untouched = (known.gather(1, places) == keys)[..., None]
        values = take_rows(self._originals[rows], places).where(untouched, (xyz * radius + centre).float())
        return clouds.with_xyz(values + radius.float() * (clouds.xyz - xyz))
