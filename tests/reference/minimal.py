"""The minimal attack on one cloud, with dense distances and nothing clever."""

import torch


def chamfer_and_hausdorff(first, second):
    squares = (first[:, None] - second[None]).square().sum(-1)
    there, back = squares.amin(1), squares.amin(0)
    return torch.maximum(there.mean(), back.mean()), torch.maximum(there.amax(), back.amax())


def plain_minimal(model, cloud, label, gates, offsets, mode, distance, steps):
    gates, offsets = gates.clone().requires_grad_(), offsets.clone().requires_grad_()
    optimiser = torch.optim.Adam([gates, offsets], lr=0.01)
    low, high = cloud.amin(0) - 0.01, cloud.amax(0) + 0.01
    for step in range(steps + 1):
        openings = gates.clamp(0, 1)
        shifts = openings[:, None] * offsets.clamp(low, high)
        result = cloud + shifts if mode == "move" else torch.cat([cloud, (cloud + shifts)[openings > 0]])
        if step == steps:
            return result.detach()
        logits = model(result[None])[0]
        hinge = (logits[label] - torch.cat([logits[:label], logits[label + 1 :]]).max()).relu()
        chamfer, hausdorff = chamfer_and_hausdorff(cloud, result)
        term = {"chamfer": chamfer, "hausdorff": hausdorff, "euclidean": shifts.norm(dim=1).mean()}[distance]
        optimiser.zero_grad()
        (hinge + 0.15 * openings.sum() + 50 * term).backward()
        optimiser.step()
    raise AssertionError
