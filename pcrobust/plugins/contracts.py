"""What an attack, a defense, a model and a dataset must provide."""

import inspect
from abc import abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import PositiveInt
from torch import Tensor, nn

from pcrobust.clouds import Clouds
from pcrobust.errors import InputError
from pcrobust.hashing import digest
from pcrobust.nn.classifier import Classifier
from pcrobust.nn.weights import load_tensors, read_weights
from pcrobust.randomness import CloudRandom
from pcrobust.samples import Samples
from pcrobust.settings import Settings
from pcrobust.threat import Mode, Threat

Split = Literal["train", "test"]


class Plugin(Settings):
    """A named method whose parameters are its typed fields."""

    name: ClassVar[str]
    # Raise it when results change through code or files outside the plugin's own source file.
    version: ClassVar[int] = 1

    @property
    def params(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    @property
    def identity(self) -> str:
        """A hash of the name, version, parameters and source file: a change to any reruns the work."""
        source = None
        with suppress(OSError, TypeError):  # a class typed at a prompt has no file
            source = Path(inspect.getfile(type(self))).read_bytes().hex()
        return digest(self.name, self.version, self._identifying_params(), source)

    def _identifying_params(self) -> dict[str, Any]:
        return self.params


class Attack(Plugin):
    """Makes adversarial clouds. The referee, not the attack, decides whether they succeed."""

    modes: ClassVar[tuple[Mode, ...]] = ("move",)
    # True: exceeding the threat is a fault, and fails the cell. False: it is merely not a success.
    keeps_limits: ClassVar[bool] = True
    needs_gradients: ClassVar[bool] = True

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

    @abstractmethod
    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        """One adversarial cloud per clean one. Each clean cloud is centred, with radius 1."""


class Defense(Plugin):
    @abstractmethod
    def defend(self, model: Classifier) -> Classifier:
        """The defended model. `pcrobust.preprocess` builds one from a clouds-to-clouds function."""


class Model(Plugin):
    @abstractmethod
    def load(self) -> nn.Module:
        """The trained model: a `Classifier`, or any module from (B, N, 3) to class scores."""


class Network(Model):
    """A model that `pcrobust train` can train."""

    shipped_weights: ClassVar[Path | None] = None

    weights: Path | None = None
    """A safetensors file or a PyTorch checkpoint. Default: the weights that ship with the network."""

    @abstractmethod
    def build(self, classes: int) -> Classifier:
        """The untrained network."""

    def restore(self, tensors: dict[str, Tensor], classes: int | None) -> Classifier:
        """The network with stored tensors. Override it to read checkpoints from other code."""
        if classes is None:
            raise InputError("they were not written by `pcrobust train`")
        return load_tensors(self.build(classes), tensors)

    def load(self) -> Classifier:
        path = self.weights or self.shipped_weights
        if path is None:
            raise InputError(
                f"{self.name} ships no weights: make some with `pcrobust train`, and set weights"
            )
        stored = read_weights(path)
        if stored.model not in (None, self.name):
            raise InputError(f"{path} holds weights for {stored.model}, not for {self.name}")
        try:
            network = self.restore(stored.tensors, len(stored.class_names) if stored.class_names else None)
        except InputError as error:
            raise InputError(f"the weights in {path} do not fit {self.name}: {error}") from None
        network.class_names = stored.class_names
        return network

    def _identifying_params(self) -> dict[str, Any]:
        # The tensors are hashed, so moving their file costs no work.
        return self.model_dump(mode="json", exclude={"weights"})


class Dataset(Plugin):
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
