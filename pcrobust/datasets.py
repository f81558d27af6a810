"""Finding a dataset's files, and fetching them if need be."""

import os
from pathlib import Path

import pooch

from pcrobust.errors import DatasetNotInstalled, InputError
from pcrobust.plugins.contracts import Dataset
from pcrobust.samples import Samples


def cache_folder() -> Path:
    """Where files that can be made again are kept: PCROBUST_CACHE, or the user's cache."""
    return Path(os.environ.get("PCROBUST_CACHE") or pooch.os_cache("pcrobust"))


def choose_data_root(given: Path | str | None) -> Path:
    """The folder with one subfolder per dataset: `given`, PCROBUST_DATA, or the cache folder."""
    named = given or os.environ.get("PCROBUST_DATA")
    if not named:
        return cache_folder()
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
