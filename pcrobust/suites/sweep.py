"""An experiment's `sweep`: the values that its threat and its seed take in turn."""

from collections.abc import Mapping
from itertools import product
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator

from pcrobust.support.settings import Settings
from pcrobust.threat import Bound, Mode

NUMERIC_KEYS = ("radius", "points", "angle")  # in the order in which they are chosen as a curve's axis
MOST_COMBINATIONS = 1000

# One value of each swept key.
Swept = dict[str, Any]


def _listed(values: Any) -> Any:
    values = values if isinstance(values, list) else [values]
    if any(isinstance(value, bool) for value in values):
        raise ValueError("a value cannot be true or false")
    return values


type Values[T] = Annotated[list[T], Field(min_length=1), BeforeValidator(_listed)]


class Sweep(Settings):
    """Each combination of these values gives a row."""

    mode: Values[Mode] = []
    bound: Values[Bound] = []
    points: Values[PositiveInt] = []
    radius: Values[PositiveFloat] = []
    angle: Values[Annotated[float, Field(gt=0, le=180)]] = []
    seed: Values[int] = []

    @model_validator(mode="after")
    def _check(self) -> Self:
        count = 1
        for key, values in self:
            if len({value_label(value) for value in values}) < len(values):
                raise ValueError(f"{key} has a value twice")
            count *= len(values) or 1
        if count > MOST_COMBINATIONS:
            raise ValueError(f"it has {count:,} combinations; the limit is {MOST_COMBINATIONS:,}")
        return self

    def threats(self) -> list[Swept]:
        """Every combination of the threat's keys. Without any, that is one empty combination."""
        keys = {key: values for key, values in self if values and key != "seed"}
        return [dict(zip(keys, values, strict=True)) for values in product(*keys.values())]


def value_label(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def id_parts(swept: Mapping[str, Any]) -> list[str]:
    return [f"{key}={value_label(value)}" for key, value in swept.items()]
