"""Starting or joining Ray, and making users' code travel with the work."""

import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from unittest.mock import patch
from urllib.parse import urlsplit

from pcrobust.errors import InputError
from pcrobust.support.sources import PROJECT, is_installed, plugin_packages

# What keeps a Ray of our own off the network. Without the first, it listens on the machine's outer address.
# Without the rest, it asks the clouds' metadata addresses where it runs, even with usage reports off.
_OFFLINE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "http_proxy": "none://",
    "no_proxy": "",
    "NO_PROXY": "",
}


@contextmanager
def ray_session(address: str) -> Iterator[bool]:
    """`address` is "local" or a cluster's. If the caller has already started Ray, that one is used.

    Gives whether this session is pcrobust's own.
    """
    if not find_spec("ray"):
        raise InputError("--ray needs Ray: install pcrobust[ray]")
    import ray

    with ExitStack() as undo:
        if own := not ray.is_initialized():
            undo.callback(ray.shutdown)
            _start(address)
        yield own


@contextmanager
def users_code_by_value() -> Iterator[None]:
    """Within it, what Ray sends carries the code of the users' modules that are loaded by now."""
    import ray

    with ExitStack() as undo:
        for module in _users_modules():
            ray.cloudpickle.register_pickle_by_value(module)
            undo.callback(ray.cloudpickle.unregister_pickle_by_value, module)
        yield


def _start(address: str) -> None:
    import ray

    with ExitStack() as undo:
        # Under `uv run`, Ray would upload the whole working folder and install it again for each worker.
        undo.enter_context(patch("ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV", False))
        if address == "local":
            undo.enter_context(patch.dict(os.environ, _OFFLINE))
            undo.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
        try:
            place = urlsplit(address if "://" in address else f"//{address}")
            if place.port:  # Ray itself would keep trying for many minutes
                socket.create_connection((place.hostname, place.port), timeout=10).close()
            ray.init(address, include_dashboard=False, logging_level=logging.ERROR)
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(f"cannot use Ray at {address}: {error}") from None


def _users_modules() -> list[ModuleType]:
    """Those that no package installed, and that a worker therefore cannot import."""
    packages = {"__main__", PROJECT, *plugin_packages()}  # an editable install lies outside site-packages
    return [
        module
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] not in packages
        and isinstance(module, ModuleType)
        and vars(module).get("__name__") == name
        and (file := Path(vars(module).get("__file__") or "")).suffix == ".py"
        and file.is_absolute()
        and not is_installed(file.resolve())
    ]
