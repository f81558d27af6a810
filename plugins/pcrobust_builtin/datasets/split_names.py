"""Telling training files from test files by their names. Only whole words count: `latest` is no `test`."""

import re
from collections.abc import Sequence
from pathlib import Path

from pcrobust import InputError

_WORDS = {
    "train": "train(ing)?(val|set|data)?",
    "test": "test(ing)?(set|data)?",
    "val": "val(id(ation)?)?(set|data)?",
}
UNCLEAR = "unclear"


def split_named(name: str) -> str | None:
    """train, test, val or UNCLEAR, if the name speaks of a split at all."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    named = [split for split, form in _WORDS.items() if any(re.fullmatch(form, word) for word in words)]
    if named[:2] == ["train", "test"] or (
        not named and any(word.endswith(("train", "training")) for word in words)
    ):
        return UNCLEAR
    return named[0] if named else None


def in_split(root: Path, named: Sequence[tuple[Path, str | None]], split: str, holdout: bool) -> list[int]:
    """Which of the files, each with the split that it is named for, are in `split`; with `holdout`, all."""
    names = {name for _, name in named} - {None}
    if not names and root.is_dir() and (own := split_named(root.resolve().name)) in ("train", "test"):
        named, names = [(root, own)] * len(named), {own}
    if holdout and len(names - {UNCLEAR}) > 1:
        raise InputError(f"{root} has its own train and test parts; remove holdout")
    if holdout or (split == "test" and not names & {"train", UNCLEAR} and names != {"test", "val"}):
        return list(range(len(named)))
    if chosen := [index for index, (_, name) in enumerate(named) if name == split]:
        return chosen
    if split == "train":
        raise InputError(f"{root} has no train part; set holdout, such as 0.2, to make one")
    path = next(path for path, name in named if name in ("train", UNCLEAR))
    raise InputError(
        f"by its name, {path} may hold training clouds, and nothing is named test. "
        "Give the test clouds, rename it, or set holdout or split: train"
    )
