"""A row of results.json, typed."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict

from pcrobust.judging.overlap import OVERLAPS
from pcrobust.suites.schema import MatrixFigure, Shown
from pcrobust.threat import Threat

_RATES = (
    *("clean_accuracy", "class_mean_accuracy", "success_rate", "robust_accuracy", "certified_accuracy"),
    *("corruption_error", "defense_success", "target_rate"),
)
COUNTS = ("clouds", "attacked", "successes", "median_points", "median_angle")


class Figure(NamedTuple):
    value: float
    interval: tuple[float, float] | None = None
    spread: float | None = None  # of a mean over seeds: their standard deviation


class Column(BaseModel):
    """How tables show a metric. One that the suite has `listed` is in every kind of table."""

    name: str
    header: str | None = None
    scale: float = 1
    unit: str | None = None
    squared: bool = False
    meaning: str = ""
    listed: bool = False


# Release 0.3.0 took these three, and did not say so in its rows.
_CHAMFER = "The mean squared distance from each point to the other cloud."
_HAUSDORFF = "The largest squared distance from a point to the other cloud."
_FORMER_COLUMNS = [
    Column(name="chamfer_sq", header="Chamfer", scale=1e4, unit="radii", squared=True, meaning=_CHAMFER),
    Column(
        name="hausdorff_sq", header="Hausdorff", scale=1e2, unit="radii", squared=True, meaning=_HAUSDORFF
    ),
    Column(name="displacement", unit="radii", meaning="The longest move of a point."),
]


class Row(BaseModel):
    """docs/results.md describes each field."""

    model_config = ConfigDict(frozen=True)

    id: str
    short_id: str  # for messages
    experiment: str
    dataset: str
    model: str
    source_model: str
    attack: str
    defense: str
    labels: dict[str, str]
    defense_label: str  # without the word for how it was attacked
    model_label: str  # of the model that judges, where `labels` names a transfer's pair
    source_label: str
    sweep: dict[str, Any] = {}
    replayed: bool = False
    hashes: dict[str, str] = {}
    params: dict[str, Any]
    attack_version: int
    gradient_free: bool = False
    dataset_params: dict[str, Any]
    model_params: dict[str, Any]
    source_model_params: dict[str, Any]
    transfer: bool
    defense_params: dict[str, Any]
    threat: Threat
    adaptive: bool
    seed: int
    title: str | None
    show: Shown
    figure: MatrixFigure | None = None
    published: dict[str, Any] | None
    metric_columns: list[Column] = _FORMER_COLUMNS

    status: Literal["ok", "failed", "skipped"]
    reason: str | None = None
    clouds: int | None = None
    attacked: int | None = None
    successes: int | None = None
    median_points: float | None = None
    median_angle: float | None = None
    figures: dict[str, Figure] = {}  # only those that have a value
    scores: dict[str, str] = {}  # the meanings of the dataset's own figures
    robust_curve: list[tuple[int, float]] | None = None
    notes: list[str] = []
    doubts: list[str] = []
    converged: bool | None = None
    late_successes: int | None = None
    still_gaining: int | None = None
    no_gradients: bool = False
    class_names: list[str] | None = None
    random_model: bool | None = None
    attack_seconds: float | None = None
    runtimes: list[dict[str, Any]] = []
    record_files: list[str] = []
    clean_files: list[str] = []
    cloud_files: list[str] = []
    rows: list[str] | None = None  # of a worst case: the ids that it is made from

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        figures = {
            name: Figure(value, stored[f"{name}_interval"])
            for name, value in stored.items()
            if f"{name}_interval" in stored and value is not None
        }
        if "metric_columns" not in stored:  # release 0.3.0 let an interval reach below zero
            figures = {
                name: Figure(value, interval and (max(0, interval[0]), interval[1]))
                for name, (value, interval, _) in figures.items()
            }
        threat = {name: value for name, value in stored["threat"].items() if name != "label"}
        # Release 0.3.0 stored only the whole label.
        label = stored["labels"]["defense"].removesuffix(
            ", adaptive" if stored["adaptive"] else ", oblivious"
        )
        former = {"defense_label": label, "short_id": stored["id"]}
        former |= dict.fromkeys(("model_label", "source_label"), stored["labels"]["model"])
        return cls.model_validate(former | {**stored, "threat": threat, "figures": figures})

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def unseeded_labels(self) -> dict[str, str]:
        """What the rows of a sweep over seeds have in common. Swept keys are not repeated in the threat."""
        labels = self.labels | {"threat": self.threat.described(self.sweep)}
        return {part: label for part, label in labels.items() if part != "seed"}

    @property
    def figure_names(self) -> list[str]:
        """Every figure that such a row can have."""
        measures = ["points", *(column.name for column in self.metric_columns)]
        means = [f"mean_{measure}{over}" for over in ("", "_all") for measure in measures]
        return list(dict.fromkeys([*_RATES, *means, "mean_angle", "mean_queries", *OVERLAPS, *self.figures]))

    def class_name(self, number: int) -> str:
        names = self.class_names or ()
        return names[number] if number < len(names) else f"class {number}"

    def as_json(self) -> dict[str, Any]:
        stored = self.model_dump(
            mode="json", exclude={"figures"} | ({"rows"} if self.rows is None else set())
        )
        stored["threat"]["label"] = self.threat.label
        for name in self.figure_names:
            value, interval, _ = self.figures.get(name, (None, None, None))
            stored |= {name: value, f"{name}_interval": interval and list(interval)}
        return stored | {
            "metrics": {column.name: stored[f"mean_{column.name}"] for column in self.metric_columns}
        }
