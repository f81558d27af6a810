"""Reading users' text files, and writing files so that no reader ever sees half of one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pcrobust.errors import InputError, StorageError


def read_text(path: Path) -> str:
    """A UTF-8 file's text, or an InputError."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a scratch path to write to. It becomes `path` only if the block succeeds."""
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        raise StorageError(
            f"cannot write {path}: {error.strerror or error}. Finished work is kept for the next run."
        ) from None
    finally:
        with suppress(OSError):
            scratch.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def remove_scratch_files(*folders: Path) -> None:
    """Those that a killed process left."""
    for folder in folders:
        for scratch in folder.glob(f".*.{'[0-9a-f]' * 32}.part"):
            scratch.unlink(missing_ok=True)


def printable(name: str) -> str:
    """A name that any file can hold. A file name that is not UTF-8 has bytes that none can."""
    return name.encode(errors="backslashreplace").decode().replace("\0", "\\0")
