"""Figures from the literature, which a suite places beside its own rows."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from pydantic import Field

from pcrobust.errors import InputError
from pcrobust.support.settings import Settings

# What a suite calls a column, the figure of a row that it stands beside, and the factor between them.
COLUMNS = {
    "success_percent": ("success_rate", 100),
    "defense_success_percent": ("defense_success", 100),
    "points": ("mean_points_all", 1),
    "chamfer_sq": ("mean_chamfer_sq_all", 1),
    "hausdorff_sq": ("mean_hausdorff_sq_all", 1),
    "critical_percent": ("critical_share", 100),
    "near_critical_percent": ("near_critical_share", 100),
}

# The labels of a cell's dataset, model, attack and defense.
CellLabels = tuple[str, str, str, str]


class PublishedTable(Settings):
    source: str = Field(min_length=1)
    columns: list[Literal[tuple(COLUMNS)]] = Field(min_length=1)  # type: ignore[valid-type]
    figures: dict[str, Any]
    """Mappings nested by label, which end in one value per column."""


def match_published(
    tables: Sequence[PublishedTable], cells: Sequence[CellLabels]
) -> dict[CellLabels, dict[str, Any]]:
    """Per cell, its published figures under the names of a row's own, and their source."""
    matched: dict[CellLabels, dict[str, Any]] = {}
    for table in tables:
        for path, values in _leaves(table.figures, ()):
            where = f"published figures for {' / '.join(path)}"
            found = [cell for cell in cells if set(path) <= set(cell)]
            if len(found) != 1:
                labels = ", ".join(dict.fromkeys(label for cell in cells for label in cell))
                raise InputError(f"the {where} match {len(found)} cells, not one; the labels are {labels}")
            if len(values) != len(table.columns) or not all(map(_is_figure, values)):
                raise InputError(
                    f"the {where} must be one number, or null, for each of {', '.join(table.columns)}"
                )
            figures = matched.setdefault(found[0], {"source": table.source})
            for column, value in zip(table.columns, values, strict=True):
                name, factor = COLUMNS[column]
                if name in figures or figures["source"] != table.source:
                    raise InputError(f"the {where} are given twice")
                if value is not None:
                    figures[name] = value / factor
    return matched


def _is_figure(value: Any) -> bool:
    return value is None or (type(value) in (int, float) and 0 <= value < 1e300)


def _leaves(node: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    if isinstance(node, Mapping):
        for label, child in node.items():
            yield from _leaves(child, (*path, str(label)))
    else:
        yield path, node if isinstance(node, list) else [node]
