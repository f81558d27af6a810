"""pcrobust against frozen plain PyTorch at its best batch size, side by side."""

import statistics

import numpy as np
import torch

import pcrobust
from pcrobust.plugins.loading import load_dataset
from pcrobust.plugins.registry import Registry
from tests.benchmarks.timing import run_suite, show, timed
from tests.reference.copies import PLAIN, frozen_network, plain_copy

STEPS = 250  # those of `minimal`


def step(model, points):
    """One forward pass, then the gradient of a margin to the input."""
    points = points.clone().requires_grad_()
    with points.device:  # the plain networks make some tensors on the default device
        logits = model(points)
    return logits, torch.autograd.grad(pcrobust.margin(logits, logits.argmax(1)).sum(), points)[0]


def relative_errors(model, reference, points):
    """Those of the logits and of the gradient."""
    pairs = zip(step(model, points), step(reference, points), strict=True)
    return [float((a - b).detach().norm() / b.detach().norm()) for a, b in pairs]


def step_ms(model, points, count):
    batch = points[torch.arange(count) % len(points)]
    step(model, batch)  # so that it meets the caches as it would in an attack
    return 1e3 * timed(step, model, batch)[0] / count


def step_times(fast, points, rounds):
    """Median milliseconds per cloud, and the batch size: the baseline's best, and ours.

    The baseline's two best sizes of a first pass alternate with ours, so that drift hits all alike.
    """
    plain, device, size = plain_copy(fast).to(points.device), points.device, points.shape[1]
    budgets = (8192, 4096, 2048, 1024) if device.type == "cpu" else (2**17, 2**15, 2**13)
    counts = list(dict.fromkeys(max(1, budget // size) for budget in budgets))
    if len(counts) > 2:
        counts = sorted(counts, key=lambda count: step_ms(plain, points, count))[:2]
    entrants = [*((plain, count) for count in counts), (fast, max(1, fast.batch_points(device) // size))]
    times = [[step_ms(model, points, count) for model, count in entrants] for _ in range(rounds)]
    medians = [(median, count) for median, (_, count) in zip(np.median(times, 0), entrants, strict=True)]
    return min(medians[:-1]), medians[-1]


def samples_of(options, dataset, count):
    plugin = Registry().configure(pcrobust.Dataset, dataset)
    return load_dataset(plugin, options.data_root).sample(0, count)


def steps(options):
    rows = []
    for size in options.points:
        dataset = {"name": options.dataset if size <= 1024 else "shapes", "points": size}
        points = pcrobust.Clouds.from_arrays(
            samples_of(options, dataset, 32).points, device=options.device
        ).xyz
        for name in PLAIN:
            fast = frozen_network(name, points[:4].cpu()).to(options.device)
            (plain, plain_batch), (ours, batch) = step_times(fast, points, 9 if size <= 1024 else 1)
            errors = relative_errors(fast, plain_copy(fast).to(points.device), points[:1])
            rows.append((name, size, plain, plain_batch, ours, batch, plain / ours, *errors))
    headers = (
        "model",
        "points",
        "baseline",
        "batch",
        "ours",
        "batch",
        "times",
        "logit error",
        "gradient error",
    )
    show("A step, ms per cloud", headers, rows)


def minimal(options):
    dataset = {"name": options.dataset, "limit": options.clouds}
    samples, model = samples_of(options, dataset, options.clouds), pcrobust.load_model("pointnet")
    points = pcrobust.Clouds.from_arrays(samples.points[:32], device=options.device).xyz
    attacks = [
        {"name": "minimal", "mode": mode, "stride": stride}
        for stride in (None, 1)
        for mode in ("move", "add")
    ]
    baselines, runs = [], []
    for attack in [*attacks, {"name": "frontier"}, {"name": "frontier", "mode": "add"}]:
        if options.device != "cpu" and runs[1:]:
            break  # the others do not fit the GPU script's time
        baselines.append(step_times(model.to(options.device), points, 3)[0][0])
        named = {"class_names": samples.class_names, "ids": samples.ids, "device": options.device}
        seconds, result = timed(pcrobust.evaluate, model, samples.points, samples.labels, attack, **named)
        runs.append((", ".join(f"{value}" for value in attack.values() if value), seconds, result.summary))
    cost, (row,) = run_suite(options, {"datasets": dataset, "models": "pointnet", "attacks": "minimal"})
    runs.append(("minimal, move, command line", cost.seconds, row))
    baseline, rows = statistics.median(baselines), []
    for name, seconds, row in runs:
        each = 1e3 * seconds / row["attacked"]
        broken = f"{row['successes']}/{row['attacked']}"
        rows.append(
            (
                name,
                seconds,
                each,
                STEPS * baseline / each,
                broken,
                row["mean_points"],
                row["mean_hausdorff_sq"],
            )
        )
    headers = "attack", "s", "ms per cloud", "times", "broken", "mean points", "Hausdorff"
    spread = f"{min(baselines):.3g} to {max(baselines):.3g}"
    show(
        f"Whole attacks on PointNet, against {STEPS} baseline steps of {baseline:.3g} ms ({spread})",
        headers,
        rows,
    )
