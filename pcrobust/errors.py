"""The errors that pcrobust raises on purpose, and the wording that they share."""

import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path


class PcrobustError(Exception):
    """A problem whose message is complete without a traceback."""

    exit_status = 3


class InputError(PcrobustError, ValueError):
    """Bad usage or input: a suite, a parameter, data or weights."""

    exit_status = 2


class DatasetNotInstalled(PcrobustError):
    """A known dataset is absent and cannot be fetched."""


class EvaluationError(PcrobustError):
    """An attack or a model behaved so that no figure from it could be trusted."""


class StorageError(PcrobustError, OSError):
    """A file could not be written. It ends the run, since no later work could be kept."""


def explain(error: BaseException) -> str:
    """One line on why a cell failed."""
    if isinstance(error, PcrobustError):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})"


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is not a known `what`, with the nearest valid name."""
    names = sorted(known)
    nearest = get_close_matches(str(name).lower(), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return f"unknown {what} {name!r}.{hint} Valid: {', '.join(names) or 'none'}."
