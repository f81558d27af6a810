"""Running the Python files and modules that a suite names."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from pcrobust.errors import InputError
from pcrobust.support.hashing import digest


@contextmanager
def importable(*folders: Path) -> Iterator[None]:
    """Let imports find the modules in `folders`. Those found there are forgotten afterwards.

    Two projects may each have a `model.py`, and a file may be edited between two runs of one process.
    """
    names, known = [str(folder.resolve()) for folder in folders], set(sys.modules)
    writes_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True  # it can outlive a quick edit
    sys.path[:0] = names
    importlib.invalidate_caches()
    try:
        yield
    finally:
        tops = {name for name in set(sys.modules) - known if _lies_in(sys.modules[name], names)}
        for name in [name for name in sys.modules if name.partition(".")[0] in tops]:
            del sys.modules[name]
        sys.dont_write_bytecode = writes_bytecode
        for name in names:
            sys.path.remove(name)


def _lies_in(module: ModuleType, folders: list[str]) -> bool:
    spec = getattr(module, "__spec__", None)
    places = spec and (spec.submodule_search_locations or [spec.origin])
    return any(place and str(Path(place).parent) in folders for place in places or ())


def run_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"the file {path} does not exist")
    module = ModuleType(f"{path.stem}_{digest(str(path.resolve()))[:8]}")
    module.__file__ = str(path.resolve())
    sys.modules[module.__name__] = module  # dataclasses and pydantic look their module up
    exec(compile(path.read_bytes(), module.__file__, "exec"), module.__dict__)
    return module


def find_object(reference: str, folder: Path) -> Any:
    """What `package.module:name` or `file.py:name` refers to."""
    source, _, name = reference.rpartition(":")
    module = run_file(folder / source) if source.endswith(".py") else importlib.import_module(source)
    return reduce(getattr, name.split("."), module)
