"""What the words of a report mean, for a reader who has seen none of our docs."""

import re
from collections.abc import Iterable
from typing import NamedTuple


class Term(NamedTuple):
    """A column's header, or another word that needs explaining."""

    text: str
    meaning: str


# The columns that name a row.
PARTS = {
    "dataset": "The labelled point clouds that were used. A cloud is one object, as a set of 3D points.",
    "model": "The classifier under test. “A to B” is a transfer: clouds made to fool A were shown to B.",
    "source": "The model that the clouds were made to fool.",
    "attack": "The method that changes each cloud, to make the model give a wrong class.",
    "defense": "A step in front of the model that is meant to undo attacks, such as removing outliers.",
    "threat": "What the attack may do: move, add or drop points, how many, and how far.",
    "mode": "Whether the attack moves, adds or drops points.",
    "bound": "What the radius limits: the Hausdorff distance, each point's displacement, linf or l2.",
    "points": "The most points that the attack may change.",
    "radius": "The largest distance that the threat allows, as a fraction of the clean cloud's radius.",
    "angle": "The largest rotation that the threat allows, in degrees.",
}
WORDS = {
    "clean": "As the dataset gives it, before any attack.",
    "broken": "Classified correctly when clean and wrongly after an attack that kept to the threat.",
    "robust accuracy": (
        "The share of all clouds that are classified correctly both when clean and after the attack. "
        "It is an upper bound: a stronger attack may lower it."
    ),
    "interval": (
        "The figures in brackets: a 95% confidence interval, which says how far the figure could be from "
        "that of a much larger sample of clouds."
    ),
    "oblivious": (
        "The attack did not know of the defense, which was applied afterwards. "
        "That flatters the defense, and does not show that it is robust."
    ),
    "adaptive": "The attack ran through the defense. Only such a row says how robust a defense is.",
    "worst case": "All attacks under one threat together: a cloud counts as broken if any of them broke it.",
    "transfer": "Clouds that were made to fool one model, the source, are shown to another.",
    "unbounded": "The threat sets no limit, so judge by how much had to change, not by success.",
    "Hausdorff": (
        "The farthest that a point of either cloud, clean or attacked, lies from the other cloud. "
        "A limit on it lets a point move anywhere, so long as it ends near the shape."
    ),
    "displacement": "How far a point moved. For an added point, its distance from the clean cloud.",
    "linf": "The largest move of any point along one axis.",
    "l2": "The Euclidean norm of the moves of all points together.",
    "radii": (
        "The unit of all distances, the threat's included: the distance from the clean cloud's centre "
        "to its farthest point."
    ),
    "seeds": (
        "The attack was repeated with other random draws on the same clouds. A figure is then the mean ± the "
        "standard deviation over the repeats, and its interval is that of a typical single one."
    ),
    "pub.": "The figure that a paper published. A * marks one that lies outside our interval.",
    "requirement": (
        "A limit that the suite sets on a figure. It is met only if the whole 95% interval keeps to it."
    ),
    "cell": "One attack on one model, with one defense and one dataset. It gives one row of figures.",
    "converged": "More effort would have broken few further clouds. If not, robust accuracy is too high.",
    "suite": "The YAML file that lists a run's datasets, models, attacks and defenses.",
}


def part_term(part: str) -> Term:
    return Term(part, PARTS[part])


def terms_in(texts: Iterable[str]) -> list[Term]:
    text = "\n".join(texts)
    return [Term(*each) for each in WORDS.items() if re.search(rf"(?i)\b{re.escape(each[0])}", text)]
