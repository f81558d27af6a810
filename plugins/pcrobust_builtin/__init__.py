"""pcrobust's own methods, registered as anyone else's are."""

from pcrobust import Attack, Dataset, Defense, Model, hookimpl
from pcrobust_builtin.attacks.minimal import Minimal
from pcrobust_builtin.datasets.modelnet40 import ModelNet40
from pcrobust_builtin.datasets.scanobjectnn import ScanObjectNN
from pcrobust_builtin.datasets.shapenet import ShapeNet
from pcrobust_builtin.datasets.shapes import Shapes
from pcrobust_builtin.defenses.none import NoDefense
from pcrobust_builtin.models.pointnet import PointNet


@hookimpl
def pcrobust_attacks() -> list[type[Attack]]:
    return [Minimal]


@hookimpl
def pcrobust_defenses() -> list[type[Defense]]:
    return [NoDefense]


@hookimpl
def pcrobust_models() -> list[type[Model]]:
    return [PointNet]


@hookimpl
def pcrobust_datasets() -> list[type[Dataset]]:
    return [ModelNet40, ScanObjectNN, ShapeNet, Shapes]
