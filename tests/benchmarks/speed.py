"""pcrobust against frozen plain PyTorch, side by side.

python -m tests.benchmarks.speed --data-root DIR
"""

import argparse
import itertools
import resource
import statistics
import sys
import time

import torch
from tabulate import tabulate

import pcrobust
from pcrobust.datasets import choose_data_root, load_dataset
from pcrobust.plugins.registry import Registry
from tests.reference.copies import plain_copy

BATCH_SIZES = (1, 2, 4, 8, 32)
ROUNDS = 3
STEPS = 250  # those of `minimal`


def step_seconds(model, points, labels, batch_size):
    """Per cloud: one forward pass, then the margin's gradient to the input."""
    started = time.perf_counter()
    for batch, batch_labels in zip(points.split(batch_size), labels.split(batch_size), strict=True):
        batch = batch.clone().requires_grad_()
        torch.autograd.grad(pcrobust.margin(model(batch), batch_labels).sum(), batch)
    return (time.perf_counter() - started) / len(points)


def best_steps(models, points, labels):
    """Per model, (median seconds, batch size) at its best batch size. Rounds alternate, so drift hits all."""
    times = {(name, size): [] for size in BATCH_SIZES for name in models}
    for _ in range(ROUNDS):
        for (name, size), samples in times.items():
            samples.append(step_seconds(models[name], points, labels, size))
    return {
        name: min((statistics.median(times[name, size]), size) for size in BATCH_SIZES) for name in models
    }


def correctly_classified(model, dataset, data_root, count):
    samples = load_dataset(Registry().configure(pcrobust.Dataset, dataset), choose_data_root(data_root))
    samples = samples.sample(0, 2 * count)
    points, labels = pcrobust.Clouds.from_arrays(samples.points).xyz, torch.from_numpy(samples.labels)
    right = torch.cat([model(batch).argmax(1) for batch in points.split(8)]) == labels
    return points[right][:count], labels[right][:count]


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-root")
    parser.add_argument("--dataset", default="modelnet40")
    parser.add_argument("--clouds", type=int, default=64)
    options = parser.parse_args()

    fast = pcrobust.load_model("pointnet")
    points, labels = correctly_classified(fast, options.dataset, options.data_root, options.clouds)
    attacks = {}
    for name, mode in itertools.product(("minimal", "frontier"), ("move", "add")):
        started = time.perf_counter()
        attack = {"name": name, "mode": mode}
        summary = pcrobust.evaluate(fast, points, labels, attack, device="cpu").summary
        attacks[f"{name}, {mode}"] = (time.perf_counter() - started) / summary["attacked"], summary
    memory = peak_megabytes()  # before the baseline has run
    steps = best_steps({"plain": plain_copy(fast), "pcrobust": fast}, points[:32], labels[:32])

    baseline = steps["plain"][0]
    rows = [
        (f"step, {name}, batch {size}", 1e3 * took, baseline / took, "")
        for name, (took, size) in steps.items()
    ]
    for name, (took, row) in attacks.items():
        outcome = f"{row['successes']}/{row['attacked']} broken, {row['mean_points']:.1f} points"
        rows.append((name, 1e3 * took, STEPS * baseline / took, outcome))
    print(tabulate(rows, ("", "ms per cloud", "times the baseline", ""), floatfmt=".2f"))
    print(
        f"attacks' peak memory {memory:.0f} MB; {torch.get_num_threads()} threads; torch {torch.__version__}"
    )


if __name__ == "__main__":
    main()
