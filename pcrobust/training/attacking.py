"""Running an attack on the network in training."""

import numpy as np
import torch

from pcrobust.data.samples import Samples
from pcrobust.errors import EvaluationError
from pcrobust.generating.generate import generate
from pcrobust.judging.referee import measure_changes
from pcrobust.plugins.learner import Learner
from pcrobust.suites.choices import AttackChoice


def attacked_in_training(choice: AttackChoice, learner: Learner, clean: Samples) -> list[np.ndarray]:
    """A cloud that the attack took beyond its threat stays clean."""
    attack, threat, seed = choice.plugin, choice.threat, int(torch.randint(2**31, ()))
    with learner.frozen() as network:
        made = generate(attack, threat, network, bool(network.random), clean, seed, learner.device)
    if made.findings["gradients_none"] == len(clean):
        raise EvaluationError(
            f"the network gives no input gradient, so {choice.label} cannot train against it"
        )
    changed = list(made.clouds.values())
    within = measure_changes(clean, changed, threat, attack.keeps_limits)["within_threat"]
    return [new if ok else old for new, old, ok in zip(changed, clean.points, within, strict=True)]
