"""Every plugin, through the command line and the Python API, at each size, with few and many clouds."""

import os
from pathlib import Path

import laspy
import numpy as np
import torch
import trimesh
from pypcd4 import PointCloud

import pcrobust
from pcrobust.plugins.registry import Registry
from pcrobust.suites.choices import choose_model
from pcrobust.training.job import TrainingJob
from pcrobust_builtin.datasets.shapes import Shapes
from tests.benchmarks.baseline import samples_of
from tests.benchmarks.timing import command, run_suite, show, timed
from tests.reference.copies import PLAIN, SHIPPED

# Each attack is cut to a few calls of the model.
PGD = {"name": "pgd", "steps": 3}
ATTACKS = [
    {"name": "minimal", "steps": 10},
    {"name": "frontier", "steps": 8, "searches": 1, "radius": 1, "points": 50},
    *(
        {"name": name, "rounds": 1, "steps": 10}
        for name in ("xiang", "sinks", "geoa3", "aof", "advpc", "hit_adv")
    ),
    *({"name": name, "steps": 10} for name in ("knn", "si_adv")),
    *({"name": name, "queries": 10} for name in ("random_search", "rotation")),
    *({"name": name, "points": 30} for name in ("wicker", "saliency")),
    *({"name": name} for name in ("sticks", "corruption")),
]
CELLS = [
    *((name, name, PGD, "none") for name in SHIPPED),
    *((attack["name"], "pointnet", attack, "none") for attack in ATTACKS),
    *((name, "pointnet", PGD, name) for name in ("sor", "salient", "srs", "dupnet", "partition_vote")),
]
WRITERS = {
    "xyz": np.savetxt,
    "csv": lambda path, points: np.savetxt(path, points, delimiter=","),
    "npy": np.save,
    "ply": lambda path, points: trimesh.PointCloud(points).export(path),
    "pcd": lambda path, points: PointCloud.from_xyz_points(points).save(path),
    "las": lambda path, points: write_las(path, points),
    **dict.fromkeys(("off", "obj", "stl"), lambda path, points: write_mesh(path, points)),
}


def write_las(path, points):
    file = laspy.create()
    file.x, file.y, file.z = 100 * points.T
    file.write(path)


def write_mesh(path, points):
    trimesh.Trimesh(points, np.arange(len(points) - 2)[:, None] + (0, 1, 2), process=False).export(path)


def plugins(options):
    columns, headers = [], []
    for size in options.points:
        for count in (2, 16) if size <= 1024 else (1, 3):
            dataset = {"name": "shapes", "points": size, "per_class": 2, "limit": count}
            samples, column = samples_of(options, dataset, count), []
            for _, model, attack, defense in CELLS:
                arguments = pcrobust.load_model(model), samples.points, samples.labels, attack, defense
                named = {"class_names": samples.class_names, "ids": samples.ids, "device": options.device}
                column.append(timed(pcrobust.evaluate, *arguments, **named)[0])
            cells = ({"datasets": dataset, "models": m, "attacks": a, "defenses": d} for _, m, a, d in CELLS)
            columns.append([*column, sum(column), run_suite(options, *cells)[0].seconds])
            headers.append(f"{count} x {size}")
    names = [name for name, *_ in CELLS] + ["all of them", "all, command line"]
    show("Seconds for `evaluate`, by clouds x points", ["", *headers], zip(names, *columns, strict=True))


def scaling(options):
    rows, attack = [], {"name": "minimal", "steps": 20}
    for count in 64, 640:
        dataset = {"name": options.dataset, "limit": count}
        cost, (row,) = run_suite(options, {"datasets": dataset, "models": "pointnet", "attacks": attack})
        rows.append(("pointnet", count, 1024, *cost, row["attack_seconds"] / row["attacked"]))
    attacks = [{"name": "minimal", "steps": 2, "mode": "add"}, ATTACKS[1]]
    for name in SHIPPED:
        dataset = {
            "name": "shapes",
            "points": 10_240,
            "per_class": 1,
            "limit": 3 if name == "pointnet" else 2,
        }
        cost, cells = run_suite(options, {"datasets": dataset, "models": name, "attacks": attacks})
        seconds = sum(row["attack_seconds"] for row in cells)
        rows.append((name, dataset["limit"], 10_240, *cost, seconds / cells[0]["attacked"]))
    show(
        "The command line's time and memory",
        ("model", "clouds", "points", "s", "MB", "attack s per cloud"),
        rows,
    )


def readers(options):
    rows, root = [], Path(options.scratch)
    for suffix, write in WRITERS.items():
        rows.append([suffix])
        for size in options.points:
            paths = [root / f"{size}" / "chair" / f"{suffix}{number}.{suffix}" for number in range(20)]
            paths[0].parent.mkdir(parents=True, exist_ok=True)
            for number, path in enumerate(paths):
                write(str(path), np.random.default_rng(number).random((size, 3), np.float32))
            rows[-1].append(1e3 * np.median([timed(pcrobust.read_cloud, path)[0] for path in paths]))
    rows.append([f"{20 * len(WRITERS)} of them, command line"])
    for size in options.points:
        dataset = {"name": "files", "path": str(root / f"{size}")}
        cell = {
            "datasets": dataset,
            "models": "pointnet",
            "attacks": {"name": "corruption", "kind": "jitter"},
        }
        rows[-1].append(1e3 * run_suite(options, cell)[0].seconds)
    show("Milliseconds to read a file, by points", ["", *options.points], rows)


def training(options):
    rows = []
    entries = [(name, "standard") for name in PLAIN]
    entries += [("pointnet", scheme) for scheme in ("adversarial", "cutmix", "metasets", "manifold")]
    for name, scheme in entries:
        rows.append([name, scheme])
        chosen = choose_model({"name": name, "scheme": scheme}, Registry())
        for size in options.points:
            out = Path(options.scratch, f"{os.urandom(4).hex()}.safetensors")
            data = Shapes(per_class=1, points=size, limit=8 if size <= 1024 else 3)
            recipe = chosen.plugin.recipe(epochs=2, points=size, full_from=0)
            job = TrainingJob(chosen, data, recipe, out, 0, Path(), torch.device(options.device))
            job.trainer._train_epoch()  # with no checkpoint, which would outweigh so short an epoch
            rows[-1].append(1e3 * timed(job.trainer._train_epoch)[0] / data.limit)
    show("Training, ms per cloud in one small batch, by points", ["model", "scheme", *options.points], rows)
    rows = []
    for count in 32, 320:
        out, where = Path(options.scratch, f"{count}.safetensors"), ("--data-root", options.data_root)
        arguments = "--dataset", options.dataset, "--limit", count, "--epochs", 2, "--device", options.device
        rows.append((count, *command("train", "pointnet", *arguments, "--out", out, *where)))
    show("`pcrobust train pointnet` for 2 epochs", ("clouds", "s", "MB"), rows)
