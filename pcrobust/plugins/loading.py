"""Loading a dataset, and fetching it if need be."""

from pathlib import Path

from pcrobust.data.samples import Samples
from pcrobust.errors import DatasetNotInstalled, InputError
from pcrobust.plugins.contracts import Dataset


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
