"""The shape of a suite file. Plugin entries are checked later, against the plugins' own fields."""

from collections import Counter
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, field_validator, model_validator

from pcrobust.judging.requirements import Requirements
from pcrobust.settings import Settings
from pcrobust.threat import Threat

# `models: pointnet` can only mean `models: [pointnet]`.
Entries = Annotated[
    list[Any], Field(min_length=1), BeforeValidator(lambda x: [x] if isinstance(x, str | dict) else x)
]


class ExperimentEntry(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str = Field(min_length=1)
    datasets: Entries
    models: Entries
    attacks: Entries
    defenses: Entries = ["none"]
    threat: Threat = Threat()
    adaptive: bool = True
    require: Requirements = Requirements()

    @field_validator("datasets", "models", "attacks", "defenses")
    @classmethod
    def _no_blank_entries(cls, entries: list[Any]) -> list[Any]:
        if None in entries:
            raise ValueError("an entry is empty")
        return entries


class SuiteFile(Settings):
    seed: int = 0
    experiments: list[ExperimentEntry] = Field(min_length=1)

    @model_validator(mode="after")
    def _unique_names(self) -> Self:
        name, count = Counter(experiment.name for experiment in self.experiments).most_common(1)[0]
        if count > 1:
            raise ValueError(f"{count} experiments are named {name!r}")
        return self
