"""Models that `torch.export` or ONNX has fixed, with the input shapes that they take."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.fx import GraphModule

from pcrobust.errors import InputError
from pcrobust.models.calling import require_extra
from pcrobust.support.hashing import digest_file
from pcrobust.support.sources import Sources

_ONNX_TYPES = {"tensor(float)": torch.float32, "tensor(double)": torch.float64, "tensor(float16)": torch.half}
_ANY = 2**31


class Size(NamedTuple):
    """What an axis of the input may have."""

    least: int = 1
    most: int = _ANY


def load_program(path: Path) -> tuple[nn.Module, Sources]:
    """A .pt2 or .onnx file as a module, and its hash. Loading a .pt2 file can run code, as importing does."""
    if not path.is_file():
        raise InputError(f"the program {path} does not exist")
    if path.suffix.lower() not in (".pt2", ".onnx"):
        raise InputError(f"a program is a .pt2 or .onnx file, unlike {path}; weights need a factory")
    try:
        module = OnnxModule(path) if path.suffix.lower() == ".onnx" else torch.export.load(path).module()
    except InputError:
        raise
    except Exception as error:  # both libraries have many kinds of their own
        raise InputError(f"{path} is damaged, or is no {path.suffix} program ({error!s:.300})") from None
    return module, Sources({path.resolve(): digest_file(path)})


def input_sizes(module: nn.Module) -> list[Size]:
    """Per axis of its first input. Empty for a module that was not exported."""
    if isinstance(module, OnnxModule):
        return [Size(axis, axis) if isinstance(axis, int) else Size() for axis in module.inputs[0].shape]
    if not _is_exported(module):
        return []
    exported: Any = module

    def size(axis: Any) -> Size:
        if isinstance(axis, int):
            return Size(axis, axis)
        bounds = axis.node.shape_env.bound_sympy(axis.node.expr)
        return Size(int(bounds.lower) if bounds.lower > 2 else 1, int(min(bounds.upper, _ANY)))

    return list(map(size, exported.graph.find_nodes(op="placeholder")[0].meta["val"].shape))


@contextmanager
def with_settable_mode(module: nn.Module) -> Iterator[None]:
    """An exported part refuses `train()` and `eval()`: its mode was fixed when it was exported."""
    with ExitStack() as undo:
        for part in filter(_is_exported, module.modules()):
            undo.callback(vars(part).update, train=vars(part).pop("train"))
        yield


def _is_exported(module: nn.Module) -> bool:
    return isinstance(module, GraphModule) and "train" in vars(module)


class OnnxModule(nn.Module):
    """Runs on the CPU, and has no gradients."""

    def __init__(self, path: Path) -> None:
        require_extra("onnxruntime", "onnx", "an ONNX file")
        import onnxruntime

        super().__init__()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # torch needs the cores too
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self.inputs = self._session.get_inputs()

    def forward(self, *arguments: Tensor) -> dict[int | str, Tensor]:
        """The outputs, each under its position and its name."""
        if len(arguments) != len(self.inputs):
            raise TypeError(f"the ONNX file takes the inputs {', '.join(each.name for each in self.inputs)}")
        given = {
            each.name: value.detach().to("cpu", _ONNX_TYPES.get(each.type)).numpy()
            for each, value in zip(self.inputs, arguments, strict=True)
        }
        try:
            arrays = self._session.run(None, given)
        except Exception as error:  # its own kinds share no base
            raise RuntimeError(" ".join(str(error).split())) from None
        outputs = [torch.from_numpy(array).to(arguments[0].device) for array in arrays]
        names = [each.name for each in self._session.get_outputs()]
        return dict(enumerate(outputs)) | dict(zip(names, outputs, strict=True))
