"""Attacks one shard, and makes sure that poor gradients do not pass for robustness."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from pcrobust.data.samples import Samples
from pcrobust.errors import EvaluationError
from pcrobust.generating.generate import Generated, generate
from pcrobust.judging.predictions import Examined
from pcrobust.judging.referee import measure_changes
from pcrobust.plugins.contracts import Attack
from pcrobust.suites.choices import AttackChoice, Fallbacks
from pcrobust.support.batching import Batcher
from pcrobust.support.devices import describe_device
from pcrobust.threat import Threat

SPOT_CHECK_CLOUDS = 4  # per shard


class ShardAttack:
    def __init__(self, choice: AttackChoice, source: Examined, seed: int, device: torch.device) -> None:
        self._choice, self._source, self._seed, self._device = choice, source, seed, device
        self._batcher = Batcher(source.classifier.batch_points(device))
        self._findings: Counter[str] = Counter()
        self.queries: Counter[str] = Counter()  # by id, with those of any fallback

    def run(self, clouds: Samples, advance: Callable[[float], None]) -> tuple[Samples, dict[str, Any]]:
        """The attacked clouds, and notes on how they were made."""
        started, choice = time.perf_counter(), self._choice
        outputs = self._generated(choice.plugin, choice.threat, clouds, advance)
        if self._doubts_gradients and self._findings["gradients_none"] and not choice.fallbacks:
            raise EvaluationError("the model has no gradient, and this attack needs one")
        if choice.fallbacks and (self._doubts_gradients or choice.plugin.cross_checked):
            outputs |= self._without_gradients(choice.fallbacks, clouds, outputs)
        runtime = {
            "device": describe_device(self._device),
            "threads": torch.get_num_threads(),
            "batch_points": self._batcher.most_points,
            "torch": str(torch.__version__),
        }
        notes = {"runtime": runtime, "seconds": time.perf_counter() - started, "findings": self._findings}
        return replace(clouds, points=[outputs[name] for name in clouds.ids]), notes

    @property
    def _doubts_gradients(self) -> bool:
        """Whether they are in doubt, and the attack cannot make up for that by itself."""
        copes = self._choice.plugin.searches_blind and not self._source.traits.random
        return not copes and any(name.startswith("gradients_") for name in self._findings)

    def _generated(
        self, attack: Attack, threat: Threat, clouds: Samples, advance: Callable[[float], None]
    ) -> dict[str, np.ndarray]:
        def attacked(indices: list[int]) -> Generated:
            batch, model, random = clouds.select(indices), self._source.classifier, self._source.traits.random
            made = generate(attack, threat, model, random, batch, self._seed, self._device, advance)
            # Invalid output is never stored.
            measure_changes(batch, list(made.clouds.values()), threat, attack.keeps_limits)
            return made

        outputs: dict[str, np.ndarray] = {}
        for _, made in self._batcher.map(attacked, clouds.points):
            outputs |= made.clouds
            self._findings += made.findings
            self.queries += made.queries
        return outputs

    def _without_gradients(
        self, fallbacks: Fallbacks, clouds: Samples, outputs: dict[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        """What a fallback breaks of the rest. If gradients are sound, a short try has to call for it."""
        standing = clouds.select(np.flatnonzero(~self._broken(clouds, outputs)))
        found = {}
        if not self._doubts_gradients:
            sample = standing.select(range(len(standing))[:SPOT_CHECK_CLOUDS])
            found = self._successes(fallbacks.spot_check, sample)
        if self._doubts_gradients and self._findings["gradients_none"]:
            found = self._successes(fallbacks.sole, standing)
        elif found or self._doubts_gradients:
            found |= self._successes(fallbacks.follow_up, standing)
        if found:
            self._findings["gradient_free_wins"] = len(found)
        return found

    def _successes(self, attack: Attack, clouds: Samples) -> dict[str, np.ndarray]:
        if not len(clouds):
            return {}
        threat = self._choice.threat
        # A search by scores starts from all the points that it may use, so it needs a number.
        threat = threat.model_copy(update={"points": threat.points or max(map(len, clouds.points)) // 2})
        outputs = self._generated(attack, threat, clouds, lambda _: None)
        return {name: outputs[name] for name in np.array(clouds.ids, object)[self._broken(clouds, outputs)]}

    def _broken(self, clouds: Samples, outputs: dict[str, np.ndarray]) -> np.ndarray:
        changed = replace(clouds, points=[outputs[name] for name in clouds.ids])
        within = measure_changes(clouds, changed.points, self._choice.threat, False)["within_threat"]
        # Not the referee's draws: choosing by those would favour the clouds on which they happen to err.
        return within & (self._source.answers(changed, self._device, ~self._seed).prediction != clouds.labels)
