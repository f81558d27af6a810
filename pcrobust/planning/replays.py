"""The clouds that a `Replay` hands over, checked before any attack starts."""

from collections.abc import Mapping

import numpy as np

from pcrobust.data.samples import Samples
from pcrobust.errors import EvaluationError, InputError
from pcrobust.judging.changes import measure_change
from pcrobust.plugins.contracts import Replay
from pcrobust.suites.choices import AttackChoice
from pcrobust.threat import POINT_MODES, Threat

# Attacked clouds by id, in the dataset's frame.
Given = Mapping[str, np.ndarray]


def given_clouds(attack: AttackChoice, split: Samples, sample: Samples) -> Given | None:
    """Those for `sample`, the part of `split` that the run uses. None for an attack that makes its own."""
    if not isinstance(attack.plugin, Replay):
        return None
    found = attack.plugin.attacked(split, attack.threat)
    given = {
        name: _checked(name, clean, found[name], attack.threat)
        for name, clean in zip(sample.ids, sample.points, strict=True)
        if name in found
    }
    if not given:
        raise InputError(
            f"none of its {len(found)} clouds is among the {len(sample)} that this run samples; "
            "use the limit and the suite's seed that they were made with, or no limit"
        )
    return given


def _checked(name: str, clean: np.ndarray, cloud: np.ndarray, threat: Threat) -> np.ndarray:
    if cloud.shape[1:] != clean.shape[1:]:
        raise InputError(f"cloud {name} has shape {cloud.shape}, but its clean form has {clean.shape}")
    fitting = "add" if len(cloud) > len(clean) else "drop" if len(cloud) < len(clean) else "move"
    if threat.mode in POINT_MODES and fitting not in (threat.mode, "move"):
        raise InputError(
            f"cloud {name} has {len(cloud)} points and its clean form has {len(clean)}, which "
            f"{threat.mode} mode forbids; set `mode: {fitting}`, "
            "or give the dataset the `points` that were attacked"
        )
    cloud = cloud.astype(clean.dtype)
    try:
        measure_change(clean, cloud, threat, keeps_limits=False)
    except EvaluationError as error:
        raise InputError(
            f"cloud {name} is invalid: {error}. Check the `mode`, and that the points which the attack "
            "left alone are stored in their order and not rounded"
        ) from None
    return cloud
