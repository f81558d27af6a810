"""Scoring edits incrementally against running the whole network, in turns."""

import numpy as np
import torch

import pcrobust
from tests.benchmarks.baseline import samples_of
from tests.benchmarks.timing import show, timed

CLOUDS, EDITS, ROUNDS = 4, 16, 9


def edited(clouds):
    """Each cloud EDITS times, with one point moved by about 0.05."""
    copies = clouds.select(list(range(len(clouds))) * EDITS)
    xyz, rows = copies.xyz.clone(), torch.randint(copies.xyz.shape[1], (len(copies),))
    xyz[torch.arange(len(copies)), rows] += 0.03 * torch.randn(len(copies), 3)
    return copies.with_xyz(xyz)


def in_batches(model, clouds):
    count = max(1, model.batch_points(clouds.xyz.device) // clouds.xyz.shape[1])
    return torch.cat([model(batch) for batch in clouds.xyz.split(count)])


@torch.no_grad()
def edits(options):
    torch.manual_seed(0)
    samples, rows = samples_of(options, {"name": options.dataset}, CLOUDS), []
    clouds = pcrobust.Clouds.from_arrays(samples.points, samples.ids)
    for name in "pointnet", "pointnet2", "dgcnn":
        model, rounds = pcrobust.load_model(name), []
        prepared = model.prepare(clouds)
        for _ in range(ROUNDS):
            trials = edited(clouds)
            (whole, truth), (part, logits) = timed(in_batches, model, trials), timed(prepared.logits, trials)
            rounds.append((whole, part, float((logits - truth).abs().max())))
        whole, part, _ = 1e3 * np.median(rounds, 0) / (CLOUDS * EDITS)
        rows.append((name, whole, part, whole / part, np.max(rounds, 0)[2]))
    show("An edit on a CPU, ms", ("model", "whole", "incremental", "times", "logit error"), rows)
