"""One video's features from a .npy, .npz, .pt or .pkl file."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ontal_bench.errors import UserError, some
from ontal_bench.files.features import check_shape, finite_float32, map_array
from ontal_bench.files.pickles import read_pickled_arrays

SUFFIXES = (".npy", ".npz", ".pt", ".pth", ".pkl", ".pickle")
STREAMS = ("rgb", "flow")  # in the order of their columns
FEATURE_KEYS = ("feats", "features", "feature", "feat")
MAX_LOADED_BYTES = 4 * 2**30  # only a .npy file can be read in pieces


def read_feature_file(path: Path, transposed: bool = False) -> list[NDArray[np.float32]]:
    """One (steps, width) array, or the rgb and flow arrays. With `transposed`, the file holds (width, steps)."""
    arrays = _choose_arrays(_load(path), path)
    if transposed:
        arrays = [array.T if isinstance(array, np.ndarray) else array for array in arrays]
    return [finite_float32(check_shape(array, str(path)), str(path)) for array in arrays]


def _load(path: Path) -> Any:
    if path.suffix == ".npy":
        return map_array(path)
    if _unpacked_bytes(path) > MAX_LOADED_BYTES:
        raise UserError(f"{path} holds more than the limit of 4 GiB for a {path.suffix} file. Save it as .npy.")
    if path.suffix != ".npz":
        return read_pickled_arrays(path)
    try:
        with path.open("rb") as file:
            return dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
    except Exception as error:  # NumPy and zipfile raise many types for a damaged file
        raise UserError(
            f"{path} is not a complete .npz file of plain arrays ({error}). Save it again with numpy.savez."
        ) from error


def _unpacked_bytes(path: Path) -> int:
    try:
        with zipfile.ZipFile(path) as archive:
            return sum(member.file_size for member in archive.infolist())
    except Exception:  # a plain pickle, or a damaged file, which its reader reports
        return path.stat().st_size


def _choose_arrays(loaded: Any, path: Path) -> list[Any]:
    if not isinstance(loaded, Mapping):
        return [loaded]
    tables = {str(key).lower(): value for key, value in loaded.items() if getattr(value, "ndim", 0) >= 2}
    if len(tables) == 1:
        return list(tables.values())
    named = [key for key in tables if key in FEATURE_KEYS + STREAMS]
    if sorted(named) == sorted(STREAMS):
        return [tables[stream] for stream in STREAMS]
    if len(named) == 1 and named[0] in FEATURE_KEYS:
        return [tables[named[0]]]
    raise UserError(
        f"{path} holds {some(loaded) or 'nothing'}, so it is unclear which are the features. Save one array of shape "
        "(steps, width), or name it `feats`, or save `rgb` and `flow`."
    )
