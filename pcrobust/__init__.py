"""Adversarial robustness for 3D point cloud classifiers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pcrobust.api import Evaluation as Evaluation
    from pcrobust.api import assert_robust as assert_robust
    from pcrobust.api import evaluate as evaluate
    from pcrobust.api import load_model as load_model
    from pcrobust.api import run as run
    from pcrobust.attacks.goal import Goal as Goal
    from pcrobust.attacks.goal import margin as margin
    from pcrobust.clouds import Clouds as Clouds
    from pcrobust.data.reading.cloud import read_cloud as read_cloud
    from pcrobust.data.samples import Samples as Samples
    from pcrobust.errors import DatasetNotInstalled as DatasetNotInstalled
    from pcrobust.errors import EvaluationError as EvaluationError
    from pcrobust.errors import InputError as InputError
    from pcrobust.errors import PcrobustError as PcrobustError
    from pcrobust.geometry.pair import CloudPair as CloudPair
    from pcrobust.models.classifier import Classifier as Classifier
    from pcrobust.models.classifier import capability as capability
    from pcrobust.models.preprocess import preprocess as preprocess
    from pcrobust.models.wrap import wrap as wrap
    from pcrobust.models.wrapper import Wrapper as Wrapper
    from pcrobust.plugins.contracts import Attack as Attack
    from pcrobust.plugins.contracts import AttackScheme as AttackScheme
    from pcrobust.plugins.contracts import Dataset as Dataset
    from pcrobust.plugins.contracts import Defense as Defense
    from pcrobust.plugins.contracts import Metric as Metric
    from pcrobust.plugins.contracts import Model as Model
    from pcrobust.plugins.contracts import Network as Network
    from pcrobust.plugins.contracts import Replay as Replay
    from pcrobust.plugins.contracts import Scheme as Scheme
    from pcrobust.plugins.contracts import Score as Score
    from pcrobust.plugins.contracts import TargetableAttack as TargetableAttack
    from pcrobust.plugins.contracts import Validation as Validation
    from pcrobust.plugins.hooks import hookimpl as hookimpl
    from pcrobust.plugins.learner import Learner as Learner
    from pcrobust.plugins.recipe import Recipe as Recipe
    from pcrobust.results.comparison import Comparison as Comparison
    from pcrobust.results.comparison import compare as compare
    from pcrobust.results.results import Results as Results
    from pcrobust.results.results import load_results as load_results
    from pcrobust.support.randomness import CloudRandom as CloudRandom
    from pcrobust.threat import Threat as Threat

# Names load on first use, so that importing the package does not import torch.
_MODULES = {
    "api": ("Evaluation", "assert_robust", "evaluate", "load_model", "run"),
    "attacks.goal": ("Goal", "margin"),
    "clouds": ("Clouds",),
    "data.reading.cloud": ("read_cloud",),
    "data.samples": ("Samples",),
    "errors": ("DatasetNotInstalled", "EvaluationError", "InputError", "PcrobustError"),
    "geometry.pair": ("CloudPair",),
    "models.classifier": ("Classifier", "capability"),
    "models.wrapper": ("Wrapper",),
    "models.preprocess": ("preprocess",),
    "models.wrap": ("wrap",),
    "plugins.contracts": (
        *("Attack", "AttackScheme", "Dataset", "Defense", "Metric", "Model", "Network"),
        *("Replay", "Scheme", "Score", "TargetableAttack", "Validation"),
    ),
    "plugins.hooks": ("hookimpl",),
    "plugins.learner": ("Learner",),
    "plugins.recipe": ("Recipe",),
    "results.comparison": ("Comparison", "compare"),
    "results.results": ("Results", "load_results"),
    "support.randomness": ("CloudRandom",),
    "threat": ("Threat",),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pcrobust' has no attribute {name!r}")
    return getattr(import_module(f"pcrobust.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
