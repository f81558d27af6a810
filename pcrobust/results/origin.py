"""How a run was made: the `run` of results.json."""

import platform
from importlib.metadata import version

from pydantic import BaseModel

_LIBRARIES = ("pcrobust", "torch", "numpy", "scipy")


class Origin(BaseModel):
    command: str  # for a POSIX shell
    objects: list[str]  # the Python objects that were passed to the run, which no command can name
    suite: str  # the text of its file
    sample_seed: int
    device: str
    versions: dict[str, str]


def versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES} | {"python": platform.python_version()}
