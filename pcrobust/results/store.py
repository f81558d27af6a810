"""Finished work, one file per stage and shard, named by a hash of everything that it depends on."""

import io
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np

from pcrobust.errors import InputError
from pcrobust.support.files import write_bytes

STORE_FORMAT = 1


@dataclass(frozen=True)
class Entry:
    arrays: dict[str, np.ndarray]
    notes: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of_clouds(cls, clouds: dict[str, np.ndarray], notes: dict[str, Any]) -> Self:
        arrays = {
            "id": np.array(list(clouds), dtype=object),
            "lengths": np.array([len(cloud) for cloud in clouds.values()]),
            "points": np.concatenate(list(clouds.values())),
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

    def has(self, name: str) -> bool:
        return name in self._memory if self._folder is None else (self._folder / name).exists()

    def fetch(self, name: str, compute: Callable[[], Entry]) -> Entry:
        """The stored entry. One that is absent or damaged is computed and stored."""
        with suppress(KeyError, OSError):
            return self._memory[name] if self._folder is None else read_entry(self._folder / name)
        return self.put(name, compute())

    def put(self, name: str, entry: Entry) -> Entry:
        if self._folder is None:
            self._memory[name] = entry
        else:
            write_bytes(self._folder / name, _as_hdf5(entry))
        return entry


def read_entry(path: Path) -> Entry:
    """Raises OSError if the file is absent or damaged."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            version, notes = file.attrs["format"], json.loads(file.attrs["notes"])
            arrays = {
                name: (data.asstr() if data.dtype == object else data)[()] for name, data in file.items()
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
