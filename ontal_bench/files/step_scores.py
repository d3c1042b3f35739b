"""A frame model's scores for every step: a folder of <video>.npy files, or one .npz with an array for each video."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ontal_bench.errors import UserError
from ontal_bench.files.feature_files import MAX_LOADED_BYTES
from ontal_bench.files.features import map_array
from ontal_bench.files.text import read_text

EXPECTED = "a folder of <video>.npy files, or one .npz file with an array for each video"


@dataclass(frozen=True)
class StepScoreFiles:
    """An array is read only when it is asked for, since a folder may also hold the training videos."""

    path: Path
    videos: list[str]

    def read(self, videos: list[str]) -> list[NDArray[np.floating]]:
        """Each is (steps, columns), finite, and as precise as it was stored."""
        if self.path.is_dir():
            files = [self.path / f"{video}.npy" for video in videos]
            return [_checked(map_array(file), str(file)) for file in files]
        try:
            with np.load(self.path, allow_pickle=False) as archive:
                arrays = {video: np.asarray(archive[video]) for video in videos}
        except Exception as error:  # NumPy and zipfile raise many types for a damaged file
            raise _damaged(self.path, error) from error
        return [_checked(arrays.pop(video), f"{self.path}, array {video!r}") for video in videos]


def open_step_scores(path: Path) -> StepScoreFiles:
    if not path.exists():
        raise UserError(f"{path} does not exist. Step scores are {EXPECTED}.")
    if path.is_dir():
        videos = [file.relative_to(path).with_suffix("").as_posix() for file in path.rglob("[!.]*.npy")]
    else:
        videos = _archive_names(path) if path.suffix.lower() == ".npz" else []
    if not videos:
        raise UserError(f"{path} holds no step scores. They are {EXPECTED}.")
    return StepScoreFiles(path, sorted(videos))


def read_class_names(path: Path) -> list[str]:
    """One name on each line."""
    lines = [line.strip() for line in read_text(path).splitlines()]
    return [line for line in lines if line]


def _checked(array: NDArray[Any], place: str) -> NDArray[np.floating]:
    if array.ndim != 2 or array.dtype.kind not in "fiub" or array.size == 0:
        raise UserError(
            f"{place}: step scores must be numbers of shape (steps, classes), "
            f"found {array.dtype} of shape {array.shape}."
        )
    scores = np.array(array, dtype=np.promote_types(array.dtype, np.float32))
    is_finite = np.isfinite(scores)
    if not is_finite.all():
        step, column = np.argwhere(~is_finite)[0]
        raise UserError(f"{place}, step {step}, column {column}: {scores[step, column]} is not a finite number.")
    return scores


def _archive_names(path: Path) -> list[str]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            assert archive.zip is not None
            unpacked_bytes = sum(member.file_size for member in archive.zip.infolist())
            names = list(archive.files)
    except Exception as error:
        raise _damaged(path, error) from error
    if unpacked_bytes > MAX_LOADED_BYTES:
        raise UserError(f"{path} holds more than the limit of 4 GiB for a .npz file. Save a .npy file for each video.")
    return names


def _damaged(path: Path, error: Exception) -> UserError:
    return UserError(f"{path} is not a complete .npz file of plain arrays ({error}). Save it again with numpy.savez.")
