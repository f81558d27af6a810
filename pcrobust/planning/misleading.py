"""Requirements that a model could meet without being what they ask for."""

from collections.abc import Sequence

import numpy as np

from pcrobust.errors import InputError
from pcrobust.planning.targets import Target
from pcrobust.plugins.contracts import Replay
from pcrobust.suites.choices import AttackChoice
from pcrobust.suites.requirements import Requirements


def refuse_misleading(
    require: Requirements, attacks: Sequence[AttackChoice], target: Target, adaptive: bool
) -> None:
    if target.findings["training_clouds"] and (require.needs_attacks or require.clean_accuracy):
        raise InputError(
            "training clouds cannot show that a requirement holds; use unseen ones, or remove it"
        )
    if not require.needs_attacks:
        return
    if target.defended and not adaptive:
        raise InputError(
            "an attack that ignores the defense cannot show robustness; "
            "remove `adaptive: false`, or the requirement"
        )
    live = [attack for attack in attacks if not isinstance(attack.plugin, Replay)]
    if {attack.threat for attack in attacks} - {attack.threat for attack in live}:
        raise InputError(
            "stored clouds cannot show robustness, since they may have been made for another model; "
            "add an attack that runs here under the same threat, or remove the requirement"
        )
    untargeted = {attack.threat for attack in live if target.aims(attack.plugin, 0) is None}
    if any(attack.threat not in untargeted for attack in attacks):
        raise InputError(
            "an attack that aims for one class cannot show robustness; "
            "add one without a target under the same threat, or remove the requirement"
        )
    if require.median_points and require.median_points.min:
        size = int(np.median(list(map(len, target.clouds))))
        for threat in untargeted:
            tried = max(a.plugin.most_points(threat) or size for a in live if a.threat == threat)
            if require.median_points.min > tried + 1:
                raise InputError(
                    f"median_points min {require.median_points.min:g} cannot be shown by attacks that "
                    f"try at most {tried} points ({threat.label}); "
                    f"raise the threat's points, or require at most {tried + 1}"
                )
