"""From feature files of any format to videos whose shapes, values and clocks have been checked."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ontal_bench.datasets.cache import NamedArrays, convert_once
from ontal_bench.datasets.catalog import Definition
from ontal_bench.datasets.contents import Contents, Features
from ontal_bench.datasets.dataset import Video
from ontal_bench.datasets.files import Scan, scan_features
from ontal_bench.errors import UserError, some
from ontal_bench.files.feature_files import read_feature_file
from ontal_bench.progress import progress

MIN_RATE_HZ = 1e-6
MAX_RATE_HZ = 1e6


class Opened(NamedTuple):
    videos: dict[str, Video]
    width: int
    hashes: dict[str, str | list[str]]  # by video: what identifies its features on any machine


def open_videos(dataset: Definition, contents: Contents, features: Features, names: list[str]) -> Opened:
    arrays = {}
    with progress("Reading features", len(names)) as advance:
        for name in names:
            arrays[name] = tuple(array for file in features.files[name] for array in _as_npy(file, features.transposed))
            advance(1)
    scan_of_file = scan_features([file for files in arrays.values() for file in files])
    scans = {name: [scan_of_file[file] for file in files] for name, files in arrays.items()}
    width = _common_width(dataset, features, scans)

    videos = {}
    hashes = {}
    for name in names:
        num_steps = _common_length(name, features.files[name], scans[name])
        clock = contents.clock(name, num_steps)
        if not MIN_RATE_HZ <= clock.rate_hz <= MAX_RATE_HZ:
            raise UserError(
                f"{contents.clock_file or contents.annotations.path} gives video {name!r} {clock.rate_hz:.3g} steps a "
                f"second. The rate must be from {MIN_RATE_HZ:g} to {MAX_RATE_HZ:g}."
            )
        videos[name] = Video(name, arrays[name], num_steps, clock)
        hashes[name] = features.recipes.get(name) or [scan.content_hash for scan in scans[name]]
    return Opened(videos, width, hashes)


def _as_npy(file: Path, transposed: bool) -> list[Path]:
    """Training maps its batches from (steps, width) .npy files, so anything else is converted into the cache."""
    if file.suffix == ".npy" and not transposed:
        return [file]
    kind = "transposed" if transposed else "features"
    return list(convert_once([file], partial(_convert, file, transposed), kind).values())


def _convert(file: Path, transposed: bool) -> NamedArrays:
    for number, array in enumerate(read_feature_file(file, transposed)):
        yield str(number), array


def _common_width(dataset: Definition, features: Features, scans: dict[str, list[Scan]]) -> int:
    widths = {video: sum(scan.width for scan in parts) for video, parts in scans.items()}
    expected = dataset.feature_width or Counter(widths.values()).most_common(1)[0][0]
    wrong = [f"{features.files[video][0]} has {width}" for video, width in widths.items() if width != expected]
    if not wrong:
        return expected
    shape = "(width, steps)" if features.transposed else "(steps, width)"
    message = (
        f"Features of dataset {dataset.name} must have width {expected}, but {some(wrong, 3)}. "
        f"Each file must be an array of shape {shape} from the same backbone."
    )
    lengths = {parts[0].num_steps for parts in scans.values()}
    if len(lengths) == 1 and (len(wrong) > 1 or dataset.feature_width in lengths):
        message += f" All would have {lengths.pop()} steps, so they look transposed."
    raise UserError(message)


def _common_length(video: str, files: tuple[Path, ...], scans: list[Scan]) -> int:
    lengths = sorted({scan.num_steps for scan in scans})
    if lengths[-1] - lengths[0] > 1:  # flow is computed between frames, so it is often one step short
        raise UserError(f"The arrays of {some(files)} must have equally many steps, but have {some(lengths)}.")
    if lengths[0] == 0:
        raise UserError(f"{files[0]} has no steps. Extract its features again, or remove video {video!r}.")
    return lengths[0]
