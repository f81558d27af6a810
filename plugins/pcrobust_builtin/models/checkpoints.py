"""Renaming the tensors of other projects' checkpoints."""

from collections.abc import Iterable, Mapping

from torch import Tensor

from pcrobust import InputError


def module_names(layers: Iterable[tuple[str, str, str]]) -> dict[str, str]:
    """From (their linear layer, their batch norm, our layer that holds both)."""
    names: dict[str, str] = {}
    for linear, norm, layer in layers:
        names |= {linear: f"{layer}.linear", norm: f"{layer}.norm"}
        names |= sequence_names({linear: layer})
    return names


def sequence_names(layers: Mapping[str, str]) -> dict[str, str]:
    """From their Sequential of a linear layer and its batch norm, to our layer that holds both."""
    parts = list(enumerate(["linear", "norm"]))
    return {f"{theirs}.{n}": f"{ours}.{part}" for theirs, ours in layers.items() for n, part in parts}


def renamed(tensors: Mapping[str, Tensor], names: Mapping[str, str]) -> dict[str, Tensor]:
    """Rename known modules, and turn 1x1 convolutions into matrices. Other names stay."""
    result = {}
    for key, tensor in tensors.items():
        module, dot, field = key.rpartition(".")
        result[names.get(module, module) + dot + field] = tensor.flatten(1) if tensor.ndim > 2 else tensor
    return result


def matrix_shape(tensors: Mapping[str, Tensor], name: str, layouts: str = "") -> tuple[int, int]:
    """The shape of a matrix that every checkpoint of this network has."""
    if name not in tensors or tensors[name].ndim != 2:
        known = ", ".join(filter(None, ["pcrobust's", layouts]))
        raise InputError(f"they belong to another network, or to a layout other than {known}")
    return tensors[name].shape[0], tensors[name].shape[1]
