"""Arrays from pickles and from `torch.save` files, read without running their code and without torch."""

import io
import math
import pickle
import zipfile
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ontal_bench.errors import UserError

BFLOAT16 = "<u2"  # NumPy has no such type, so its bits are held as integers
STORAGE_DTYPES = {
    "torch.DoubleStorage": "<f8",
    "torch.FloatStorage": "<f4",
    "torch.HalfStorage": "<f2",
    "torch.BFloat16Storage": BFLOAT16,
    "torch.LongStorage": "<i8",
    "torch.IntStorage": "<i4",
    "torch.ShortStorage": "<i2",
    "torch.CharStorage": "i1",
    "torch.ByteStorage": "u1",
    "torch.BoolStorage": "?",
}
OLD_TORCH_MAGIC = 0x1950A86A20F9469CFC6C  # the first pickle in a file from before torch 1.6


def read_pickled_arrays(path: Path) -> Any:
    """What a pickle or a `torch.save` file holds. A tensor, alone or as a dict's value, becomes an array."""
    try:
        with path.open("rb") as file:
            is_zip = file.read(2) == b"PK"
            file.seek(0)
            loaded = _load_zip(file) if is_zip else _load_pickles(file)
        if isinstance(loaded, dict):
            return {key: _as_array(value) for key, value in loaded.items()}
        return _as_array(loaded)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # damaged pickles raise nearly anything
        raise UserError(f"{path} is not a complete pickle of arrays: {error}. Download or save it again.") from error


class _Storage(NamedTuple):
    """The values behind one or more tensors. Files keep them apart from the pickle, so they are filled in later."""

    dtype: str
    data: bytearray


class _Tensor(NamedTuple):
    storage: _Storage
    offset: int  # this and the strides count values, not bytes
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _ArrayUnpickler(pickle.Unpickler):
    """Builds containers, arrays and records of tensors, and refuses every other object that a pickle asks for."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="latin1")
        self.storages: dict[str, _Storage] = {}

    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            "numpy.ndarray": None,  # named as an argument of _reconstruct, and never to be called
            "numpy.dtype": lambda code, align=False, copy=True: _plain_dtype(code, align),
            "numpy.core.multiarray._reconstruct": lambda *_: np.empty(0),  # its contents are set next
            "numpy.core.multiarray.scalar": np._core.multiarray.scalar,  # type: ignore[attr-defined]
            "numpy.core.numeric._frombuffer": np._core.numeric._frombuffer,  # type: ignore[attr-defined]
            "collections.OrderedDict": dict,
            "_codecs.encode": lambda text, _: text.encode("latin1"),  # how protocol 2 writes bytes
            "torch._utils._rebuild_tensor_v2": lambda *arguments: _Tensor(*arguments[:4]),
            "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
            "torch.storage._load_from_bytes": lambda data: _load_pickles(io.BytesIO(data)),
            **STORAGE_DTYPES,
        }
        wanted = f"{module.replace('._core', '.core')}.{name}"
        if wanted not in allowed:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, and only plain arrays are loaded")
        return allowed[wanted]

    def persistent_load(self, reference: Any) -> _Storage:
        _, dtype, key, *_ = reference
        if dtype not in STORAGE_DTYPES.values():
            raise pickle.UnpicklingError("it holds a tensor that is not of plain numbers")
        return self.storages.setdefault(key, _Storage(dtype, bytearray()))


def _plain_dtype(code: Any, align: object) -> np.dtype[Any]:
    dtype = np.dtype(code, align=bool(align), copy=True)
    if dtype.kind not in "fiubUS":
        raise pickle.UnpicklingError(f"it holds an array of {dtype}, and only plain arrays are loaded")
    return dtype


def _load_zip(file: IO[bytes]) -> Any:
    """What `torch.save` writes: <name>/data.pkl, and <name>/data/<key> for each storage."""
    with zipfile.ZipFile(file) as archive:
        folder = archive.namelist()[0].partition("/")[0]
        with archive.open(f"{folder}/data.pkl") as member:
            unpickler = _ArrayUnpickler(member)
            loaded = unpickler.load()
        for key, storage in unpickler.storages.items():
            storage.data.extend(archive.read(f"{folder}/data/{key}"))
    return loaded


def _load_pickles(file: IO[bytes]) -> Any:
    """One pickle, or torch's older format: three pickles of header, the value, its storages' keys, their bytes."""
    first = _ArrayUnpickler(file).load()
    if not isinstance(first, int) or first != OLD_TORCH_MAGIC:
        return first
    for _ in ("format version", "sizes of C types"):
        _ArrayUnpickler(file).load()
    unpickler = _ArrayUnpickler(file)
    loaded = unpickler.load()
    for key in _ArrayUnpickler(file).load():
        storage = unpickler.storages[key]
        num_values = int.from_bytes(file.read(8), "little")
        storage.data.extend(file.read(num_values * np.dtype(storage.dtype).itemsize))
    return loaded


def _as_array(value: Any) -> Any:
    if not isinstance(value, _Tensor):
        return value
    storage = value.storage
    if not isinstance(storage, _Storage):
        raise ValueError("a tensor has no storage")
    value_bytes = np.dtype(storage.dtype).itemsize
    if math.prod(value.shape) * value_bytes > len(storage.data):
        raise ValueError(f"a tensor of shape {value.shape} has more values than are stored")
    # The constructor refuses an offset or strides that lead out of the buffer.
    strides = [stride * value_bytes for stride in value.strides]
    array: NDArray[Any] = np.ndarray(value.shape, storage.dtype, storage.data, value.offset * value_bytes, strides)
    if storage.dtype == BFLOAT16:  # the upper half of a float32
        return (array.astype(np.uint32) << 16).view(np.float32)
    return array
