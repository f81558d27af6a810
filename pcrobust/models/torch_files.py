"""Reading what `torch.save` wrote, in either of its formats, without running the code that a pickle names.

torch reads its zip format safely. The format of before torch 1.6 it reads only by running the pickle, so
that one is parsed here: three small pickles, the content's pickle, a list of storages, and their bytes.
"""

import io
import math
import pickle
import pickletools
import re
import warnings
import zipfile
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pcrobust.errors import InputError

MAX_UNPACKED_BYTES = 2**34
_MOST_EXPANDED_VALUES = 2**22
_OLD_MAGIC = 0x1950A86A20F9469CFC6C
# How the files start that people get in a checkpoint's place.
_LOOKALIKES = {
    rb"version https://git-lfs": "is a Git LFS pointer; fetch the file itself with `git lfs pull`",
    rb"\s*<(!|html|\?xml)": "is a web page; download the file itself",
    rb"\x1f\x8b": "is compressed with gzip; unpack it first",
    rb"(?s).{257}ustar": "is a tar archive; unpack it first",
}
_STORAGES = {
    "Float": torch.float32,
    "Double": torch.float64,
    "Half": torch.float16,
    "BFloat16": torch.bfloat16,
    "ComplexFloat": torch.complex64,
    "ComplexDouble": torch.complex128,
    "Long": torch.int64,
    "Int": torch.int32,
    "Short": torch.int16,
    "Char": torch.int8,
    "Byte": torch.uint8,
    "Bool": torch.bool,
}
# What training scripts save beside the weights. None of it is needed, so none of it is built.
_PASSED_OVER = (
    *("argparse.Namespace", "types.SimpleNamespace", "datetime.datetime", "datetime.timedelta"),
    "torch.torch_version.TorchVersion",
    *(f"builtins.{kind}" for kind in ("dict", "list", "int", "float")),  # what a defaultdict starts with
    "numpy.dtype",
    "numpy.ndarray",
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
    *(f"{home}.{kind}Path" for home in ("pathlib", "pathlib._local") for kind in ("Posix", "Windows")),
)
# Dicts by other names. They become plain ones.
_DICTS = (
    "easydict.EasyDict",
    *(f"{home}.utilities.data.AttributeDict" for home in ("lightning.fabric", "lightning_fabric")),
)


class _Placeholder:
    __slots__ = ()

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def _empty_dict(*arguments: Any) -> dict[Any, Any]:
    return {}


class _Forbidden(Exception):
    """The pickle names this object, which is not on the allow-list."""


def read_torch_file(path: Path) -> Any:
    """Tensors on the CPU, within plain containers."""
    with path.open("rb") as file:
        start = file.read(512)
    for pattern, what in _LOOKALIKES.items():
        if re.match(pattern, start, re.IGNORECASE):
            raise InputError(f"{path} {what}")
    try:
        return _read_zipped(path) if start.startswith(b"PK\x03\x04") else _read_old(path)
    except InputError:
        raise
    except _Forbidden as forbidden:
        raise InputError(
            f"{path} holds pickled Python objects ({forbidden!s:.100}), which pcrobust does not run; "
            "save the tensors alone with torch.save(model.state_dict(), path)"
        ) from None
    except Exception as error:  # a damaged pickle can raise nearly anything
        reason = "" if isinstance(error, pickle.UnpicklingError) else f" ({error!s:.150})"
        raise InputError(f"{path} is damaged, or is not a weights file{reason}") from None


@contextmanager
def _allowing_only(allowed: list[Any]) -> Iterator[None]:
    """Other libraries add to torch's allow-list when they are imported."""
    theirs = torch.serialization.get_safe_globals()
    torch.serialization.clear_safe_globals()
    try:
        with torch.serialization.safe_globals(allowed):
            yield
    finally:
        torch.serialization.add_safe_globals(theirs)


