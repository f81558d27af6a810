"""Generating and judging, shard by shard. Only attacked clouds are reused: every run judges them afresh."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch

from pcrobust.data.samples import Samples
from pcrobust.judging.predictions import Examined
from pcrobust.judging.referee import Records, joined, verdicts
from pcrobust.models.checks import same_logits
from pcrobust.planning.cells import Cell
from pcrobust.results.store import Entry, Store, entry_name
from pcrobust.running.tasks import Advance, Certify, Classify, Generate, Measure, Overlap, Task
from pcrobust.support.hashing import digest, digest_arrays
from pcrobust.threat import POINT_MODES


@dataclass
class Outcome:
    """What one cell produced."""

    records: Records = field(default_factory=dict)
    undefended: Records | None = None  # the same clouds, judged without the defense
    overlap: Records | None = None  # `OVERLAPS`
    record_files: list[str] = field(default_factory=list)
    clean_files: list[str] = field(default_factory=list)
    cloud_files: dict[str, dict[str, Any]] = field(default_factory=dict)  # with their notes


class Workers(Protocol):
    def compute(self, store: Store, name: str, task: Task, model: Examined, advance: Advance) -> Entry:
        """Run the task, and put its entry in `store`."""


@dataclass(frozen=True)
class ThisProcess:
    device: torch.device

    def compute(self, store: Store, name: str, task: Task, model: Examined, advance: Advance) -> Entry:
        return store.put(name, task.run(model, self.device, advance))


class Runner:
    """`advance` hears how many of a cell's clouds have been attacked."""

    def __init__(self, store: Store, workers: Workers) -> None:
        self._store, self._workers = store, workers
        self.advance: Callable[[Cell, float], None] = lambda cell, clouds: None
        self._this_run = Store()
        self._made: set[str] = set()  # the entries of attacks that this run started

    def complete(self, cell: Cell, shard: Samples) -> None:
        """Compute all that `run` needs of one shard."""
        assert cell.target
        self.run(replace(cell, target=replace(cell.target, shards=[shard])))

    def right_when_clean(self, cell: Cell, shard: Samples) -> np.ndarray:
        """Per cloud, for the model without its defense."""
        assert cell.target
        return self._answers(cell.target.model, shard, cell.seed)["prediction"] == shard.labels

    def run(self, cell: Cell) -> Outcome:
        assert cell.target
        target, outcome = cell.target, Outcome()
        judged, undefended, overlaps = [], [], []
        for shard in target.shards:
            generated = self._generated(cell, shard) if cell.attacks else {}
            judged.append(self._judged(cell, target.judge, shard, generated))
            if target.defended and not cell.adaptive:
                undefended.append(self._judged(cell, target.model, shard, generated))
            if cell.shows_overlap:
                task = Overlap(shard, _adversarial(shard, generated), cell.attack.threat.mode)
                overlaps.append(self._once(task, cell.source, shard.digest, *generated))
            outcome.record_files.append(
                self._kept(
                    "judge", digest(list(judged[-1]), digest_arrays(judged[-1].values())), Entry(judged[-1])
                )
            )
            outcome.clean_files.append(self._kept("clean", shard.digest, Entry.of_clouds(shard, {})))
            outcome.cloud_files |= {name: entry.notes for name, entry in generated.items()}
        outcome.records = joined(judged)
        outcome.undefended, outcome.overlap = (
            joined(parts) if parts else None for parts in (undefended, overlaps)
        )
        return outcome

    def adversarial(self, cell: Cell) -> list[np.ndarray]:
        assert cell.target
        return [
            cloud
            for shard in cell.target.shards
            for cloud in _adversarial(shard, self._generated(cell, shard))
        ]

    def _generated(self, cell: Cell, shard: Samples) -> dict[str, Entry]:
        assert cell.target
        clean = self._answers(cell.source, shard, cell.seed)
        source_right = clean["prediction"] == shard.labels
        judges = cell.target.judge, *[cell.target.model] * (not cell.adaptive)
        judge_right = np.any(
            [self._answers(each, shard, cell.seed)["prediction"] == shard.labels for each in judges], 0
        )
        # Clouds that the source gets wrong are an entry of their own, made only if a judge needs them:
        # adding a defense then leaves the main entry valid.
        wanted = {True: source_right.any(), False: (judge_right & ~source_right).any()}
        entries = {}
        for right in (right for right, needed in wanted.items() if needed):
            chosen = np.flatnonzero(source_right == right)
            clouds = shard.select(chosen)
            task = Generate(clouds, clean["logits"][chosen], cell.attack, cell.seed, cell.given_for(clouds))
            for name, entry in self._store.revisions("generate", cell.attack_key(shard, right)):
                if entry is None:
                    self._made.add(name)
                    advance = partial(self._report, cell, len(shard) * right)
                    entry = self._workers.compute(self._store, name, task, cell.source, advance)
                if name in self._made or self._still_holds(entry, task, cell.source):
                    entries[name] = entry
                    break
        return entries

    def _still_holds(self, entry: Entry, task: Generate, model: Examined) -> bool:
        """Whether the model gives every answer that it gave when these clouds were made."""
        if not (
            list(entry.arrays["id"]) == list(task.clouds.ids)
            and same_logits(entry.notes["reactions"], model.traits.reactions)
            and same_logits(entry.arrays["clean_logits"], task.clean_logits)
        ):
            return False
        now = self._answers(model, replace(task.clouds, points=list(entry.clouds().values())), task.seed)
        same_classes = np.array_equal(entry.arrays["prediction"], now["prediction"])
        return same_classes and same_logits(entry.arrays["logits"], now["logits"])

    def _judged(self, cell: Cell, judge: Examined, shard: Samples, generated: dict[str, Entry]) -> Records:
        assert cell.target
        clean, places = (
            self._answers(judge, shard, cell.seed)["prediction"],
            {n: i for i, n in enumerate(shard.ids)},
        )
        adversarial, prediction, threat = _adversarial(shard, generated), clean.copy(), cell.attack.threat
        queries = np.zeros(len(shard), int)
        for entry in generated.values():
            rows = [places[name] for name in entry.arrays["id"]]
            queries[rows] = entry.arrays.get("queries", 0)
            made = replace(shard, points=adversarial).select(rows)
            # The source's own answers are in the entry, and have been checked.
            answers = entry.arrays if judge is cell.source else self._answers(judge, made, cell.seed)
            prediction[rows] = answers["prediction"]
        metrics = cell.heading.metrics
        changes = self._once(
            Measure(shard, adversarial, cell.attack, metrics),
            cell.source,
            *(shard.digest, *generated, cell.attack.identity, [(each.name, each.params) for each in metrics]),
        )
        if (
            "certified_points" in judge.classifier.capabilities
            and not judge.traits.random
            and threat.mode in POINT_MODES
        ):
            changes = changes | self._once(Certify(shard, threat.mode), judge, shard.digest, threat.mode)
        if cell.attacks and cell.given is None:
            changes = changes | {"queries": queries}
        source = (
            self._answers(cell.source, shard, cell.seed)["prediction"] if cell.target.source else shard.labels
        )
        return verdicts(shard, clean, prediction, source == shard.labels, changes)

    def _answers(self, model: Examined, clouds: Samples, seed: int) -> Records:
        """A model that is not random gives the same under every seed."""
        return self._once(Classify(clouds, seed), model, clouds.digest, seed if model.traits.random else None)

    def _once(self, task: Task, model: Examined, *inputs: Any) -> Records:
        """Cells that need the same of a model share it, within this run."""
        name = digest(type(task).__name__, model.key, *inputs)
        known = self._this_run.get(name)
        return (known or self._workers.compute(self._this_run, name, task, model, lambda share: None)).arrays

    def _kept(self, stage: str, key: str, entry: Entry) -> str:
        """For reports and exports, which have neither the dataset nor the model."""
        self._store.fetch(name := entry_name(stage, key), lambda: entry)
        return name

    def _report(self, cell: Cell, clouds: int, share: float) -> None:
        self.advance(cell, share * clouds)


def _adversarial(shard: Samples, generated: dict[str, Entry]) -> list[np.ndarray]:
    """One cloud per clean one; the clean one itself where none was generated."""
    found = {name: cloud for entry in generated.values() for name, cloud in entry.clouds().items()}
    return [
        found.get(name, clean).astype(clean.dtype)
        for name, clean in zip(shard.ids, shard.points, strict=True)
    ]
