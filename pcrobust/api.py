"""The Python door to the runner."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from pcrobust.devices import choose_device
from pcrobust.errors import InputError
from pcrobust.judging.referee import Records, worst_attack, worst_case
from pcrobust.nn.classifier import Classifier
from pcrobust.nn.wrap import wrap
from pcrobust.plugins.contracts import Attack, Defense, Model
from pcrobust.plugins.registry import Registry
from pcrobust.running.cells import Heading, Part, cells_for
from pcrobust.running.job import SuiteJob
from pcrobust.running.results import Results
from pcrobust.running.rows import finished_row
from pcrobust.running.runner import Outcome, Runner
from pcrobust.running.store import Store
from pcrobust.running.subjects import Subjects
from pcrobust.samples import Samples
from pcrobust.suites.suite import choose, choose_attack
from pcrobust.threat import Threat


@dataclass(frozen=True)
class Evaluation:
    summary: dict[str, Any]  # one row, as in results.json
    success: np.ndarray  # one bool per input cloud
    adversarial: list[np.ndarray]  # the input itself where it was not attacked
    records: Records


def load_model(name: str, weights: Path | str | None = None, **params: Any) -> Classifier:
    """A registered model on the CPU, in eval mode: call it on a (B, N, 3) tensor to get logits."""
    entry = {"name": name, **params} | ({} if weights is None else {"weights": weights})
    model = wrap(Registry().configure(Model, entry).load()).eval().requires_grad_(False)
    model.name = name
    return model


def evaluate(
    model: nn.Module,
    points: Iterable[Any],
    labels: Any,
    attack: str | Mapping[str, Any] | Attack = "frontier",
    defense: str | Mapping[str, Any] | Defense | None = None,
    seed: int = 0,
    *,
    threat: Mapping[str, Any] | Threat | None = None,
    adaptive: bool = True,
    ids: Iterable[object] | None = None,
    device: str | None = None,
) -> Evaluation:
    """Attack `model` on the clouds that it gets right, and judge the outcome.

    `points` is a (B, N, 3) tensor or array, or a list of (n, 3) ones. With a defense, the attack
    runs both before it and through it, and each cloud counts at its worst.
    """
    registry, classifier = Registry(), wrap(model)
    chosen = choose_attack(attack, Threat.parse(threat or {}, "threat"), registry)
    guard = choose(Defense, defense or "none", registry)
    samples = Samples.of(points, labels, ids)
    heading = Heading("evaluate", Part("points", "points"), Part(classifier.name, classifier.name), guard)
    with Subjects(choose_device(device)) as subjects:
        setting = subjects.setting(samples, classifier, classifier.name, guard.plugin)
        cells = list(cells_for(heading, chosen, setting, seed, adaptive))
        if reason := next((cell.skipped for cell in cells if cell.skipped), None):
            raise InputError(reason)
        runner = Runner(Store(), subjects.device)
        outcomes = [runner.run(cell) for cell in cells]
        candidates = [runner.adversarial(cell) for cell in cells]

    all_records = [outcome.records for outcome in outcomes]
    records = worst_case(all_records)
    adversarial = [
        candidates[winner][index] if records["attacked"][index] else samples.points[index]
        for index, winner in enumerate(worst_attack(all_records))
    ]
    notes = {name: note for outcome in outcomes for name, note in outcome.cloud_files.items()}
    summary = finished_row(cells[-1], Outcome(records, outcomes[-1].undefended, cloud_files=notes))
    return Evaluation(summary | {"cloud_files": []}, records["success"], adversarial, records)


def run(
    suite: Path | str,
    out: Path | str | None = None,
    *,
    limit: int | None = None,
    only: str | Sequence[str] = (),
    data_root: Path | str | None = None,
    device: str | None = None,
    plugins: Iterable[object] = (),
) -> Results:
    """What `pcrobust run` does, silently. `plugins` are modules with `hookimpl` functions."""
    job = SuiteJob(suite, out, limit, [only] if isinstance(only, str) else only, data_root, device, plugins)
    with job.planned() as plan:
        return job.run(job.trained(plan))
