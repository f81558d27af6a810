"""The code behind a class or module: its file, and every file that it imports."""

import ast
import hashlib
import importlib.metadata
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from pcrobust.support.hashing import digest

PROJECT = "pcrobust"
_KNOWN_BY_VERSION = ("torch", "numpy", "scipy", "pydantic")  # too large to read on every run


@dataclass(frozen=True)
class Sources:
    """Hashes of single files, and of whole packages that pip installed."""

    files: Mapping[Path, str] = field(default_factory=dict)
    packages: Mapping[str, str] = field(default_factory=dict)

    def __or__(self, other: Sources) -> Sources:
        return Sources({**other.files, **self.files}, {**other.packages, **self.packages})

    @property
    def digest(self) -> str:
        return digest(sorted(self.files.values()), dict(self.packages))

    @property
    def users_digest(self) -> str | None:
        """Of the files that did not come with pcrobust, if there are any. An upgrade leaves it as it is."""
        own = [place for name in plugin_packages(PROJECT) if (place := _place(_spec(name, [])))]
        hashes = {value for path, value in self.files.items() if not any(map(path.is_relative_to, own))}
        return digest(sorted(hashes)) if hashes else None


class _File(NamedTuple):
    sha256: str
    imports: list[str]


def sources_of(things: Iterable[type | ModuleType]) -> Sources:
    """Nothing is imported to find them. A class typed at a prompt has no file."""
    files: dict[Path, str] = {}
    packages: dict[str, str] = {}
    pending: list[tuple[str, ModuleSpec | None, ModuleType | None]] = [
        (module.__name__, _loaded_spec(module), module) for module in _modules_of(things)
    ]
    folders = [
        str(Path(spec.origin).parent) for _, spec, _ in pending if spec and spec.origin and not spec.parent
    ]
    while pending:
        name, spec, module = pending.pop()
        top, path = (
            name.partition(".")[0],
            Path(spec.origin).resolve() if spec and spec.has_location and spec.origin else None,
        )
        if not spec or not path or path in files or top in packages:
            continue
        if top == PROJECT or (is_installed(path) and top not in plugin_packages()):
            packages |= {} if top in sys.stdlib_module_names else {top: _package_digest(top)}
        elif path.is_file():
            files[path], imports = _read(path, spec, module)
            pending += [(each, _spec(each, folders), sys.modules.get(each)) for each in imports]
            if module and spec.submodule_search_locations is None:  # those that importlib gave it
                held = (value for value in vars(module).values() if isinstance(value, ModuleType))
                pending += [(each.__name__, _loaded_spec(each), each) for each in held]
    return Sources(files, packages)


def is_installed(path: Path) -> bool:
    return any(map(path.is_relative_to, _installed_folders()))


@cache
def plugin_packages(distribution: str | None = None) -> frozenset[str]:
    entries = entry_points(group=PROJECT)
    named = (entry for entry in entries if distribution in (None, entry.dist and entry.dist.name))
    return frozenset(entry.module.partition(".")[0] for entry in named)


@cache
def _installed_folders() -> list[Path]:
    folders = sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()
    return [Path(folder).resolve() for folder in folders]


def _modules_of(things: Iterable[type | ModuleType]) -> Iterator[ModuleType]:
    for thing in things:
        if isinstance(thing, ModuleType):
            yield thing
        else:
            yield from filter(None, (sys.modules.get(base.__module__) for base in thing.__mro__))


def _loaded_spec(module: ModuleType) -> ModuleSpec | None:
    spec, file = vars(module).get("__spec__"), vars(module).get("__file__")
    return spec or (importlib.util.spec_from_file_location(module.__name__, file) if file else None)


def _spec(name: str, folders: list[str]) -> ModuleSpec | None:
    if isinstance(module := sys.modules.get(name), ModuleType):
        return _loaded_spec(module)
    parent, _, last = name.rpartition(".")
    if not parent:
        return PathFinder.find_spec(name, folders) or importlib.util.find_spec(name)
    package = _spec(parent, folders)
    spec = PathFinder.find_spec(last, list(package.submodule_search_locations or ())) if package else None
    if spec and spec.has_location:
        spec.name = name
    return spec


def _place(spec: ModuleSpec | None) -> Path | None:
    """A package's folder, or a lone module's file."""
    place = spec and next(iter(spec.submodule_search_locations or [spec.origin or ""]))
    return Path(place).resolve() if place else None


@cache
def _package_digest(name: str) -> str:
    if name in _KNOWN_BY_VERSION:
        return importlib.metadata.version(name)
    place = _place(_spec(name, []))
    paths = [] if not place else sorted(place.rglob("*.py")) if place.is_dir() else [place]
    return digest([hashlib.sha256(path.read_bytes()).hexdigest() for path in paths])


# A loaded module does not follow later edits of its file, so its hash must not. Reloading renews its spec.
_first_seen: dict[Path, tuple[ModuleSpec, _File]] = {}


def _read(path: Path, spec: ModuleSpec, module: ModuleType | None) -> _File:
    if path not in _first_seen or _first_seen[path][0] is not spec or not module:
        content = path.read_bytes()
        imports = list(_imports(content, spec.parent or "")) if path.suffix == ".py" else []
        _first_seen[path] = spec, _File(hashlib.sha256(content).hexdigest(), imports)
    return _first_seen[path][1]


def _imports(source: bytes, package: str) -> Iterator[str]:
    """Also those inside functions. A name after `from ... import` may be a module too."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # whatever imports this file will say so
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package.split(".")) * bool(package):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))
