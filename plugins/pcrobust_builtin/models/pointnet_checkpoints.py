"""The tensor names of the PointNet checkpoints that users already have."""

from pcrobust_builtin.models.checkpoints import module_names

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
_LAST_LAYERS = {"fc3": "head.2"} | {f"{theirs}.fc3": f"{ours}.head.2" for theirs, ours in _TRANSFORMS.items()}

CHECKPOINT_NAMES = module_names(_LAYERS) | _LAST_LAYERS
