"""The two stored stages, generate and judge, shard by shard."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch

from pcrobust.clouds import Clouds
from pcrobust.data.samples import Samples
from pcrobust.judging.overlap import critical_overlap
from pcrobust.judging.referee import REFEREE_VERSION, Records, joined
from pcrobust.planning.cells import Cell
from pcrobust.planning.subjects import Subject
from pcrobust.results.store import Entry, Store, entry_name
from pcrobust.running.tasks import Advance, Classify, Generate, Judge, Task
from pcrobust.support.hashing import digest, digest_arrays


@dataclass
class Outcome:
    """What one cell produced."""

    records: Records = field(default_factory=dict)
    undefended: Records | None = None  # the same clouds, judged without the defense
    source_right: np.ndarray | None = None  # in a transfer: where the attacked model was right
    overlap: np.ndarray | None = None  # one row of `OVERLAPS` per cloud
    record_files: list[str] = field(default_factory=list)
    clean_files: list[str] = field(default_factory=list)
    cloud_files: dict[str, dict[str, Any]] = field(default_factory=dict)  # with their notes


class Workers(Protocol):
    def compute(self, name: str, task: Task, subject: Subject, advance: Advance) -> Entry: ...


@dataclass(frozen=True)
class ThisProcess:
    device: torch.device

    def compute(self, name: str, task: Task, subject: Subject, advance: Advance) -> Entry:
        return task.run(subject, self.device, advance)


class Runner:
    """`advance` hears how many of a cell's clouds have been attacked. The models are on `device`."""

    def __init__(
        self,
        store: Store,
        device: torch.device,
        advance: Callable[[Cell, float], None] | None = None,
        workers: Workers | None = None,
    ) -> None:
        self._store, self._device, self._workers = store, device, workers or ThisProcess(device)
        self._advance = advance or (lambda cell, clouds: None)

    def complete(self, cell: Cell, shard: Samples) -> None:
        """Store all that `run` needs of one shard."""
        assert cell.setting
        self._outcome(replace(cell, setting=replace(cell.setting, shards=[shard])))

    def run(self, cell: Cell) -> Outcome:
        outcome = self._outcome(cell)
        if cell.shows_overlap:
            outcome.overlap = np.array(list(self._overlaps(cell)))
        return outcome

    def _outcome(self, cell: Cell) -> Outcome:
        assert cell.setting
        outcome, parts = Outcome(), []
        for shard in cell.setting.shards:
            generated = self._generated(cell, shard)
            adversarial = _adversarial(shard, generated)
            name, records = self._judged(cell, shard, adversarial)
            parts.append(records)
            outcome.record_files.append(name)
            outcome.clean_files.append(self._stored_clean(shard))
            outcome.cloud_files |= {name: entry.notes for name, entry in generated.items()}
        outcome.records = joined(parts)
        if cell.setting.defended and not cell.adaptive:
            bare = replace(cell.setting, judge=cell.setting.model)
            outcome.undefended = self._outcome(replace(cell, setting=bare)).records
        if cell.setting.source:
            clean = [self._clean_predictions(cell.source, shard, cell.seed) for shard in cell.setting.shards]
            outcome.source_right = np.concatenate(clean) == outcome.records["label"]
        return outcome

    def adversarial(self, cell: Cell) -> list[np.ndarray]:
        assert cell.setting
        return [
            cloud
            for shard in cell.setting.shards
            for cloud in _adversarial(shard, self._generated(cell, shard))
        ]

    def _stored_clean(self, shard: Samples) -> str:
        """So that reports and exports need no dataset."""
        name = entry_name("clean", shard.digest)
        self._store.fetch(name, lambda: Entry.of_clouds(dict(zip(shard.ids, shard.points, strict=True)), {}))
        return name

    def _overlaps(self, cell: Cell) -> Iterator[list[float]]:
        assert cell.setting
        cleans = (cloud for shard in cell.setting.shards for cloud in shard.points)
        for clean, changed in zip(cleans, self.adversarial(cell), strict=True):
            wins = cell.source.classifier.critical_points(Clouds.from_arrays([clean], device=self._device))
            yield critical_overlap(clean, changed, wins[0].cpu().numpy() > 0, cell.attack.threat.mode)

    def _clean_predictions(self, subject: Subject, shard: Samples, seed: int) -> np.ndarray:
        name = entry_name("judge", digest(REFEREE_VERSION, shard.digest, subject.key, seed))
        return self._fetch(name, Classify(shard, seed), subject).arrays["prediction"]

    def _fetch(self, name: str, task: Task, subject: Subject, advance: Advance = lambda share: None) -> Entry:
        return self._store.fetch(name, lambda: self._workers.compute(name, task, subject, advance))

    def _generated(self, cell: Cell, shard: Samples) -> dict[str, Entry]:
        assert cell.setting
        source_right = self._clean_predictions(cell.source, shard, cell.seed) == shard.labels
        judge_right = self._clean_predictions(cell.setting.judge, shard, cell.seed) == shard.labels
        # Clouds that the source gets wrong are an entry of their own, made only if a judge needs them:
        # adding a defense then leaves the main entry valid.
        wanted = {True: source_right.any(), False: (judge_right & ~source_right).any()}
        entries = {}
        for right in (right for right, needed in wanted.items() if needed):
            name = cell.generated_name(shard, right)
            task = Generate(shard.select(np.flatnonzero(source_right == right)), cell.attack, cell.seed)
            entries[name] = self._fetch(
                name, task, cell.source, partial(self._report, cell, len(shard) * right)
            )
        return entries

    def _report(self, cell: Cell, clouds: int, share: float) -> None:
        self._advance(cell, share * clouds)

    def _judged(self, cell: Cell, shard: Samples, adversarial: list[np.ndarray]) -> tuple[str, Records]:
        assert cell.setting
        judge, threat, output = cell.setting.judge, cell.attack.threat, digest_arrays(adversarial)
        key = digest(REFEREE_VERSION, shard.digest, output, judge.key, threat.model_dump(), cell.seed)
        name, clean_prediction = entry_name("judge", key), self._clean_predictions(judge, shard, cell.seed)
        task = Judge(shard, clean_prediction, adversarial, threat, cell.attack.plugin.keeps_limits, cell.seed)
        return name, self._fetch(name, task, judge).arrays


def _adversarial(shard: Samples, generated: dict[str, Entry]) -> list[np.ndarray]:
    """One cloud per clean one; the clean one itself where none was generated."""
    found = {name: cloud for entry in generated.values() for name, cloud in entry.clouds().items()}
    return [
        found.get(name, clean).astype(clean.dtype)
        for name, clean in zip(shard.ids, shard.points, strict=True)
    ]
