"""What each kind of plugin must provide."""

import sys
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self, get_args

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveInt, field_serializer
from torch import Tensor, nn

from pcrobust.attacks.goal import Goal
from pcrobust.clouds import Clouds
from pcrobust.data.samples import Samples, class_key
from pcrobust.errors import InputError, unknown
from pcrobust.geometry.pair import CloudPair
from pcrobust.models.classifier import Classifier
from pcrobust.models.weights import load_tensors, read_weights, restored
from pcrobust.plugins.learner import Learner
from pcrobust.plugins.recipe import Recipe
from pcrobust.support.hashing import derive_seed, digest
from pcrobust.support.randomness import CloudRandom
from pcrobust.support.settings import Settings
from pcrobust.support.sources import sources_of
from pcrobust.threat import Bound, Mode, Threat

Split = Literal["train", "test"]


class Plugin(Settings):
    """A named method whose parameters are its typed fields."""

    name: ClassVar[str]
    # Raise it when results change through anything but code, such as a file that it reads.
    version: ClassVar[int] = 1

    @property
    def short_name(self) -> str:
        """What progress and messages call it, where its label is long."""
        return self.name

    @property
    def params(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    @property
    def identifying_params(self) -> dict[str, Any]:
        """Those on which its results depend."""
        return self.params

    @property
    def identity(self) -> str:
        """A hash of the name, version, parameters and all code that it imports. A change reruns the work."""
        return digest(self.name, self.version, self.identifying_params, sources_of([type(self)]).digest)


class Attack(Plugin):
    """Makes adversarial clouds. The referee, not the attack, decides whether they succeed."""

    modes: ClassVar[tuple[Mode, ...]] = ("move",)
    bounds: ClassVar[tuple[Bound, ...]] = ("hausdorff", "displacement")
    # True: exceeding the threat is a fault, and fails the cell. False: it is merely not a success.
    keeps_limits: ClassVar[bool] = True
    needs_gradients: ClassVar[bool] = True
    # Whether a short gradient-free search tries what it leaves unbroken, and takes over if that succeeds.
    cross_checked: ClassVar[bool] = False
    # Whether it copes without gradients. Then no other search takes over, unless the model is random.
    searches_blind: ClassVar[bool] = False
    default_threat: ClassVar[Threat] = Threat()  # its limits apply where the user sets none

    @classmethod
    def accepted_names(cls) -> set[str]:
        return super().accepted_names() | Threat.accepted_names()

    @property
    def needs(self) -> frozenset[str]:
        """The optional capabilities that the model must have."""
        return frozenset()

    @property
    def model_calls(self) -> int | None:
        """About how often `run` calls the model. If given, progress moves during a batch, not just after."""
        return None

    def most_points(self, threat: Threat) -> int | None:
        """The most points that it ever tries to change. None stands for as many as the cloud has."""
        return threat.points

    def target_classes(
        self, clean: Samples, class_names: Sequence[str] | None, classes: int, seed: int
    ) -> np.ndarray | None:
        """The class that it aims for in each cloud, if it aims for any."""
        return None

    @abstractmethod
    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        """One adversarial cloud per clean one. Each clean cloud is centred, with radius 1."""


class TargetableAttack(Attack):
    """An attack that can aim for one class."""

    target: NonNegativeInt | str | None = None
    """A class number or name to aim for, or `random`. Default, and for that class's clouds: any wrong one."""
    _drawn: Tensor | None = None

    def target_classes(
        self, clean: Samples, class_names: Sequence[str] | None, classes: int, seed: int
    ) -> np.ndarray | None:
        if self._draws_targets(class_names):
            steps = [1 + derive_seed("target", seed, name) % (classes - 1) for name in clean.ids]
            return (clean.labels + steps) % classes
        target = self._fixed_target(class_names, classes)
        return None if target is None else np.full(len(clean), target)

    def aimed_at(self, clean: Samples, model: Classifier, classes: Callable[[], int], seed: int) -> Self:
        """For one batch: a copy whose `goal` has the targets that were drawn for `clean`."""
        if not self._draws_targets(model.class_names):
            return self
        twin = self.model_copy()
        twin._drawn = torch.tensor(self.target_classes(clean, model.class_names, classes(), seed))
        return twin

    def goal(self, model: Classifier, labels: Tensor) -> Goal:
        if self._drawn is not None:
            return Goal(labels, self._drawn.to(labels.device))
        if self._draws_targets(model.class_names):
            raise InputError("random targets are drawn by a suite or by `evaluate`, not by `run` alone")
        # The plan has checked a number against the model's classes.
        return Goal(labels, self._fixed_target(model.class_names, sys.maxsize))

    def _draws_targets(self, class_names: Sequence[str] | None) -> bool:
        return self.target == "random" and self.target not in (class_names or ())

    def _fixed_target(self, class_names: Sequence[str] | None, classes: int) -> int | None:
        if isinstance(self.target, str):
            if class_names is None:
                raise InputError(f"the model has no class names: give the target {self.target!r} as a number")
            if self.target not in class_names:
                raise InputError(unknown("target class", self.target, [*class_names, "random"]))
            return list(class_names).index(self.target)
        if self.target is not None and self.target >= classes:
            raise InputError(f"target {self.target} is out of range: the model has {classes} classes")
        return self.target


class Replay(Attack):
    """Hands over clouds that were attacked elsewhere. It never sees the model, so it cannot be adaptive."""

    modes = get_args(Mode)
    bounds = get_args(Bound)
    keeps_limits = False
    needs_gradients = False

    @property
    def model_calls(self) -> int:
        return 1

    @abstractmethod
    def attacked(self, clean: Samples, threat: Threat) -> Mapping[str, np.ndarray]:
        """By id, the attacked form of some or all of `clean`: a whole split, in its own order and frame."""

    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        raise InputError(f"{self.name} only hands over finished clouds, so it cannot attack new ones")


class Defense(Plugin):
    """Makes a model harder to attack."""

    @abstractmethod
    def defend(self, model: Classifier) -> Classifier:
        """The defended model. `pcrobust.preprocess` builds one from a clouds-to-clouds function."""


class Model(Plugin):
    """Gives a trained classifier."""

    @abstractmethod
    def load(self) -> nn.Module:
        """The trained model: a `Classifier`, or any module from (B, N, 3) to class scores."""


class Network(Model):
    """A model that `pcrobust train` can train."""

    shipped_weights: ClassVar[Path | None] = None
    short_recipe: ClassVar[Recipe] = Recipe()
    published_recipe: ClassVar[Recipe | None] = None

    weights: Path | None = None
    """A safetensors file or a PyTorch checkpoint. Default: the shipped ones, or a suite trains some."""
    weights_key: str | None = None
    """Which set to load, if the file has several that fit, such as `ema`. The refusal lists them."""
    training: Recipe | None = None
    """Changes to its short recipe. A suite then trains it that way on each dataset's train split."""

    @abstractmethod
    def build(self, classes: int) -> Classifier:
        """The untrained network."""

    def restore(self, tensors: dict[str, Tensor], classes: int | None) -> Classifier:
        """The network with stored tensors. Override it to read checkpoints from other code."""
        if classes is None:
            raise InputError("they belong to another network, or were not written by `pcrobust train`")
        return load_tensors(self.build(classes), tensors)

    def has_weights_for(self, class_names: Sequence[str] | None) -> bool:
        """Whether `weights` is set, or the shipped ones have this structure and know these classes."""
        if self.training or self.weights or self.shipped_weights is None:
            return self.weights is not None and not self.training
        shipped = read_weights(self.shipped_weights)
        if not shipped.class_names:
            return True
        with torch.device("meta"):
            same_layers = self.build(len(shipped.class_names)).state_dict().keys() == shipped.tensors.keys()
        return same_layers and set(map(class_key, class_names or ())) <= set(
            map(class_key, shipped.class_names)
        )

    @field_serializer("training")
    def _only_the_changes(self, training: Recipe | None) -> dict[str, Any] | None:
        return training.model_dump(exclude_unset=True) if training else None

    def recipe(self, base: Recipe | None = None, **changes: Any) -> Recipe:
        """`base`, or the short recipe, with `changes` and then the entry's own."""
        own = self._only_the_changes(self.training) or {}
        return (base or self.short_recipe).changed(**changes | own)

    def load(self) -> Classifier:
        if self.training:
            raise InputError("training needs a dataset: use a suite or `pcrobust train`")
        path = self.weights or self.shipped_weights
        if path is None:
            raise InputError(
                f"{self.name} ships no weights: make some with `pcrobust train`, and set weights"
            )

        def fit(tensors: dict[str, Tensor], card: dict[str, Any]) -> Classifier:
            if card.get("model", self.name) != self.name:
                raise InputError(f"it holds weights for {card['model']}, not for {self.name}")
            return self.restore(tensors, len(card.get("class_names") or ()) or None)

        network, card = restored(path, fit, self.weights_key, self.name)
        network.class_names, network.card = card.get("class_names"), card
        return network

    @property
    def identifying_params(self) -> dict[str, Any]:
        # The tensors are hashed, so moving their file costs no work.
        return self.model_dump(mode="json", exclude={"weights", "weights_key"})


class Score(NamedTuple):
    """A benchmark's own figure: the mean of `values`, which are independent of each other."""

    name: str
    meaning: str
    values: np.ndarray


class Dataset(Plugin):
    """Gives labelled clouds."""

    in_unit_ball: ClassVar[bool] = True  # false only for a benchmark whose frame is part of its test

    split: Split = "test"
    """Which part of the dataset to use."""
    limit: PositiveInt | None = None
    """Use a seeded sample of this many clouds."""

    @abstractmethod
    def load(self, folder: Path) -> Samples:
        """All of `self.split`, y up and in the unit ball. `folder` is its place under the data root.

        Raise `DatasetNotInstalled` if the files are absent.
        """

    def install(self, folder: Path) -> None:
        """Fetch the files into `folder`, if the dataset's terms allow. Called after `load` found none."""

    def scores(self, ids: Sequence[str], right: np.ndarray) -> list[Score]:
        """Its own figures, from which of the clouds `ids` were classified correctly before any attack."""
        return []


class Metric(Plugin):
    """A number for how far an attacked cloud is from its clean one. The referee takes it for every cloud."""

    header: ClassVar[str | None] = None  # its column's title; default: its name
    scale: ClassVar[float] = 1  # tables multiply by it
    unit: ClassVar[str | None] = None  # for the title, such as "radii"
    squared: ClassVar[bool] = False  # whether it is the square of such a figure, whose root tables may show
    always: ClassVar[bool] = False  # whether it is taken even if a suite does not list it

    @abstractmethod
    def measure(self, pair: CloudPair) -> float:
        """It is also called on clouds that the attack left as they were."""


class Validation(NamedTuple):
    """What a scheme found after an epoch."""

    loss: float
    stop: bool = False


class Scheme(Plugin):
    """How a batch of training clouds becomes a loss. The recipe does the rest."""

    @property
    def held_out_share(self) -> float:
        """The share of the train split that is kept from training, for `after_epoch`."""
        return 0

    @property
    def cost(self) -> float:
        """About how many plain updates one of its own takes, for the time estimate."""
        return 1

    @abstractmethod
    def loss(self, learner: Learner, samples: Samples) -> Tensor:
        """What one update minimises. Random draws come from torch's seeded generator."""

    def after_epoch(self, learner: Learner) -> Validation | None:
        """Validate on `learner.held_out`, if the scheme does."""
        return None


class AttackScheme(Scheme):
    """A scheme that trains against an attack, which `learner.attacked` runs."""

    attack: str | dict[str, Any]
    """Any attack, written as in a suite, with its threat."""
