"""What a run is told beside its suite, and the command that tells it the same again."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from os import fspath
from pathlib import Path
from typing import Any

from pcrobust.support.files import printable


@dataclass(frozen=True)
class RunOptions:
    limit: int | None = None
    only: Sequence[str] = ()
    data_root: Path | str | None = None
    device: str | None = None
    plugins: Sequence[object] = ()
    models: Sequence[Any] = ()
    datasets: Sequence[Any] = ()
    ray: str | None = None
    seed: int | None = None

    def command(self, suite: Path | str) -> tuple[str, list[str]]:
        """The command, and the Python objects that it cannot name. Ray's address is left out."""
        single = {"limit": self.limit, "seed": self.seed, "data-root": self.data_root, "device": self.device}
        repeated = {"only": self.only, "plugin": self.plugins, "model": self.models, "dataset": self.datasets}
        given: list[tuple[str, object]] = [pair for pair in single.items() if pair[1] is not None]
        given += [(option, value) for option, values in repeated.items() for value in values]
        words, objects = ["pcrobust", "run", str(suite)], []
        for option, value in given:
            try:
                plain = isinstance(value, str | Path)
                words += [f"--{option}", str(value) if plain else json.dumps(value, default=fspath)]
            except TypeError:
                objects.append(f"{option} {getattr(value, '__name__', type(value).__name__)}")
        return printable(shlex.join(words)), objects
