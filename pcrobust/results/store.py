"""Finished work, one file per stage and shard, named by a hash of everything that it depends on."""

import io
import itertools
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np

from pcrobust.data.samples import Samples
from pcrobust.errors import InputError
from pcrobust.support.files import write_bytes
from pcrobust.support.hashing import digest

STORE_FORMAT = 1


@dataclass(frozen=True)
class Entry:
    arrays: dict[str, np.ndarray]
    notes: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of_clouds(cls, clouds: Samples, notes: dict[str, Any]) -> Self:
        arrays = {
            "id": np.array(clouds.ids, dtype=object),
            "lengths": np.array(list(map(len, clouds.points))),
            "points": np.concatenate(clouds.points),
        }
        return cls(arrays, notes)

    def clouds(self) -> dict[str, np.ndarray]:
        parts = np.split(self.arrays["points"], self.arrays["lengths"].cumsum()[:-1])
        return dict(zip(self.arrays["id"], parts, strict=True))


def entry_name(stage: str, key: str) -> str:
    """A path relative to the output folder."""
    return f"store/{stage}/{key[:32]}.h5"


class Store:
    """Keeps entries under `folder`, or in memory if there is none."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._memory: dict[str, Entry] = {}

    def get(self, name: str, arrays: bool = True) -> Entry | None:
        """None if it is absent or damaged."""
        with suppress(KeyError, OSError):
            return self._memory[name] if self._folder is None else read_entry(self._folder / name, arrays)
        return None

    def fetch(self, name: str, compute: Callable[[], Entry]) -> Entry:
        return self.get(name) or self.put(name, compute())

    def revisions(self, stage: str, key: str, arrays: bool = True) -> Iterator[tuple[str, Entry | None]]:
        """The entries for one key, and last a free name. A model that behaves anew gets another revision."""
        for number in itertools.count():
            name = entry_name(stage, digest(key, number))
            yield name, (entry := self.get(name, arrays))
            if entry is None:
                return

    def put(self, name: str, entry: Entry) -> Entry:
        if self._folder is None:
            self._memory[name] = entry
        else:
            write_bytes(self._folder / name, _as_hdf5(entry))
        return entry


def read_entry(path: Path, with_arrays: bool = True) -> Entry:
    """Raises OSError if the file is absent or damaged."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            version, notes = file.attrs["format"], json.loads(file.attrs["notes"])
            arrays = {
                name: (data.asstr() if data.dtype == object else data)[()]
                for name, data in file.items()
                if with_arrays
            }
    except (KeyError, RuntimeError, ValueError) as error:
        raise OSError(f"{path} is damaged: {error}") from None
    if version != STORE_FORMAT:
        raise InputError(f"{path} has store format {version}; upgrade pcrobust to read it")
    return Entry(arrays, notes)


def _as_hdf5(entry: Entry) -> bytes:
    content = io.BytesIO()
    # Version 1.10 of HDF5's own format checksums its metadata; fletcher32 does so for the numbers.
    with h5py.File(content, "w", libver="v110") as file:
        file.attrs.update(format=STORE_FORMAT, notes=json.dumps(entry.notes))
        for name, array in entry.arrays.items():
            if array.dtype == object:
                file.create_dataset(name, data=array, dtype=h5py.string_dtype())
            else:
                file.create_dataset(name, data=array, fletcher32=True)
    return content.getvalue()
