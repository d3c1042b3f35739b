"""Feature arrays: .npy files, and pickles of arrays read without running their code."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ontal_bench.errors import UserError

MAX_FEATURE_WIDTH = 65_536
MAX_STEPS = 100_000_000


def open_features(path: Path) -> NDArray[Any]:
    """A memory-mapped (steps, width) array."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # NumPy raises half a dozen types for a damaged header
        raise UserError(
            f"{path} is not a complete .npy array of numbers ({error}). Save it again with numpy.save."
        ) from error
    return check_shape(array, str(path))


def check_shape(array: object, place: str) -> NDArray[Any]:
    if not isinstance(array, np.ndarray) or array.ndim != 2 or array.dtype.kind not in "fiub" or not array.shape[1]:
        found = f"{array.dtype} of shape {array.shape}" if isinstance(array, np.ndarray) else type(array).__name__
        raise UserError(f"{place}: features must be numbers of shape (steps, width), found {found}.")
    if array.shape[1] > MAX_FEATURE_WIDTH or len(array) > MAX_STEPS:
        raise UserError(
            f"{place}: shape {array.shape} is past the limit of {MAX_STEPS:,} steps of width {MAX_FEATURE_WIDTH:,}."
        )
    return array


def finite_float32(features: NDArray[Any], place: str, first_step: int = 0) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        converted = np.ascontiguousarray(features, dtype=np.float32)
    if not (finite := np.isfinite(converted)).all():
        step, column = np.argwhere(~finite)[0]
        raise UserError(
            f"{place}, step {first_step + step}, column {column}: {features[step, column]} is not a finite "
            "32-bit number. Extract these features again."
        )
    return converted


class _ArrayUnpickler(pickle.Unpickler):
    """Builds containers and NumPy arrays, and refuses every other object that a pickle asks for."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            "numpy.ndarray": None,  # named as an argument of _reconstruct, and never to be called
            "numpy.dtype": _numeric_dtype,
            "numpy.core.multiarray._reconstruct": lambda *_: np.empty(0),  # its contents are set next
            "numpy.core.multiarray.scalar": np._core.multiarray.scalar,  # type: ignore[attr-defined]
            "numpy.core.numeric._frombuffer": np._core.numeric._frombuffer,  # type: ignore[attr-defined]
            "collections.OrderedDict": dict,
            "_codecs.encode": lambda text, _: text.encode("latin1"),  # how protocol 2 writes bytes
        }
        if (wanted := f"{module.replace('._core', '.core')}.{name}") not in allowed:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, and only plain arrays are loaded")
        return allowed[wanted]


def _numeric_dtype(code: Any, align: bool = False, copy: bool = True) -> np.dtype[Any]:
    if (dtype := np.dtype(code, align=bool(align), copy=True)).kind not in "fiubUS":
        raise pickle.UnpicklingError(f"it holds an array of {dtype}, and only plain arrays are loaded")
    return dtype


def read_pickled_arrays(path: Path) -> Any:
    with path.open("rb") as file:
        try:
            return _ArrayUnpickler(file, encoding="latin1").load()
        except Exception as error:  # damaged pickles raise nearly anything
            raise UserError(f"{path} is not a complete pickle of arrays: {error}. Download it again.") from error
