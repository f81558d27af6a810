"""The pluggy hooks through which every plugin, built in or not, is registered."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from pcrobust.plugins.contracts import Attack, Dataset, Defense, Model, Scheme

PROJECT = "pcrobust"
hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def pcrobust_attacks() -> Iterable[type[Attack]] | None:
    """Return attack classes."""


@hookspec
def pcrobust_defenses() -> Iterable[type[Defense]] | None:
    """Return defense classes."""


@hookspec
def pcrobust_models() -> Iterable[type[Model]] | None:
    """Return model classes."""


@hookspec
def pcrobust_datasets() -> Iterable[type[Dataset]] | None:
    """Return dataset classes."""


@hookspec
def pcrobust_schemes() -> Iterable[type[Scheme]] | None:
    """Return training scheme classes."""
