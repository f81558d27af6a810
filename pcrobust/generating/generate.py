"""Runs an attack on one batch: in the unit frame for the attack, in the user's for the model."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch

from pcrobust.attacks.searched import Searched
from pcrobust.clouds import Clouds
from pcrobust.data.samples import Samples
from pcrobust.errors import EvaluationError
from pcrobust.generating.gradient_check import less_misleading, margins_and_gradient, repaired, usable
from pcrobust.generating.shortcutting import with_shortcuts
from pcrobust.generating.turning_normals import TurningNormals
from pcrobust.generating.unit_frame import InUnitFrame
from pcrobust.geometry.frame import from_unit_ball
from pcrobust.geometry.normals import normal_channels
from pcrobust.models.classifier import Classifier
from pcrobust.plugins.contracts import Attack, TargetableAttack
from pcrobust.support.hashing import derive_seed
from pcrobust.support.randomness import CloudRandom, seeded
from pcrobust.threat import Threat


@dataclass(frozen=True)
class Generated:
    clouds: dict[str, np.ndarray]  # by id, in the batch's order and frames
    findings: Counter[str]  # clouds, by the names in `results.notes`
    queries: Counter[str]  # by id: how often the attack ran the model on a form of that cloud


def generate(
    attack: Attack,
    threat: Threat,
    source: Classifier,
    random: bool,
    batch: Samples,
    seed: int,
    device: torch.device,
    advance: Callable[[float], None] = lambda clouds: None,
) -> Generated:
    """`advance` hears of the clouds done. Clouds that lack a gradient that it needs come back unchanged."""
    attack_seed = derive_seed("attack", seed, list(batch.ids))
    shortcuts = with_shortcuts(source, batch.points[0].shape, device)
    with shortcuts, seeded(attack_seed, device), torch.inference_mode(False), torch.enable_grad():
        turns_normals = threat.mode == "rotate" and any(map(normal_channels, batch.points))
        inner = TurningNormals(source.stand_in(), batch) if turns_normals else source.stand_in()
        framed = InUnitFrame(inner, random, batch, device)
        labels, blind = torch.tensor(batch.labels, device=device), np.zeros(len(batch), bool)
        model: InUnitFrame | None = framed
        findings = Counter[str]()
        if attack.needs_gradients:
            gradient = margins_and_gradient(framed, labels, framed.clean)[1]
            blind = ~usable(gradient)
            if blind.any():
                model = repaired(framed, labels, batch)
                findings["gradients_straight_through" if model else "gradients_none"] = int(blind.sum())
            elif better := less_misleading(framed, labels, gradient, batch):
                model, findings["gradients_misleading"] = better, len(batch)
        if model is None and attack.searches_blind and not random:
            model, framed.differentiable = framed, not blind.all()
        if model is not None:
            if isinstance(attack, TargetableAttack):
                attack = attack.aimed_at(batch, framed, lambda: framed(framed.clean).shape[1], seed)
            with _counting(model, attack.model_calls or 1, advance) as queries:
                output = attack.run(model, model.clean, labels, threat, CloudRandom(seed, batch.ids, device))
            clouds = _in_user_frame(output, batch)
            if isinstance(inner, TurningNormals):
                clouds = {name: inner.with_normals(name, cloud) for name, cloud in clouds.items()}
            if isinstance(output, Searched):
                findings.update(
                    searched=len(batch), late=int(sum(output.late)), gaining=int(sum(output.gaining))
                )
            return Generated(clouds, +findings, queries)

    advance(int(blind.sum()))
    outputs, rest = dict(zip(batch.ids, batch.points, strict=True)), batch.select(np.flatnonzero(~blind))
    if not len(rest):
        return Generated(outputs, findings, Counter())
    made = generate(attack, threat, source, random, rest, seed, device, advance)
    return Generated(outputs | made.clouds, findings, made.queries)


def _in_user_frame(output: object, batch: Samples) -> dict[str, np.ndarray]:
    if not isinstance(output, Clouds):
        raise EvaluationError(f"the attack returned a {type(output).__name__}; return clouds.with_xyz(xyz)")
    if output.ids != tuple(batch.ids) or output.points.shape[-1] != batch.points[0].shape[-1]:
        raise EvaluationError("the attack must return the clouds that it got, in order, with their channels")
    triples = zip(batch.ids, output.to_arrays(), batch.points, strict=True)
    return {name: from_unit_ball(changed, clean) for name, changed, clean in triples}


@contextmanager
def _counting(model: InUnitFrame, calls: int, advance: Callable[[float], None]) -> Iterator[Counter[str]]:
    """Yields the queries by id. Reports the batch in `calls` equal shares, and what is left at the end."""
    left, work, queries = float(calls), len(model.clean), Counter[str]()

    def count(clouds: Clouds, times: int) -> None:
        nonlocal left
        queries.update(clouds.ids * times)
        if left > (share := min(1, clouds.xyz.numel() / model.clean.xyz.numel())):
            left -= share
            advance(share * work / calls)

    model.on_call = count
    yield queries
    advance(left * work / calls)
