"""The pluggy hooks through which every plugin, built in or not, is registered."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pluggy

from pcrobust.support.sources import PROJECT

if TYPE_CHECKING:
    from pcrobust.plugins.contracts import Attack, Dataset, Defense, Metric, Model, Scheme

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


@hookspec
def pcrobust_metrics() -> Iterable[type[Metric]] | None:
    """Return metric classes."""


@hookspec(firstresult=True)
def pcrobust_fallback(queries: int, target: int | str | None) -> Attack | None:
    """Return the gradient-free attack that takes over where gradients fail, with this many queries."""
