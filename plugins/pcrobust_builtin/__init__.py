"""pcrobust's own methods, registered as anyone else's are."""

from pcrobust import Attack, Dataset, Defense, Metric, Model, Scheme, hookimpl
from pcrobust_builtin.attacks.advpc.attack import AdvPC
from pcrobust_builtin.attacks.aof import AOF
from pcrobust_builtin.attacks.corruption import Corruption
from pcrobust_builtin.attacks.frontier.attack import Frontier
from pcrobust_builtin.attacks.geoa3 import GeoA3
from pcrobust_builtin.attacks.hit_adv import HitAdv
from pcrobust_builtin.attacks.knn import KNN
from pcrobust_builtin.attacks.minimal.attack import Minimal
from pcrobust_builtin.attacks.pgd import PGD
from pcrobust_builtin.attacks.random_search import RandomSearch
from pcrobust_builtin.attacks.rotation import Rotation
from pcrobust_builtin.attacks.saliency import Saliency
from pcrobust_builtin.attacks.si_adv import SIAdv
from pcrobust_builtin.attacks.sinks import Sinks
from pcrobust_builtin.attacks.sticks import Sticks
from pcrobust_builtin.attacks.stored.attack import Stored
from pcrobust_builtin.attacks.wicker import Wicker
from pcrobust_builtin.attacks.xiang import Xiang
from pcrobust_builtin.datasets.corrupted import ModelNet40C, ModelNetC
from pcrobust_builtin.datasets.files import Files
from pcrobust_builtin.datasets.modelnet40 import ModelNet40
from pcrobust_builtin.datasets.scanobjectnn import ScanObjectNN
from pcrobust_builtin.datasets.shapenet import ShapeNet
from pcrobust_builtin.datasets.shapes import Shapes
from pcrobust_builtin.defenses.dupnet import DUPNet
from pcrobust_builtin.defenses.none import NoDefense
from pcrobust_builtin.defenses.partition_vote import PartitionVote
from pcrobust_builtin.defenses.salient import SalientRemoval
from pcrobust_builtin.defenses.sor import OutlierRemoval
from pcrobust_builtin.defenses.srs import RandomSampling
from pcrobust_builtin.metrics.distances import ChamferSq, Displacement, HausdorffSq
from pcrobust_builtin.metrics.moves import EMD, L2, Linf
from pcrobust_builtin.metrics.surface import CurvatureStd, KnnDistance, Regularity, Uniformity
from pcrobust_builtin.models.curvenet import CurveNet
from pcrobust_builtin.models.dgcnn import DGCNN
from pcrobust_builtin.models.module import ImportedModule
from pcrobust_builtin.models.pct import PCT
from pcrobust_builtin.models.pointasnl import PointASNL
from pcrobust_builtin.models.pointconv import PointConv
from pcrobust_builtin.models.pointmlp import PointMLP
from pcrobust_builtin.models.pointnet import PointNet
from pcrobust_builtin.models.pointnet2 import PointNet2
from pcrobust_builtin.models.spidercnn import SpiderCNN
from pcrobust_builtin.training.adversarial import Adversarial
from pcrobust_builtin.training.cutmix import CutMix
from pcrobust_builtin.training.manifold import Manifold
from pcrobust_builtin.training.metasets import MetaSets
from pcrobust_builtin.training.standard import Standard


@hookimpl
def pcrobust_attacks() -> list[type[Attack]]:
    return [
        AdvPC,
        AOF,
        Corruption,
        Frontier,
        GeoA3,
        HitAdv,
        KNN,
        Minimal,
        PGD,
        RandomSearch,
        Rotation,
        Saliency,
        SIAdv,
        Sinks,
        Sticks,
        Stored,
        Wicker,
        Xiang,
    ]


@hookimpl
def pcrobust_defenses() -> list[type[Defense]]:
    return [DUPNet, NoDefense, OutlierRemoval, PartitionVote, RandomSampling, SalientRemoval]


@hookimpl
def pcrobust_models() -> list[type[Model]]:
    return [
        CurveNet,
        DGCNN,
        ImportedModule,
        PCT,
        PointASNL,
        PointConv,
        PointMLP,
        PointNet,
        PointNet2,
        SpiderCNN,
    ]


@hookimpl
def pcrobust_datasets() -> list[type[Dataset]]:
    return [Files, ModelNet40, ModelNet40C, ModelNetC, ScanObjectNN, ShapeNet, Shapes]


@hookimpl
def pcrobust_schemes() -> list[type[Scheme]]:
    return [Adversarial, CutMix, Manifold, MetaSets, Standard]


@hookimpl
def pcrobust_metrics() -> list[type[Metric]]:
    return [
        ChamferSq,
        CurvatureStd,
        Displacement,
        EMD,
        HausdorffSq,
        KnnDistance,
        L2,
        Linf,
        Regularity,
        Uniformity,
    ]


@hookimpl
def pcrobust_fallback(queries: int, target: int | str | None) -> Attack:
    return RandomSearch(queries=queries, patience=200, target=target)
