"""The errors that pcrobust raises on purpose, and the wording that they share."""

import sys
import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

_NOT_THE_USERS = {"pcrobust", "torch", *sys.stdlib_module_names}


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
    """One line on an error, with the place in the user's code that raised it."""
    if isinstance(error, PcrobustError):
        return str(error)
    frames = [
        (Path(frame.f_code.co_filename), line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _NOT_THE_USERS
        and not frame.f_code.co_filename.startswith("<")
    ]
    # Their own files come before the libraries that those call.
    frames = [frame for frame in frames if "site-packages" not in frame[0].parts] or frames
    place = "".join(f" ({file.name}, line {line})" for file, line in frames[-1:])
    return f"{type(error).__name__}: {error}{place}"


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is not a known `what`, with the nearest valid name."""
    names = sorted(known)
    nearest = get_close_matches(str(name).lower(), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return f"unknown {what} {name!r}.{hint} Valid: {', '.join(names) or 'none'}."
