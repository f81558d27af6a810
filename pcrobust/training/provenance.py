"""Which clouds some weights were trained on. Their card keeps a short hash of each."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pcrobust.data.samples import Samples

# Public datasets repeat a few objects across their splits. More than this share is a mix-up.
MOST_SHARED = 0.01


def fingerprints_for_card(train: Samples, earlier: Mapping[str, Any]) -> str:
    """With those of the weights that it started from."""
    return " ".join(sorted(set(earlier.get("train_fingerprints", "").split()).union(*train.fingerprints)))


def trained_on(card: Mapping[str, Any], samples: Samples) -> np.ndarray:
    """Per cloud."""
    if not (known := set(card.get("train_fingerprints", "").split())):
        return np.zeros(len(samples), bool)
    return np.array([not known.isdisjoint(hashes) for hashes in samples.fingerprints])


def count_trained_on(card: Mapping[str, Any], dataset: str, whole_split: Samples) -> int:
    """A card of release 0.3.0 has only the sizes of the two splits, and a hash of all training clouds."""
    if "train_fingerprints" in card or card.get("dataset") != dataset or "train_clouds" not in card:
        return int(trained_on(card, whole_split).sum())
    both_splits = len(whole_split) == card["train_clouds"] + card["test_clouds"]
    first = whole_split.sample(card["seed"], card["train_clouds"])
    is_test = whole_split.sample(card["seed"], card["test_clouds"]).digest == card["test_sha256"]
    return card["train_clouds"] * (not is_test and (both_splits or first.digest == card["train_sha256"]))
