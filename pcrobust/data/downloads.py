"""Verified downloads of zipped datasets."""

import filecmp
import logging
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import pooch

from pcrobust.errors import DatasetNotInstalled, InputError
from pcrobust.support.hashing import digest_file

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class Archive:
    """A zip file with mirrors. The files inside are verified, because mirrors repack them."""

    mirrors: Sequence[str]
    md5: Mapping[str, str]
    companions: Sequence[str] = ()  # patterns of small files to keep beside the verified ones

    def unpack_into(self, folder: Path) -> None:
        """Try each mirror in turn. Nothing reaches `folder` until every file has been verified."""
        problems = []
        for url in self.mirrors:
            logger.info("Downloading %s", url)
            try:
                self._fetch(url, folder)
                return
            except InputError:
                raise
            except (OSError, ValueError, zipfile.BadZipFile, zlib.error) as error:
                problems.append(f"\n  {url}: {error!s:.120}")
        raise DatasetNotInstalled(
            f"no mirror gave a good copy. Get the zip file by hand and unpack it into {folder}"
            + "".join(problems)
        )

    def _fetch(self, url: str, folder: Path) -> None:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".download-", dir=folder.parent) as scratch:
            zipped, unpacked = Path(scratch, "archive.zip"), Path(scratch, "files")
            pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS, chunk_size=2**20)(url, str(zipped), None)
            self._extract(zipped, unpacked)
            for name, expected in self.md5.items():
                if digest_file(unpacked / name, "md5") != expected:
                    raise ValueError(f"{name} has the wrong checksum")
            if folder.exists():
                _move_beside(unpacked, folder)
            else:
                unpacked.rename(folder)

    def _extract(self, zipped: Path, target: Path) -> None:
        target.mkdir()
        with zipfile.ZipFile(zipped) as archive:
            for member in archive.infolist():
                # Only the last part of a name is used, so no member can land outside the folder.
                name = PurePosixPath(member.filename.replace("\\", "/")).name
                if any(PurePosixPath(name).match(pattern) for pattern in (*self.md5, *self.companions)):
                    with archive.open(member) as source, (target / name).open("wb") as copy:
                        shutil.copyfileobj(source, copy)


def _move_beside(unpacked: Path, folder: Path) -> None:
    """Without replacing a file that is there."""
    absent = [file for file in unpacked.iterdir() if not (folder / file.name).exists()]
    for file in unpacked.iterdir():
        if file not in absent and not filecmp.cmp(file, folder / file.name, shallow=False):
            raise InputError(f"{folder / file.name} differs from the published file; move it, or set path")
    for file in absent:
        shutil.move(file, folder / file.name)
