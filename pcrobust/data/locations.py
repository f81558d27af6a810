"""Where datasets and cached files lie."""

import os
from pathlib import Path

import pooch

from pcrobust.errors import InputError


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
