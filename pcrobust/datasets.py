"""Finding a dataset's files, and fetching them if need be."""

import os
from pathlib import Path

import pooch

from pcrobust.errors import DatasetNotInstalled, InputError
from pcrobust.plugins.contracts import Dataset
from pcrobust.samples import Samples


def choose_data_root(given: Path | str | None) -> Path:
    """The folder with one subfolder per dataset: `given`, PCROBUST_DATA, or the user's cache."""
    named = given or os.environ.get("PCROBUST_DATA")
    if not named:
        return Path(pooch.os_cache("pcrobust"))
    root = Path(named).expanduser()
    if not root.is_dir():
        raise InputError(f"the data root {root} is not a folder")
    return root


def load_dataset(dataset: Dataset, root: Path, install: bool = True) -> Samples:
    """The whole split, before any limit."""
    folder = root / dataset.name
    try:
        try:
            return dataset.load(folder)
        except DatasetNotInstalled:
            if not install:
                raise
        dataset.install(folder)
        return dataset.load(folder)
    except (InputError, OSError) as error:
        raise InputError(f"dataset {dataset.name}: {error}") from None
