"""Running the Python files and modules that a suite names."""

import importlib
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

import torch
from torch import nn

from pcrobust.errors import InputError
from pcrobust.support.hashing import digest
from pcrobust.support.sources import PROJECT, Sources, is_installed, sources_of


@contextmanager
def importable(*folders: Path) -> Iterator[None]:
    """Let imports find the modules in `folders`. Those found there are forgotten afterwards.

    Two projects may each have a `model.py`, and a file may be edited between two runs of one process.
    """
    names, known, before = [str(folder.resolve()) for folder in folders], set(sys.modules), Counter(sys.path)
    writes_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True  # it can outlive a quick edit
    sys.path[:0] = names
    importlib.invalidate_caches()
    try:
        yield
    finally:
        added = [str(Path(name).resolve()) for name in Counter(sys.path) - before]  # also by the code itself
        tops = {name for name in set(sys.modules) - known if _lies_in(sys.modules[name], added)}
        for name in [name for name in sys.modules if name.partition(".")[0] in tops]:
            del sys.modules[name]
        sys.dont_write_bytecode = writes_bytecode
        for name in names:
            sys.path.remove(name)


def _lies_in(module: ModuleType, folders: list[str]) -> bool:
    spec = getattr(module, "__spec__", None)
    places = spec and (spec.submodule_search_locations or [spec.origin])
    return any(place and str(Path(place).resolve().parent) in folders for place in places or ())


def run_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"the file {path} does not exist")
    module = ModuleType(f"{path.stem}_{digest(str(path.resolve()))[:8]}")
    module.__file__ = str(path.resolve())
    sys.modules[module.__name__] = module  # dataclasses and pydantic look their module up
    exec(compile(path.read_bytes(), module.__file__, "exec"), module.__dict__)
    return module


def without_torchscript() -> AbstractContextManager[object]:
    """torch has dropped `jit.script`, which PyTorch Geometric calls on import. Here it does nothing."""
    return patch.object(torch.jit, "script", lambda code, *_, **__: code, create=True)


def build_from(reference: str, root: Path, build: Callable[[Any], nn.Module]) -> tuple[nn.Module, Sources]:
    """What `build` makes of the object at `package.module:name` or `file.py:name`, and the code behind it."""
    source, _, name = reference.rpartition(":")
    is_file, known = source.endswith(".py"), set(sys.modules)
    with importable(root, *[(root / source).parent] * is_file), without_torchscript():
        module = run_file(root / source) if is_file else importlib.import_module(source)
        built = build(reduce(getattr, name.split("."), module))
        fresh = (sys.modules[name] for name in set(sys.modules) - known)
        files = {
            each: getattr(each, "__dict__", {}).get("__file__")
            for each in fresh
            if isinstance(each, ModuleType)
        }
        # Which libraries are new depends on what ran before, so only the user's own modules count.
        own = [
            each
            for each, file in files.items()
            if file and Path(file).is_absolute() and not is_installed(Path(file).resolve())
        ]
        return built, sources_of(
            [module, *(each for each in own if each.__name__.partition(".")[0] != PROJECT)]
        )
