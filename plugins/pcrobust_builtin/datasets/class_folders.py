"""Finding the files of a dataset that has one folder per class."""

from pathlib import Path

from pcrobust import InputError
from pcrobust.data.object_files import ObjectFile
from pcrobust.data.reading.formats import READERS

_SPLITS = ("train", "test", "val", "valid", "validation")
_COMPANIONS = (".mtl", ".png", ".jpg", ".jpeg", ".json", ".md", ".db", ".ini")


def class_files(root: Path, split: str) -> tuple[list[ObjectFile], list[str], bool]:
    """The split's files, the class names, and whether there are splits: `split/class` or `class/split`."""
    tops = _folders(root)
    if any(top.name.lower() in _SPLITS for top in tops):
        places = [(top.name.lower(), kind.name, kind) for top in tops for kind in _folders(top)]
    elif any(part.name.lower() in _SPLITS for top in tops for part in _folders(top)):
        places = [(part.name.lower(), top.name, part) for top in tops for part in _folders(top)]
        if unsplit := {top.name for top in tops} - {kind for part, kind, _ in places if part in _SPLITS}:
            raise InputError(f"{root / min(unsplit)} has no train or test folder, unlike other classes")
    else:
        places = [("", top.name, top) for top in tops]
    places = [place for place in places if place[0] in ("", *_SPLITS)]
    files = [
        ObjectFile(path.relative_to(root).as_posix(), kind, path)
        for part, kind, folder in places
        if part in ("", split)
        for path in _clouds_in(folder)
    ]
    has_split = any(part for part, _, _ in places)
    if not files:
        raise InputError(f"{root} has no {f'{split} ' * has_split}clouds in one folder per class")
    return files, sorted({kind for _, kind, _ in places}), has_split


def entries(folder: Path) -> list[Path]:
    """Without what operating systems, editors and archivers leave behind."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__", "~$")))


def _folders(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if path.is_dir()]


def _clouds_in(folder: Path) -> list[Path]:
    found = []
    for path in entries(folder):
        if path.is_dir():
            found += _clouds_in(path)
        elif path.suffix.lower() not in _COMPANIONS and path.stem.lower() not in ("readme", "license"):
            if path.suffix.lower() not in READERS:  # leaving it out would change the figures unseen
                raise InputError(f"{path} is not in a known format: {', '.join(READERS)}")
            found.append(path)
    return found
