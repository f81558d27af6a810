"""The datasets and models of a suite, each loaded once, and the training of weights that do not exist yet."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from filelock import FileLock

from pcrobust.data.samples import Samples
from pcrobust.errors import DatasetNotInstalled, EvaluationError, InputError, explain
from pcrobust.models.classifier import Classifier
from pcrobust.models.wrap import wrap
from pcrobust.plugins.contracts import Dataset, Model, Network
from pcrobust.plugins.loading import load_dataset
from pcrobust.suites.choices import ModelChoice
from pcrobust.suites.suite import Suite
from pcrobust.support.hashing import digest
from pcrobust.support.randomness import seeded
from pcrobust.training.job import TrainingJob


class Unavailable(Exception):
    """Why some cells cannot run. If `training` is set, running it is the cure."""

    def __init__(self, reason: str, training: TrainingJob | None = None) -> None:
        super().__init__(reason)
        self.training = training


class Supplies:
    """Without `install`, absent datasets are not fetched."""

    def __init__(self, suite: Suite, data_root: Path, install: bool, device: torch.device) -> None:
        self._suite, self._data_root, self._install, self._device = suite, data_root, install, device
        self._loaded: dict[str, Classifier] = {}
        self._datasets: dict[str, Samples | Unavailable] = {}
        self._shuffled: dict[str, Samples] = {}
        self._classifiers: dict[tuple[str, str], Classifier | Unavailable] = {}

    def check(self, model: Model) -> None:
        """Load a model that may need no training."""
        if _has_weights(model, None):
            self._load(model)

    def samples(self, dataset: Dataset) -> Samples:
        """The whole split, in the seeded order."""
        key = _key(dataset)
        if key not in self._shuffled:
            self._shuffled[key] = self.in_own_order(dataset).sample(self._suite.seed, None)
        return self._shuffled[key]

    def in_own_order(self, dataset: Dataset) -> Samples:
        key = _key(dataset)
        if key not in self._datasets:
            try:
                self._datasets[key] = load_dataset(dataset, self._data_root, self._install)
            except DatasetNotInstalled as absence:
                self._datasets[key] = Unavailable(str(absence))
        if isinstance(found := self._datasets[key], Unavailable):
            raise found
        return found

    def classifier(self, model: ModelChoice, dataset: Dataset) -> Classifier:
        dataset = model.trained_on or dataset.model_copy(update={"limit": None})
        key = digest(model.plugin.name, model.params), digest(dataset.name, dataset.params)
        if key not in self._classifiers:
            self._classifiers[key] = self._for_dataset(model, dataset)
        if isinstance(found := self._classifiers[key], Unavailable):
            raise found
        return found

    def train(self, job: TrainingJob, run: Callable[[TrainingJob], object]) -> None:
        """`run` must finish `job`. Its cells then get their model, or the reason why they cannot."""
        waiting = [key for key, found in self._classifiers.items() if getattr(found, "training", None) is job]
        job.out.parent.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(job.out.with_suffix(".lock")):
                if not job.out.exists():  # another run may have been training the same weights
                    run(job)
        except EvaluationError as error:
            reason = f"{job.card['model']} could not be trained on {job.card['dataset']}: {error}"
            self._classifiers |= dict.fromkeys(waiting, Unavailable(reason))
        else:
            for key in waiting:
                del self._classifiers[key]

    def _for_dataset(self, choice: ModelChoice, dataset: Dataset) -> Classifier | Unavailable:
        model = choice.plugin
        if _has_weights(model, self.samples(dataset).class_names):
            return self._load(model)
        assert isinstance(model, Network)
        recipe = model.recipe(**self._suite.training)
        try:
            with blamed_on(f"{model.name} has no weights for {dataset.name}, and cannot be trained"):
                job = TrainingJob(choice, dataset, recipe, None, 0, self._data_root, self._device)
        except DatasetNotInstalled as absence:
            return Unavailable(f"{model.name} has to be trained, on the train split: {absence}")
        if job.finished:
            return self._load(model.model_copy(update={"weights": job.out, "training": None}))
        return Unavailable(f"{model.name} is not trained on {dataset.name} yet", job)

    def _load(self, model: Model) -> Classifier:
        key = _key(model)
        if key not in self._loaded:
            with blamed_on(f"model {model.name}"), seeded(0, self._device), torch.inference_mode(False):
                self._loaded[key] = wrap(model.load())
        return self._loaded[key]


def _has_weights(model: Model, class_names: Sequence[str] | None) -> bool:
    with blamed_on(f"model {model.name}"):
        return not isinstance(model, Network) or model.has_weights_for(class_names)


def _key(plugin: Model | Dataset) -> str:
    return digest(plugin.name, plugin.params | ({"limit": None} if isinstance(plugin, Dataset) else {}))


@contextmanager
def blamed_on(culprit: str) -> Iterator[None]:
    try:
        yield
    except DatasetNotInstalled:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{culprit}: {explain(error)}") from error
