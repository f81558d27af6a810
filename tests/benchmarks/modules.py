"""Users' own modules inside an attack, against a bare, frozen loop at its best batch size."""

import numpy as np
import torch

import pcrobust
from pcrobust.generating.shortcutting import with_shortcuts
from tests.benchmarks.baseline import relative_errors, samples_of, step_ms
from tests.benchmarks.timing import show
from tests.reference.copies import frozen_network, plain_copy

ROUNDS = 5


def modules(options):
    points, rows = torch.from_numpy(np.stack(samples_of(options, {"name": options.dataset}, 8).points)), []
    for name in "pointnet", "pointnet2", "dgcnn", "pointmlp":
        weights = options.pointmlp if name == "pointmlp" else None
        plain = plain_copy(
            pcrobust.load_model(name, weights) if weights else frozen_network(name, points[:4])
        )
        wrapped = pcrobust.wrap(plain)
        batch = wrapped.cpu_batch_points // points.shape[1]
        best = min((1, 2, 4, 8), key=lambda count: step_ms(plain, points, count))
        with with_shortcuts(wrapped, points.shape[1:], points.device):
            times = [[step_ms(plain, points, best), step_ms(wrapped, points, batch)] for _ in range(ROUNDS)]
            errors = relative_errors(wrapped, plain, points[:4])
        bare, ours = np.median(times, 0)
        rows.append((name, wrapped.shortcuts_hold, bare, best, ours, batch, bare / ours, *errors))
    headers = (
        "module",
        "shortcuts",
        "bare",
        "batch",
        "ours",
        "batch",
        "times",
        "logit error",
        "gradient error",
    )
    show("A step on a plain module, ms per cloud", headers, rows)
