"""Feature arrays: opening a .npy file, and the checks that features from any source must pass."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ontal_bench.errors import UserError

MAX_FEATURE_WIDTH = 65_536
MAX_STEPS = 100_000_000


def map_array(path: Path) -> NDArray[Any]:
    """A memory-mapped .npy array of any shape."""
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # NumPy raises half a dozen types for a damaged header
        raise UserError(
            f"{path} is not a complete .npy array of numbers ({error}). Save it again with numpy.save."
        ) from error


def open_features(path: Path) -> NDArray[Any]:
    """A memory-mapped (steps, width) array."""
    return check_shape(map_array(path), str(path))


def check_shape(array: object, place: str) -> NDArray[Any]:
    """Return `array` if it holds numbers of shape (steps, width). `place` names it in messages."""
    expected = f"{place}: features must be numbers of shape (steps, width)"
    if not isinstance(array, np.ndarray):
        raise UserError(f"{expected}, found {type(array).__name__}.")
    if array.ndim != 2 or array.dtype.kind not in "fiub" or array.shape[1] == 0:
        raise UserError(f"{expected}, found {array.dtype} of shape {array.shape}.")
    num_steps, width = array.shape
    if width > MAX_FEATURE_WIDTH or num_steps > MAX_STEPS:
        raise UserError(
            f"{place}: shape {array.shape} is past the limit of {MAX_STEPS:,} steps of width {MAX_FEATURE_WIDTH:,}."
        )
    return array


def finite_float32(features: NDArray[Any], place: str, first_step: int = 0) -> NDArray[np.float32]:
    """(steps, width) features as contiguous float32. Messages count steps from `first_step`."""
    with np.errstate(over="ignore"):
        converted = np.ascontiguousarray(features, dtype=np.float32)
    finite = np.isfinite(converted)
    if not finite.all():
        step, column = np.argwhere(~finite)[0]
        raise UserError(
            f"{place}, step {first_step + step}, column {column}: {features[step, column]} is not a finite "
            "32-bit number. Extract these features again."
        )
    return converted
