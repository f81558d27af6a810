"""Reading attacked clouds from files, and pairing them with the dataset's."""

from pathlib import Path, PurePosixPath

import numpy as np

from pcrobust import InputError, Replay, Samples, Threat
from pcrobust.data import ARRAY_SUFFIXES, read_arrays
from pcrobust_builtin.attacks.stored.likeness import unlikeness
from pcrobust_builtin.datasets.files import Files


class Stored(Replay):
    """Clouds that were attacked by other code, or exported from another run."""

    name = "stored"

    path: Path
    """An NPZ file from `pcrobust export`, or anything that the `files` dataset reads."""
    check_frame: bool = True
    """Whether to refuse clouds that look scaled, shifted, turned or mixed up, beside the dataset's."""

    def attacked(self, clean: Samples, threat: Threat) -> dict[str, np.ndarray]:
        stored = self._read(normals=clean.points[0].shape[1] > 3)
        places = self._by_id(stored, clean) or self._by_position(stored, clean)
        # A rotation or a corruption may change the frame on purpose.
        checked = self.check_frame and threat.mode not in ("rotate", "corrupt")
        if checked and (cause := unlikeness(stored.points, [clean.points[place] for place in places])):
            raise InputError(
                f"the clouds in {self.path} {cause}. If the attack did that, set `check_frame: false`"
            )
        return {clean.ids[place]: cloud for place, cloud in zip(places, stored.points, strict=True)}

    def _read(self, normals: bool) -> Samples:
        if self.path.is_file() and self.path.suffix.lower() in ARRAY_SUFFIXES:
            return read_arrays(self.path, normals)
        return Files(
            path=self.path.absolute(), holdout=None, points="all", normalise=False, normals=normals
        ).load(self.path)

    def _by_id(self, stored: Samples, clean: Samples) -> list[int] | None:
        """Each cloud's place in the dataset. None if the clouds have no ids of their own."""
        for form in str, _without_suffix, _file_stem:
            places = {form(name): place for place, name in enumerate(clean.ids)}
            names = list(map(form, stored.ids))
            if len(places) == len(clean) and len(places.keys() & names) == len(names):
                return [places[name] for name in names]
        # Where a file has no ids, its reader numbers the rows.
        if all(name.rpartition(":")[2].isdecimal() for name in stored.ids) and stored.ids[0].endswith(":0"):
            return None
        known = set(map(_file_stem, clean.ids))
        strange = [name for name in stored.ids if _file_stem(name) not in known] or stored.ids
        if self.path.is_dir() and len(strange) == len(stored):
            return None
        raise InputError(
            f"{len(strange)} of the {len(stored)} ids in {self.path} are not the dataset's, such as "
            f"{strange[0]!r}; the dataset's look like {clean.ids[0]!r}"
        )

    def _by_position(self, stored: Samples, clean: Samples) -> list[int]:
        start = f"{self.path} has none of the dataset's ids, so its clouds are paired by position"
        if len(stored) != len(clean):
            raise InputError(
                f"{start}, but it has {len(stored)} and the dataset has {len(clean)} before any limit; "
                f"store all of them, or add `ids` such as {clean.ids[0]!r}"
            )
        # The two may number their classes differently, but must group the clouds alike.
        pairs = set(zip(stored.labels.tolist(), clean.labels.tolist(), strict=True))
        if not len(pairs) == len(set(stored.labels)) == len(set(clean.labels)):
            raise InputError(
                f"{start}, but its labels are not in the dataset's order; "
                "store the true labels and keep that order, or add `ids`"
            )
        return list(range(len(clean)))


def _without_suffix(name: str) -> str:
    return name.removesuffix(PurePosixPath(name).suffix)


def _file_stem(name: str) -> str:
    return PurePosixPath(name).stem