def _read_zipped(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise InputError(f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**30} GiB")
    if any(member.filename.endswith("/archive_format") for member in members):
        raise InputError(
            f"{path} is an exported program; name it as `program`, in place of factory and weights"
        )
    if any(member.filename.endswith("/constants.pkl") for member in members):
        raise InputError(f"{path} is a TorchScript program; save its state_dict() with torch.save")
    allowed: list[Any] = [(_Placeholder, name) for name in _PASSED_OVER]
    allowed += [(OrderedDict, name) for name in _DICTS] + [(_empty_dict, "collections.defaultdict")]
    with _allowing_only(allowed), warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            if named := re.search(r"GLOBAL (\S+)", str(error)):
                raise _Forbidden(named[1]) from None
            if any("pickle protocol" in str(warning.message) for warning in heard):
                raise InputError(
                    f"{path} was saved with a pickle_protocol that torch cannot read safely; "
                    "save it again with the default one"
                ) from None
            raise


def _read_old(path: Path) -> Any:
    content = path.read_bytes()
    reader = _OldFormat(content)
    if reader.next_pickle() != _OLD_MAGIC:
        raise InputError(f"{path} is a plain pickle; save the state dict with torch.save")
    _version, _system, stored, keys = (reader.next_pickle() for _ in range(4))
    reader.fill_storages(keys)
    return stored


class _OldFormat:
    def __init__(self, content: bytes) -> None:
        self._file, self._unclaimed = io.BytesIO(content), len(content)
        self._storages: dict[str, Tensor] = {}

    def next_pickle(self) -> Any:
        start = self._file.tell()
        # Python allocates whatever a pickle announces, so its lengths and indices are checked first.
        for code, argument, place in pickletools.genops(self._file):
            if code.name.endswith("PUT") and int(argument or 0) > (place or 0) - start:
                raise pickle.UnpicklingError
        pickled = self._file.getvalue()[start : self._file.tell()]
        return _AllowListed(pickled, self._storage).load()

    def fill_storages(self, keys: list[str]) -> None:
        if sorted(keys) != sorted(self._storages):
            raise ValueError("its list of storages does not match its tensors")
        for storage in map(self._storages.__getitem__, keys):
            count = int.from_bytes(self._file.read(8), "little")
            room = storage.detach().view(torch.uint8).numpy()
            if count != len(storage) or self._file.readinto(room.data) != len(room):
                raise ValueError("it ends before its tensors do")

    def _storage(self, reference: tuple[Any, ...]) -> Tensor:
        _, dtype, key, _device, count, view = reference
        if key not in self._storages:
            self._unclaimed -= count * dtype.itemsize
            if self._unclaimed < 0:
                raise ValueError("it ends before its tensors do")
            self._storages[key] = torch.empty(count, dtype=dtype)
        return self._storages[key] if view is None else self._storages[key].narrow(0, *view[1:])


def _tensor(storage: Tensor, offset: int, size: Any, stride: Any, *flags: Any) -> Tensor:
    if math.prod(size) > max(len(storage), _MOST_EXPANDED_VALUES):  # a pickle can write to all of them
        raise ValueError("a tensor has more values than are stored")
    return storage.as_strided(size, stride, storage.storage_offset() + offset)


def _first(tensor: Tensor, *flags: Any) -> Tensor:
    return tensor


_BUILDERS: dict[str, Callable[..., Any]] = {
    "collections.OrderedDict": OrderedDict,
    "collections.Counter": Counter,
    "collections.defaultdict": _empty_dict,
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": _first,
    "torch._utils._rebuild_parameter_with_state": _first,
    "torch.nn.parameter.Parameter": _first,
    "torch._tensor._rebuild_from_type_v2": lambda build, kind, arguments, attributes: build(*arguments),
    **dict.fromkeys(("torch.Size", "torch.Tensor", "torch.device", "_codecs.encode"), _Placeholder),
    **dict.fromkeys(("builtins.set", "builtins.complex", "builtins.bytearray"), _Placeholder),
}


class _AllowListed(pickle.Unpickler):
    """It imports nothing: each name is looked up in the tables above."""

    def __init__(self, pickled: bytes, storage: Callable[[Any], Tensor]) -> None:
        # Any byte of a string from Python 2 is valid Latin-1.
        super().__init__(io.BytesIO(pickled), encoding="latin1")
        self._storage = storage

    def persistent_load(self, reference: Any) -> Tensor:
        return self._storage(reference)

    def find_class(self, module: str, name: str) -> Any:
        full_name = f"{module.replace('__builtin__', 'builtins')}.{name}"
        if module in ("torch", "torch.cuda") and name.removesuffix("Storage") in _STORAGES:
            return _STORAGES[name.removesuffix("Storage")]
        # A pickle can set attributes on what it gets, so it gets a class or function of its own.
        if full_name in _PASSED_OVER or full_name in map(str, _STORAGES.values()):
            return type(name, (_Placeholder,), {})
        if full_name in _DICTS:
            return type(name, (dict,), {})
        if full_name in _BUILDERS:
            return lambda *arguments: _BUILDERS[full_name](*arguments)
        raise _Forbidden(full_name)
