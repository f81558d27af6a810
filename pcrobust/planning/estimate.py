"""Rough times for the work in a plan, from one timed step of each model."""

import copy
import time
from contextlib import suppress

import torch

from pcrobust.clouds import Clouds
from pcrobust.data.samples import Samples
from pcrobust.generating.shortcutting import with_shortcuts
from pcrobust.models.classifier import Classifier
from pcrobust.planning.cells import Cell
from pcrobust.support.randomness import seeded
from pcrobust.training.job import TrainingJob

_CALLS_IF_UNSTATED = 100
_TRAINING_STEPS_PER_ATTACK_STEP = 2  # weights need gradients too


class Estimator:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._known: dict[object, float] = {}

    def seconds_per_cloud(self, cell: Cell) -> float:
        if cell.awaits:
            step = self._untrained_step(cell.awaits)
        else:
            assert cell.target
            shard = cell.target.shards[0]
            key = (cell.source.key, len(shard.points[0]))
            if key not in self._known:
                with with_shortcuts(cell.source.classifier, shard.points[0].shape, self._device):
                    self._known[key] = self._step(cell.source.classifier.stand_in(), shard)
            step = self._known[key]
        return step * (cell.attack.plugin.model_calls or _CALLS_IF_UNSTATED)

    def training_seconds(self, job: TrainingJob) -> float:
        clouds = job.cost * sum(job.points_left) / len(job.test.points[0])
        return _TRAINING_STEPS_PER_ATTACK_STEP * clouds * self._untrained_step(job)

    def _untrained_step(self, job: TrainingJob) -> float:
        if job not in self._known:
            self._known[job] = self._step(
                copy.deepcopy(job.trainer.network).eval().requires_grad_(False), job.test
            )
        return self._known[job]

    def _step(self, model: Classifier, samples: Samples) -> float:
        """Seconds per cloud for the logits and their gradient."""
        count = max(1, model.batch_points(self._device) // 4 // len(samples.points[0]))
        clouds = Clouds.from_arrays(samples.points[:count], samples.ids[:count], self._device)
        for _ in range(2):  # the first call prepares kernels
            started = time.perf_counter()
            # A model that fails here fails its cells, which say why.
            with seeded(0, self._device), torch.enable_grad(), suppress(Exception):
                xyz = clouds.xyz.clone().requires_grad_()
                torch.autograd.grad(model(clouds.with_xyz(xyz))[:, 0].sum(), xyz)[0].cpu()
        return (time.perf_counter() - started) / len(clouds)
