"""The shape of a suite file. Plugin entries are checked later, against the plugins' own fields."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, field_validator, model_validator

from pcrobust.plugins.recipe import Recipe
from pcrobust.suites.published import PublishedTable
from pcrobust.suites.requirements import Requirements
from pcrobust.suites.sweep import Sweep
from pcrobust.support.settings import Settings
from pcrobust.threat import Threat

# `models: pointnet` can only mean `models: [pointnet]`.
_ONE_IS_A_LIST = BeforeValidator(lambda x: [x] if isinstance(x, str | dict) else x)
Entries = Annotated[list[Any], Field(min_length=1), _ONE_IS_A_LIST]

Show = Literal["attacks", "matrix", "defenses", "success_curve", "robust_curve", "critical_overlap"]
Shown = Show | Literal["clean"]  # the table of an experiment without attacks
MatrixFigure = Literal["robust_accuracy", "success_rate"]
PLOTS = ("success_curve", "robust_curve", "critical_overlap")


class ExperimentEntry(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str = Field(min_length=1)
    title: str | None = None
    show: Show = "attacks"
    figure: MatrixFigure | None = None
    datasets: Entries
    models: Entries
    attacks: Annotated[list[Any], _ONE_IS_A_LIST] = []
    defenses: Entries = ["none"]
    transfer_to: Entries = []
    metrics: Entries = []
    threat: Threat = Threat()
    sweep: Sweep = Sweep()
    adaptive: bool = True
    require: Requirements = Requirements()
    published: Annotated[list[PublishedTable], _ONE_IS_A_LIST] = []

    @field_validator("datasets", "models", "attacks", "defenses", "transfer_to", "metrics")
    @classmethod
    def _no_blank_entries(cls, entries: list[Any]) -> list[Any]:
        if None in entries:
            raise ValueError("an entry is empty")
        return entries

    @model_validator(mode="after")
    def _plots_have_one_model(self) -> Self:
        if self.transfer_to and self.show in PLOTS:
            raise ValueError(f"show: {self.show} cannot be combined with transfer_to")
        return self

    @model_validator(mode="after")
    def _only_a_matrix_has_one_figure(self) -> Self:
        if self.figure and self.show != "matrix":
            raise ValueError("figure needs show: matrix")
        return self

    @model_validator(mode="after")
    def _nothing_waits_for_attacks(self) -> Self:
        unused = sorted(self.model_fields_set & {"show", "threat", "transfer_to", "metrics"})
        unused += [f"a sweep over {key}" for key in self.sweep.threats()[0]]
        if not self.attacks and (unused or self.require.needs_attacks):
            raise ValueError(
                f"attacks is required for {' and '.join(unused) or 'a requirement on robustness'}"
            )
        return self


class SuiteFile(Settings):
    seed: int = 0
    plugins: Annotated[list[Path], _ONE_IS_A_LIST] = []
    training: Recipe = Recipe()
    experiments: list[ExperimentEntry] = Field(min_length=1)

    @model_validator(mode="after")
    def _unique_names(self) -> Self:
        name, count = Counter(experiment.name for experiment in self.experiments).most_common(1)[0]
        if count > 1:
            raise ValueError(f"{count} experiments are named {name!r}")
        return self
