"""The errors that pcrobust raises on purpose, and the wording that they share."""

from collections.abc import Iterable
from difflib import get_close_matches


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


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is not a known `what`, with the nearest valid name."""
    names = sorted(known)
    nearest = get_close_matches(str(name).lower(), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return f"unknown {what} {name!r}.{hint} Valid: {', '.join(names) or 'none'}."
