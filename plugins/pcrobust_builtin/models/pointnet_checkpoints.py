"""The tensor names of the PointNet checkpoints that users already have."""

from torch import Tensor

_TRANSFORMS = {"feat.stn": "input_transform", "feat.fstn": "feature_transform"}
# Their linear layer, their batch norm, and our layer that holds both.
_TRANSFORM_LAYERS = [
    ("conv1", "bn1", "points.0"),
    ("conv2", "bn2", "points.1"),
    ("conv3", "bn3", "pool"),
    ("fc1", "bn4", "head.0"),
    ("fc2", "bn5", "head.1"),
]
_LAYERS = [
    ("feat.conv1", "feat.bn1", "first"),
    ("feat.conv2", "feat.bn2", "second"),
    ("feat.conv3", "feat.bn3", "pool"),
    ("fc1", "bn1", "head.0"),
    ("fc2", "bn2", "head.1"),
    *(
        (f"{theirs}.{linear}", f"{theirs}.{norm}", f"{ours}.{layer}")
        for theirs, ours in _TRANSFORMS.items()
        for linear, norm, layer in _TRANSFORM_LAYERS
    ),
]


def _module_names() -> dict[str, str]:
    names = {"fc3": "head.2"} | {f"{theirs}.fc3": f"{ours}.head.2" for theirs, ours in _TRANSFORMS.items()}
    for linear, norm, layer in _LAYERS:
        names |= {linear: f"{layer}.linear", norm: f"{layer}.norm"}  # yanx27 and fxia22
        names |= {f"{linear}.0": f"{layer}.linear", f"{linear}.1": f"{layer}.norm"}  # IF-Defense
    return names


def with_our_names(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Rename known tensors, and turn width-1 convolutions into matrices. Other names stay."""
    names = _module_names()
    renamed = {}
    for key, tensor in tensors.items():
        module, dot, field = key.rpartition(".")
        renamed[names.get(module, module) + dot + field] = tensor.squeeze(2) if tensor.ndim == 3 else tensor
    return renamed
