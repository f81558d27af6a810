"""Training against an attack (Goodfellow, Shlens and Szegedy, ICLR 2015)."""

from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from pcrobust import Learner, Samples, Scheme, Threat
from pcrobust.generating.generate import generate
from pcrobust.judging.referee import measure_changes
from pcrobust.plugins.registry import Registry
from pcrobust.suites.choices import AttackChoice, choose_attack


class Adversarial(Scheme):
    """Part of each batch is replaced by what an attack makes of it."""

    name = "adversarial"

    attack: str | dict[str, Any] = {"name": "pgd", "points": 32, "radius": 0.1, "steps": 2}
    """Any attack, written as in a suite, with its threat."""
    share: float = Field(0.5, gt=0, le=1)
    """The share of each batch that is attacked."""

    _chosen: AttackChoice

    def resolved(self, registry: Registry, folder: Path | None) -> Self:
        scheme = self.model_copy()
        scheme._chosen = choose_attack(self.attack, Threat(), registry, folder)
        return scheme

    @property
    def cost(self) -> float:
        return 1 + self.share * (self._chosen.plugin.model_calls or 100) / 2

    def loss(self, learner: Learner, samples: Samples) -> Tensor:
        points, labels = learner.batch(samples)
        count = max(1, round(self.share * len(points)))
        clean = Samples.of(points[:count], labels[:count], class_names=samples.class_names)
        attack, threat, seed = self._chosen.plugin, self._chosen.threat, int(torch.randint(2**31, ()))
        with learner.frozen() as network:
            made = generate(attack, threat, network, bool(network.random), clean, seed, learner.device)
        changed = list(made.clouds.values())
        within = measure_changes(clean, changed, threat, attack.keeps_limits)["within_threat"]
        clouds = [new if ok else old for new, old, ok in zip(changed, clean.points, within, strict=True)]
        clouds += list(points[count:].cpu().numpy())
        # Smaller clouds repeat points, so that none of the attack's is lost and batch norm sees no padding.
        size = max(map(len, clouds))
        batch = np.stack([np.resize(cloud, (size, cloud.shape[1])) for cloud in clouds])
        return learner.loss(torch.from_numpy(batch).to(learner.device), labels)

    def _identifying_params(self) -> dict[str, Any]:
        return self.params | {"attack": (self._chosen.plugin.identity, self._chosen.threat.model_dump())}
