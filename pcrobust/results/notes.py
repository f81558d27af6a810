"""What the automatic checks found, and what was done about it, in the words of a report."""

from collections.abc import Mapping
from typing import Any

from pcrobust.judging.predictions import VOTES

_FINDINGS = {
    "random": f"The model is random: each verdict is the majority of {VOTES} draws that no attack saw.",
    "probabilities": "The model returns probabilities, so attacks followed their logarithms.",
    "gradients_straight_through": (
        "Gradients vanished ({} clouds). They were passed straight through the step that hid them, "
        "and a gradient-free search followed."
    ),
    "gradients_none": (
        "Gradients vanished ({} clouds), so a gradient-free search took the attack's place. "
        "It is much weaker: the true robust accuracy may be far lower."
    ),
    "gradient_free_wins": "A gradient-free search broke {} clouds that gradients did not; they are counted.",
}
_COLLAPSED = (
    "Clean accuracy is only {:.0%}, so the other figures say little. "
    "Check the up axis (y), the scale, the layout and the order of the classes."
)


def notes_on(findings: Mapping[str, int], figures: Mapping[str, Any]) -> list[str]:
    notes = [text.format(findings[name]) for name, text in _FINDINGS.items() if findings.get(name)]
    return notes + [_COLLAPSED.format(figures["clean_accuracy"])] * (figures["clean_accuracy"] < 0.5)
