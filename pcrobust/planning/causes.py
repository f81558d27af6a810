"""Why a model is inaccurate: a search over the ways of wrapping it, on clean clouds."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, get_args

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.special import bdtr, softmax

from pcrobust.data.samples import Samples
from pcrobust.errors import InputError
from pcrobust.geometry.frame import UpAxis
from pcrobust.judging.predictions import predict
from pcrobust.models.borrowing import borrowed
from pcrobust.models.classifier import Classifier
from pcrobust.models.wrap import Wrapped
from pcrobust.models.wrapping import Layout, Sampling, Wrapping
from pcrobust.support.devices import is_device_fault

LOW_ACCURACY = 0.75
Changes = dict[str, Any]  # to the arguments of `wrap`

_INPUT_KEYS = ("pos", "points", "xyz", "coord", "pts", "pointcloud", "point_cloud", "x", "data")
_COUNTS = (32, 64, 128, 256, 512, 1024, 2048, 2500, 4096, 8192)
_SCALES = (0.01, 0.1, 0.25, 0.5, 0.7, 1, 1.4, 2, 4, 10, 100)
_STAGES = (12, 36, 108)  # clouds. A third of the candidates go on to the next.
_TRIALS = (36, 108, 324)  # clouds, for as long as a comparison is open
_PER_CLASS = 6  # clouds, for the order of the classes
_CHANCE = 0.01  # how often a change may seem to help where it does not


@dataclass(frozen=True)
class _Outcome:
    right: np.ndarray  # per cloud
    belief: float  # the mean probability of the true class, which ranks more finely than accuracy


class Causes:
    """Tries changes to how `model` is wrapped, on the first of `samples`."""

    def __init__(self, model: Classifier, samples: Samples, device: torch.device) -> None:
        self._model, self._samples, self._device = model, samples, device
        wrapped = isinstance(model, Wrapped)
        self._module = model.module if isinstance(model, Wrapped) else model
        self._given = model.wrapping if isinstance(model, Wrapped) else Wrapping()
        self._layouts: Sequence[str] = get_args(Layout) if wrapped else ["BNC"]
        self._known: dict[tuple[str, int], np.ndarray] = {}

    def model_with(self, changes: Changes) -> Classifier:
        if not changes:
            return self._model
        model = Wrapped(self._module, self._given.model_copy(update=changes))
        model.class_names = changes.get("class_names", self._model.class_names)
        return model

    def runnable(self) -> Changes | None:
        """The fewest changes with which the model runs at all, if there are any."""
        fixed = self._model.fixed_points if isinstance(self._model, Wrapped) else None
        counts = [self._given.points, *([fixed] if fixed else _COUNTS)]
        trials = (
            self._differing({"points": count, "input": key, "layout": layout})
            for count, key, layout in product(counts, [self._given.input, None, *_INPUT_KEYS], self._layouts)
            if not (key and layout == "pyg")
        )
        return next(
            (each for each in sorted(trials, key=len) if self._logits(each, range(2)) is not None), None
        )

    def better(self, start: Changes) -> Changes:
        """`start`, with every further change that raises the accuracy by more than chance would."""
        best = start
        while found := self._improved(best):
            best = found
        # An early step may have made up for something that a later one put right.
        for keys in ("class_names",), ("up",), ("heading",), ("scale",), ("points", "sampling"):
            fewer = {key: value for key, value in best.items() if key not in keys or key in start}
            best = best if fewer == best or self._beats(best, fewer) else fewer
        return best

    def _improved(self, now: Changes) -> Changes | None:
        """A new order of classes makes up for a little of anything, so it goes first only if it suffices."""
        step, reordered = self._step(now), self._with_class_order(now)
        if step and reordered and not self._is_low(reordered) and self._beats(reordered, step):
            return reordered
        return step or reordered

    def _is_low(self, changes: Changes) -> bool:
        outcome = self._outcome(changes, _STAGES[-1])
        return not outcome or outcome.right.mean() < LOW_ACCURACY

    def _step(self, now: Changes) -> Changes | None:
        """The one change that helps most."""
        candidates = [self._differing(now | change) for change in self._changes()]
        left = [each for each in candidates if each != now]
        for count in _STAGES:
            outcomes = [(each, outcome) for each in left if (outcome := self._outcome(each, count))]
            outcomes.sort(key=lambda pair: -pair[1].right.mean() - pair[1].belief)
            left = [each for each, _ in outcomes[: max(3, len(outcomes) // 3)]]
        best = next((each for each in left if self._beats(each, now)), None)
        if not best:
            return None
        # Where several do about as well: the fewest points, which are cheapest, or the most usual up axis.
        key = "points" if best.get("points") != now.get("points") else "up"
        peers = [each for each in candidates if each in left and each != now and key in each]
        peers = [each for each in peers if each | {key: best.get(key)} == best]
        return next((each for each in peers if not self._beats(best, each)), best)

    def _changes(self) -> Iterator[Changes]:
        size = int(np.median(list(map(len, self._samples.points[: _STAGES[-1]]))))
        yield from ({"layout": layout} for layout in self._layouts[:2])  # the others fail if wrong
        yield from ({"up": axis} for axis in sorted(get_args(UpAxis), key=lambda axis: axis != "z"))
        yield from ({"heading": degrees} for degrees in (0, 90, 180, 270))
        yield from ({"scale": factor} for factor in _SCALES)
        yield {"points": None, "sampling": "farthest"}
        for count, sampling in product(_COUNTS, get_args(Sampling)):
            if count < size:
                yield {"points": count, "sampling": sampling}

    def _with_class_order(self, now: Changes) -> Changes | None:
        """The names in the order that explains the answers best. It is learnt from the last clouds."""
        names, labels = self._samples.class_names, self._samples.labels
        if not names or not self._is_low(now):
            return None
        seen: Counter[int] = Counter()
        rows = []
        for row in reversed(range(len(labels))):
            if seen[labels[row]] < _PER_CLASS:
                seen[labels[row]] += 1
                rows.append(row)
        if (logits := self._logits(now, rows)) is None:
            return None
        belief = np.zeros((len(names), logits.shape[1]))
        np.add.at(belief, labels[rows], softmax(logits, 1))
        order = [f"class_{place}" for place in range(logits.shape[1])]
        for label, place in zip(*linear_sum_assignment(belief, maximize=True), strict=True):
            order[place] = names[label]
        return reordered if self._beats(reordered := now | {"class_names": order}, now) else None

    def _beats(self, first: Changes, second: Changes) -> bool:
        """By a sign test on the clouds that only one of them gets right."""
        for count in _TRIALS:
            a, b = (self._outcome(each, count) for each in (first, second))
            if not a or not b:
                return a is not None
            gained, lost = int((a.right & ~b.right).sum()), int((b.right & ~a.right).sum())
            if bdtr(lost, gained + lost, 0.5) < _CHANCE:
                return True
            if count > _TRIALS[0] and gained <= lost + 2:
                break
        return False

    def _outcome(self, changes: Changes, count: int) -> _Outcome | None:
        rows = range(len(self._samples))[:count]
        if (logits := self._logits(changes, rows)) is None:
            return None
        names = changes.get("class_names", self._model.class_names)
        try:
            labels = self._samples.select(rows).labelled_for(logits.shape[1], names).labels
        except InputError:
            return None
        return _Outcome(logits.argmax(1) == labels, softmax(logits, 1)[rows, labels].mean())

    def _logits(self, changes: Changes, rows: Sequence[int]) -> np.ndarray | None:
        """None if the model fails in this form."""
        form = repr(sorted((key, value) for key, value in changes.items() if key != "class_names"))
        if new := [row for row in rows if (form, row) not in self._known]:
            model = self.model_with(changes)
            try:
                with borrowed(model, self._device):
                    logits = predict(model, self._samples.select(new), self._device, 0).logits
            except Exception as error:  # a wrong guess can make a user's code raise anything
                if is_device_fault(error):
                    raise
                return None
            self._known |= {(form, row): each for row, each in zip(new, logits, strict=True)}
        return np.stack([self._known[form, row] for row in rows])

    def _differing(self, changes: Changes) -> Changes:
        """A changed count is always stated with its sampling."""
        differing = {key: value for key, value in changes.items() if value != getattr(self._given, key)}
        if differing.get("points"):
            differing["sampling"] = changes.get("sampling", self._given.sampling)
        return differing
