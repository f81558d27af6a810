"""Finding a network's tensors in a checkpoint, under any keys and prefixes."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from torch import Tensor

from pcrobust.errors import InputError, explain

Tensors = dict[str, Tensor]

_DEEPEST = 6  # containers within containers; prefixes within prefixes
_LONGEST_LIST = 16  # a longer one is a history, such as of losses
_MOST_ENTRIES = 200_000  # a few bytes of pickle can hold one container any number of times


def tensor_sets(stored: Any) -> dict[str, Tensors]:
    """Every state dict in `stored`, and every part of one that shares a prefix, by their dotted places."""
    sets: dict[str, Tensors] = {}
    for count, (containers, name, value) in enumerate(_entries(stored, ())):
        if count > _MOST_ENTRIES:
            raise InputError(f"it has more than the limit of {_MOST_ENTRIES:,} entries")
        if isinstance(value, Tensor):
            parts = plain_name(name).split(".")
            for cut in range(min(len(parts), _DEEPEST + 1)):
                sets.setdefault(".".join([*containers, *parts[:cut]]), {})[".".join(parts[cut:])] = value
    return sets


def plain_name(name: str) -> str:
    """Without what `torch.compile` puts before the module that it compiles."""
    return name.replace("_orig_mod.", "")


def fitted[T](sets: Mapping[str, Tensors], fit: Callable[[Tensors], T], key: str | None) -> T:
    """What `fit` makes of the one set that it takes. `key` is the start of its place, if several fit."""
    first, result = _first_fit(sets, fit, key)
    names = sets[first].keys()
    alike = {
        place: {name: each[name] for name in names} for place, each in sets.items() if names <= each.keys()
    }
    rivals = {place: each for place, each in alike.items() if place == first or _fits(fit, each)}
    chosen = {place: each for place, each in rivals.items() if key is None or _starts(place, key)}
    places = ", ".join(repr(place) for place in rivals)
    if not chosen:
        raise InputError(f"none are under weights_key {key!r}; those that fit are under {places}")
    tensors, *others = chosen.values()
    if not all(each[name].equal(tensors[name]) for each in others for name in names):
        raise InputError(
            f"{len(rivals)} different sets fit, such as plain and averaged weights; "
            f"choose one by setting weights_key to one of {places}"
        )
    return result if len(alike) == 1 else fit(tensors)


def _entries(stored: Any, containers: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str, Any]]:
    if isinstance(stored, list | tuple) and len(stored) <= _LONGEST_LIST:
        stored = dict(enumerate(stored))
    if isinstance(stored, Mapping) and len(containers) <= _DEEPEST:
        for key, value in stored.items():
            yield containers, str(key), value
            yield from _entries(value, (*containers, str(key)))


def _first_fit[T](sets: Mapping[str, Tensors], fit: Callable[[Tensors], T], key: str | None) -> tuple[str, T]:
    """The largest sets go first. Of equal ones, that without DataParallel's prefix does."""

    def rank(place: str) -> tuple[bool, int, bool]:
        prefixed = all(name.startswith("module.") for name in sets[place])
        return not _starts(place, key), -len(sets[place]), prefixed

    failures: dict[str, Exception] = {}
    for place in sorted(sets, key=rank):
        try:
            return place, fit(sets[place])
        except Exception as error:  # a plugin's `restore` may raise anything on another network's tensors
            failures[place] = error
    nearest = max(failures, key=lambda place: getattr(failures[place], "shared_names", 0))
    raise InputError(explain(failures[nearest]) + f" (under {nearest!r})" * bool(nearest))


def _fits(fit: Callable[[Tensors], object], tensors: Tensors) -> bool:
    try:
        fit(tensors)
    except Exception:
        return False
    return True


def _starts(place: str, key: str | None) -> bool:
    return key is not None and f"{place}.".startswith(f"{key}.")
