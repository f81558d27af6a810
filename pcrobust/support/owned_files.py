"""Files in a folder that may hold the user's own too. Only those that pcrobust wrote are ever replaced."""

import hashlib
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from pcrobust.errors import InputError, StorageError
from pcrobust.support.files import write_bytes
from pcrobust.support.hashing import digest_file

JOURNAL_NAME = ".pcrobust"
JOURNAL_FORMAT = 1


class OwnedFiles:
    """A journal names each file, the hash of its content, and what it was made from.

    A line goes in before its file does, so a killed process leaves no file of its own unclaimed. For a folder
    without a journal, `recognised` gives the files that are pcrobust's by their looks.
    """

    def __init__(self, folder: Path, recognised: Callable[[], Iterable[Path]]) -> None:
        self.folder, self._journal = folder, folder / JOURNAL_NAME
        self._sources: dict[tuple[str, str | None], str | None] = {}
        self._journal_is_current = False
        if self._journal.exists():
            self._read_journal()
        elif folder.is_dir():
            names = (path.relative_to(folder).as_posix() for path in recognised())
            self._sources = {(name, self._hash(name)): None for name in names}

    def owned(self) -> dict[str, str | None]:
        """The files that are still as they were written, with what each was made from, if that is known."""
        return {
            name: source for (name, sha), source in self._sources.items() if sha and sha == self._hash(name)
        }

    def check(self, names: Iterable[str]) -> None:
        for name in names:
            path = self.folder / name
            if path.exists(follow_symlinks=False) and not self._is_ours(name):
                raise InputError(
                    f"{path} was not written by pcrobust, or has been edited since; "
                    "move it, or choose another folder with --out"
                )

    def write(self, name: str, content: bytes, source: str = "") -> Path:
        self.check([name])
        if not self._journal_is_current:  # which also drops the lines of files that are gone
            kept = {(each, self._hash(each)): made_from for each, made_from in self.owned().items()}
            lines = [{"format": JOURNAL_FORMAT}, *([*key, made_from] for key, made_from in kept.items())]
            write_bytes(self._journal, "".join(json.dumps(line) + "\n" for line in lines).encode())
            self._sources, self._journal_is_current = kept, True
        key = name, hashlib.sha256(content).hexdigest()
        try:
            with self._journal.open("a") as journal:
                journal.write(json.dumps([*key, source]) + "\n")
        except OSError as error:
            raise StorageError(f"cannot write {self._journal}: {error.strerror}") from None
        self._sources[key] = source
        write_bytes(self.folder / name, content)
        return self.folder / name

    def remove(self, name: str) -> None:
        """Unless it is the user's."""
        path = self.folder / name
        if self._is_ours(name):
            path.unlink()
            if path.parent != self.folder:
                with suppress(OSError):
                    path.parent.rmdir()

    def _is_ours(self, name: str) -> bool:
        return (sha := self._hash(name)) is not None and (name, sha) in self._sources

    def _hash(self, name: str) -> str | None:
        path = self.folder / name
        if path.is_symlink() or not path.is_file() or ".." in Path(name).parts or Path(name).anchor:
            return None
        return digest_file(path)

    def _read_journal(self) -> None:
        first, *lines = self._journal.read_bytes().split(b"\n")
        if first != json.dumps({"format": JOURNAL_FORMAT}).encode():
            raise InputError(f"{self._journal} is damaged, or from a later pcrobust; choose another folder")
        for line in lines:
            with suppress(ValueError, TypeError):  # a kill can cut the last one short
                name, sha, source = json.loads(line)
                self._sources[str(name), sha] = source
