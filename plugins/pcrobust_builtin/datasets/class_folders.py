"""Finding the files of a dataset that has one folder per class."""

from pathlib import Path

from pcrobust import InputError
from pcrobust.data import ObjectFile
from pcrobust_builtin.datasets.split_names import split_named

_COMPANIONS = (".mtl", ".png", ".jpg", ".jpeg", ".json", ".md", ".db", ".ini")


def class_files(root: Path) -> tuple[list[tuple[ObjectFile, str | None]], list[str]]:
    """Each file with the split that it is named for, and the class names.

    The split is in a folder above or below the class's, or else in the file's own name.
    """
    tops = _folders(root)
    splits = [top for top in tops if split_named(top.name) and _holds_classes(top)]
    places = [(kind, split_named(top.name)) for top in splits for kind in _folders(top)]
    files = [
        (ObjectFile(path.relative_to(root).as_posix(), kind.name, path), split or _split_within(kind, path))
        for kind, split in places or [(top, None) for top in tops]
        for path in _clouds_in(kind)
    ]
    if not files:
        raise InputError(f"{root} has no clouds in one folder per class")
    named = {file.class_name for file, split in files if split == "train"}
    if named and (
        unsplit := {f.class_name for f, _ in files} - {f.class_name for f, split in files if split}
    ):
        raise InputError(f"{root / min(unsplit)} has no train or test part, unlike other classes")
    return files, sorted({kind.name for kind, _ in places} or {top.name for top in tops})


def _holds_classes(folder: Path) -> bool:
    """A class may be called "train" too, but then its folder holds files, or splits."""
    return not all(split_named(part.name) for part in _folders(folder))


def _split_within(kind: Path, path: Path) -> str | None:
    names = [*path.relative_to(kind).parts[:-1], path.stem.replace(kind.name, " ")]
    return next(filter(None, map(split_named, names)), None)


def entries(folder: Path) -> list[Path]:
    """Without what operating systems, editors and archivers leave behind."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__", "~$")))


def _folders(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if path.is_dir()]


def _own_clouds(folder: Path) -> list[Path]:
    files = (path for path in entries(folder) if not path.is_dir())
    return [
        p
        for p in files
        if p.suffix.lower() not in _COMPANIONS and p.stem.lower() not in ("readme", "license")
    ]


def _clouds_in(folder: Path) -> list[Path]:
    """Also those in an unknown format, which reading refuses: skipping one would change the figures."""
    return sorted(_own_clouds(folder) + [path for inner in _folders(folder) for path in _clouds_in(inner)])
