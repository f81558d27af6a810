"""What the automatic checks found, and what was done about it, in the words of a report."""

from collections.abc import Mapping

from pcrobust.judging.predictions import VOTES
from pcrobust.results.row import Row

_FINDINGS = {
    "random": f"The model is random: each verdict is the majority of {VOTES} draws that no attack saw.",
    "probabilities": "The model returns probabilities, so attacks followed their logarithms.",
    "depends_on_batch": "The model's answer on a cloud depends on its batch, so it got one cloud at a time.",
    "training_clouds": "These are training clouds, so the figures say little about unseen ones.",
    "left_out": "The model was trained on {} of the dataset's test clouds, which are left out.",
    "gradients_straight_through": (
        "Gradients vanished ({} clouds). They were passed straight through the step that hid them, "
        "and a search by scores followed."
    ),
    "gradients_misleading": (
        "Gradients misled ({} clouds). They were passed straight through the step that spoiled them, "
        "and a search by scores followed."
    ),
    "gradients_none": (
        "Gradients vanished ({} clouds), so only a search by scores ran. "
        "The true robust accuracy may be far lower."
    ),
    "gradient_free_wins": "A gradient-free search broke {} clouds that gradients did not; they are counted.",
    "not_given": (
        "No attacked form was stored for {} clouds. They count as unbroken, "
        "so robust accuracy may be far lower."
    ),
    "given_beyond_threat": (
        "{} stored clouds go beyond the threat, so they count as unbroken. "
        "A point that was only rounded counts as moved."
    ),
}
NO_GRADIENTS = (
    "the model gave no gradients, and a gradient-free search is too weak to show robustness; "
    "attack a differentiable form of it, or name a gradient-free attack alone to accept that"
)
NOT_CONVERGED = (
    "the attack has not converged: {late} of its {successes} successes came in the last half of its effort, "
    "and it left {gaining} clouds while still gaining on them; raise its `effort`"
)
_COLLAPSED = (
    "Clean accuracy is only {:.0%}, so the other figures say little. "
    "`pcrobust check` tries the usual causes, such as the up axis, the layout and the order of the classes."
)


def notes_on(findings: Mapping[str, int], row: Row | None = None) -> list[str]:
    notes = [text.format(findings[name]) for name, text in _FINDINGS.items() if findings.get(name)]
    accuracy = row.figures["clean_accuracy"].value if row else 1
    return notes + [_COLLAPSED.format(accuracy)] * (accuracy < 0.5)
