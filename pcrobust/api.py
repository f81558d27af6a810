"""The Python door to the runner."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from pcrobust.data.samples import Samples, is_channels_first
from pcrobust.data.torch_data import clouds_and_labels
from pcrobust.errors import InputError
from pcrobust.job import SuiteJob
from pcrobust.judging.referee import Records, worst_attack, worst_case
from pcrobust.models.classifier import Classifier
from pcrobust.models.wrap import Wrapped, wrap
from pcrobust.planning.cells import Heading, Part, cells_for
from pcrobust.planning.misleading import refuse_misleading
from pcrobust.planning.replays import given_clouds
from pcrobust.planning.targets import Targets
from pcrobust.plugins.contracts import Attack, Defense, Metric, Model
from pcrobust.plugins.registry import Registry
from pcrobust.reports.output_folder import OutputFolder
from pcrobust.results.requirements import check_requirements
from pcrobust.results.results import Results
from pcrobust.results.store import Store
from pcrobust.running.options import RunOptions
from pcrobust.running.rows import finished_row
from pcrobust.running.runner import Outcome, Runner, ThisProcess
from pcrobust.suites.choices import NO_DEFENSE, choose_attack, choose_defense, choose_metrics
from pcrobust.suites.requirements import Requirements
from pcrobust.support.devices import choose_device
from pcrobust.threat import Threat
from pcrobust.training.provenance import MOST_SHARED, trained_on


@dataclass(frozen=True)
class Evaluation:
    summary: dict[str, Any]  # one row, as in results.json
    success: np.ndarray  # one bool per input cloud
    adversarial: list[np.ndarray]  # the input itself where it was not attacked
    records: Records
    unmet: list[str]  # each requirement that does not hold, with its reason


def load_model(name: str, weights: Path | str | None = None, **params: Any) -> Classifier:
    """A registered model on the CPU, in eval mode: call it on a (B, N, 3) tensor to get logits."""
    entry = {"name": name, **params} | ({} if weights is None else {"weights": weights})
    with torch.inference_mode(False):
        model = wrap(Registry().configure(Model, entry).load()).eval().requires_grad_(False)
    model.name = name
    return model


def evaluate(
    model: nn.Module,
    points: Any,
    labels: Any = None,
    attack: str | Mapping[str, Any] | Attack = "frontier",
    defense: str | Mapping[str, Any] | Defense | Sequence[Any] | None = None,
    seed: int = 0,
    *,
    threat: Mapping[str, Any] | Threat | None = None,
    adaptive: bool = True,
    ids: Iterable[object] | None = None,
    class_names: Sequence[str] | None = None,
    require: Mapping[str, Any] | None = None,
    metrics: Sequence[str | Mapping[str, Any] | Metric] = (),
    device: str | None = None,
) -> Evaluation:
    """Attack `model` on the clouds that it gets right, and judge the outcome.

    `points` is a (B, N, 3) tensor or array, a list of (n, 3) ones or, without `labels`, a Dataset or a
    DataLoader. With a defense, or a list of them in a chain, the attack runs both before it and through it,
    and each cloud counts at its worst.
    """
    registry, classifier = Registry(), wrap(model)
    chosen = choose_attack(attack, Threat.parse(threat or {}, "threat"), registry)
    guard = choose_defense(defense or NO_DEFENSE, registry)
    required = Requirements.parse(require or {}, "require")
    required.check_threat(chosen.threat)
    if required.baseline:
        raise InputError("a baseline is a stored run, so it needs a suite")
    if labels is None:
        points, labels = clouds_and_labels(points, seed)
    if isinstance(classifier, Wrapped) and classifier.wrapping.layout == "BCN":  # the data that it is used to
        points = [cloud.T if is_channels_first(getattr(cloud, "shape", ())) else cloud for cloud in points]
    samples = Samples.of(points, labels, ids, class_names)
    data, named = (Part(name, name, name) for name in ("points", classifier.name))
    heading = Heading("evaluate", data, named, guard, choose_metrics(metrics, registry))
    with Targets(choose_device(device)) as targets:
        target = targets.target(samples, classifier, classifier.name, guard.plugin)
        target.findings["training_clouds"] = int(trained_on(classifier.card, samples).mean() > MOST_SHARED)
        refuse_misleading(required, [chosen], target, adaptive)
        cells = list(
            cells_for(heading, chosen, target, seed, adaptive, given_clouds(chosen, samples, samples))
        )
        if reason := next((cell.skipped for cell in cells if cell.skipped), None):
            raise InputError(reason)
        runner = Runner(Store(), ThisProcess(targets.device))
        outcomes = [runner.run(cell) for cell in cells]
        candidates = [runner.adversarial(cell) for cell in cells]

    all_records = [outcome.records for outcome in outcomes]
    records = worst_case(all_records)
    adversarial = [
        candidates[winner][index] if records["attacked"][index] else samples.points[index]
        for index, winner in enumerate(worst_attack(all_records))
    ]
    notes = {name: note for outcome in outcomes for name, note in outcome.cloud_files.items()}
    row = finished_row(cells[-1], Outcome(records, outcomes[-1].undefended, cloud_files=notes))
    verdicts = check_requirements(required, records, row.doubts).items()
    unmet = [f"{name}: {reason}" for name, (passed, reason) in verdicts if not passed]
    return Evaluation(row.as_json() | {"cloud_files": []}, records["success"], adversarial, records, unmet)


def assert_robust(
    model: nn.Module,
    points: Any,
    labels: Any = None,
    *,
    clean_accuracy: float | None = None,
    robust_accuracy: float | None = None,
    median_points: float | None = None,
    **options: Any,
) -> Evaluation:
    """`evaluate` with `options`, then an AssertionError unless the 95% intervals show each given minimum."""
    __tracebackhide__ = True  # for pytest
    least = {
        "clean_accuracy": clean_accuracy,
        "robust_accuracy": robust_accuracy,
        "median_points": median_points,
    }
    require = {name: {"min": value} for name, value in least.items() if value is not None}
    if not require:
        raise InputError(f"give at least one of {', '.join(least)}")
    result = evaluate(model, points, labels, require=require, **options)
    if result.unmet:
        threat, notes = result.summary["threat"]["label"], result.summary["notes"]
        raise AssertionError("\n".join([f"Not met under {threat}:", *result.unmet, *notes]))
    return result


def run(
    suite: Path | str,
    out: Path | str | None = None,
    *,
    limit: int | None = None,
    only: str | Sequence[str] = (),
    data_root: Path | str | None = None,
    device: str | None = None,
    plugins: Iterable[object] = (),
    models: Sequence[Any] = (),
    datasets: Sequence[Any] = (),
    ray: str | None = None,
    seed: int | None = None,
) -> Results:
    """What `pcrobust run` does, silently.

    `plugins` are plugin classes, Python files, or modules with `hookimpl` functions. `models` and `datasets`
    are entries that replace those of every experiment. `ray` is "local" or the address of a Ray cluster.
    `seed` changes the attacks' random draws, and not the sample of clouds.
    """
    only = [only] if isinstance(only, str) else only
    with OutputFolder(suite, out) as folder:
        job = SuiteJob(
            suite,
            folder,
            RunOptions(limit, only, data_root, device, list(plugins), models, datasets, ray, seed),
        )
        with job.planned() as plan:
            return job.run(job.trained(plan))
