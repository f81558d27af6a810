"""Finds plugins by name and configures them from what a user wrote."""

import inspect
from collections.abc import Iterable, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pluggy

from pcrobust.errors import InputError, unknown
from pcrobust.plugins import hooks
from pcrobust.plugins.contracts import Attack, Dataset, Defense, Metric, Model, Plugin, Scheme
from pcrobust.support.sources import PROJECT, plugin_packages
from pcrobust.support.user_code import importable, run_file

KINDS: dict[str, type[Plugin]] = {
    "attacks": Attack,
    "defenses": Defense,
    "models": Model,
    "datasets": Dataset,
    "schemes": Scheme,
    "metrics": Metric,
}


class Registry:
    """The installed plugins, and those of `sources`."""

    def __init__(self, sources: Iterable[object] = ()) -> None:
        self._classes: dict[type[Plugin], dict[str, type[Any]]] = {kind: {} for kind in KINDS.values()}
        self.providers: dict[type[Plugin], str] = {}
        self._managers: list[pluggy.PluginManager] = []
        own = plugin_packages(PROJECT)
        for entry in sorted(entry_points(group=PROJECT), key=lambda entry: entry.module not in own):
            self._register(entry.dist.name if entry.dist else entry.name, entry.load)
        for source in sources:
            self.add(source)

    def add(self, source: object) -> None:
        """A plugin class, a Python file, or any object with `hookimpl` functions."""
        if isinstance(source, str | Path):
            with importable(Path(source).parent):
                self._register(str(source), lambda: run_file(Path(source)))
        elif inspect.isclass(source) and issubclass(source, Plugin):
            plural = next((plural for plural, kind in KINDS.items() if issubclass(source, kind)), "plugins")
            package = SimpleNamespace(**{f"pcrobust_{plural}": hooks.hookimpl(lambda: [source])})
            self._register(source.__module__, lambda: package)
        else:
            self._register(getattr(source, "__name__", type(source).__name__), lambda: source)

    def classes[P: Plugin](self, kind: type[P]) -> dict[str, type[P]]:
        return dict(sorted(self._classes[kind].items()))

    def configure[P: Plugin](self, kind: type[P], entry: Any, folder: Path | None = None) -> P:
        """The plugin for `entry`: a name, a mapping of `name` and parameters, or a plugin object."""
        if isinstance(entry, kind):
            return entry
        what = kind.__name__.lower()
        params = dict(entry) if isinstance(entry, Mapping) else {"name": entry}
        name = params.pop("name", None)
        if not isinstance(name, str):
            raise InputError(f"each {what} is a name or {{name: ..., parameter: ...}}, not {entry!r:.80}")
        if name not in self._classes[kind]:
            raise InputError(unknown(what, name, self._classes[kind]))
        return self._classes[kind][name].parse(params, f"{what} {name}", folder)

    def fallback(self, queries: int, target: int | str | None) -> Attack | None:
        """The gradient-free attack of the last provider that has one."""
        offers = (
            each.hook.pcrobust_fallback(queries=queries, target=target) for each in reversed(self._managers)
        )
        return next(filter(None, offers), None)

    def _register(self, provider: str, load: Any) -> None:
        manager = pluggy.PluginManager(PROJECT)
        manager.add_hookspecs(hooks)
        try:
            package = load()
            manager.register(package, provider)
            manager.check_pending()
            self._managers.append(manager)
            if not manager.get_hookcallers(package):
                raise TypeError("it has no function marked @pcrobust.hookimpl, such as pcrobust_attacks")
            for plural, kind in KINDS.items():
                for classes in getattr(manager.hook, f"pcrobust_{plural}")():
                    for plugin in classes:
                        self._add(kind, plugin, provider)
        except (Exception, SystemExit) as error:  # an exit with status 0 would pass a gate
            reason = f"{type(error).__name__}: {error}"
            raise InputError(f"the plugins of {provider} cannot be loaded: {reason}") from error

    def _add(self, kind: type[Plugin], plugin: Any, provider: str) -> None:
        if not (inspect.isclass(plugin) and issubclass(plugin, kind)):
            raise TypeError(f"{plugin!r} is not a subclass of pcrobust.{kind.__name__}")
        if not isinstance(getattr(plugin, "name", None), str):
            raise TypeError(f"{plugin.__name__} has no name")
        if plugin.__abstractmethods__:
            raise TypeError(f"{plugin.__name__} does not define {', '.join(plugin.__abstractmethods__)}")
        if rival := self._classes[kind].get(plugin.name):
            raise ValueError(f"the name {plugin.name!r} is taken by {self.providers[rival]}")
        self._classes[kind][plugin.name] = plugin
        self.providers[plugin] = provider
