"""Typed settings: the base of plugins, threats, suites and recipes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator, model_validator

from pcrobust.errors import InputError, unknown


class Settings(BaseModel):
    """Fields with defaults. A string under a field is its description."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @classmethod
    def parse(cls, values: Any, where: str, folder: Path | None = None) -> Self:
        """Validate what a user wrote at `where`. Relative paths start at `folder`."""
        try:
            return cls.model_validate(values, context=folder)
        except ValidationError as error:
            raise InputError(f"{where}: {'; '.join(map(_describe, error.errors()))}") from None

    @classmethod
    def accepted_names(cls) -> set[str]:
        return set(cls.model_fields)

    @model_validator(mode="before")
    @classmethod
    def _refuse_slips(cls, values: Any) -> Any:
        for name, value in values.items() if isinstance(values, Mapping) else ():
            if name not in cls.model_fields:
                raise ValueError(unknown("parameter", name, cls.accepted_names()))
            kind = cls.model_fields[name].annotation
            if isinstance(value, bool) and not any(part in (bool, Any) for part in (kind, *get_args(kind))):
                raise ValueError(f"{name} cannot be true or false")
        return values

    @field_validator("*")
    @classmethod
    def _anchor_paths(cls, value: Any, info: ValidationInfo) -> Any:
        return (info.context or Path()) / value.expanduser() if isinstance(value, Path) else value


def _describe(error: Any) -> str:
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"]).lstrip(".")
    if error["type"] == "missing":
        return f"{place} is required"
    if error["type"] == "value_error":
        problem = str(error["ctx"]["error"])
    else:
        expected = "expected a mapping of names to values" if error["type"] == "model_type" else error["msg"]
        problem = f"{expected[0].lower()}{expected[1:]} (got {str(error['input'])[:60]!r})"
    return f"{place}: {problem}" if place else problem
