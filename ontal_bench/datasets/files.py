"""Finding a dataset's files, and keeping what was worked out from them."""

import hashlib
import shutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from ontal_bench.datasets.catalog import Definition
from ontal_bench.errors import UserError, some
from ontal_bench.files.features import finite_float32, open_features
from ontal_bench.files.text import read_json
from ontal_bench.progress import progress
from ontal_bench.storage import cache_folder, digest, write_json

CACHE_VERSION = 1
SCAN_VALUES = 2**22


class MissingFiles(UserError):
    pass


class DatasetFiles:
    def __init__(self, dataset: Definition, data_root: Path | None) -> None:
        self.dataset = dataset
        self.data_root = data_root
        self.roots = dataset.roots(data_root)

    def find(self, name: str) -> Path | None:
        places = (root / name for root in self.dataset.roots(self.data_root, name))
        return next((path for path in places if path.exists()), None)

    def require(self, *names: str) -> list[Path]:
        found = list(map(self.find, names))
        if missing := [name for name, path in zip(names, found, strict=True) if path is None]:
            raise self.missing(missing)
        return list(filter(None, found))

    def missing(self, names: Sequence[str], advice: str = "") -> MissingFiles:
        dataset = self.dataset
        lines = [f"Dataset {dataset.name} lacks {some(names)}. Looked in {' and '.join(map(str, self.roots))}."]
        public = [name for name in names if name.startswith(tuple(dataset.downloads))]
        if public:
            lines.append(f"`ontal-bench data download {dataset.name}` fetches {some(public, 2)}.")
        if len(public) < len(names) and dataset.by_hand:
            lines.append(dataset.by_hand)
            lines.append(
                f"Put the files in <data root>/{dataset.name}/ and give --data-root or set ONTAL_DATA, "
                f"or run `ontal-bench data import {dataset.name} --from DIR`."
            )
        return MissingFiles("\n".join([*lines, advice]).strip())


def _identity(sources: Iterable[Path]) -> str:
    """Changes when any source is replaced or rewritten."""
    stats = ((path.resolve(), path.stat()) for path in sources)
    return digest([CACHE_VERSION, [(str(path), s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in stats]])


def convert_once(
    sources: Sequence[Path], convert: Callable[[], Iterable[tuple[str, NDArray[Any]]]], kind: str
) -> dict[str, Path]:
    """Save each named array that `convert` yields as a .npy file, unless the cache already has them."""
    folder = cache_folder() / "converted" / f"{kind}-{digest([str(path.resolve()) for path in sources])}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    index, identity = folder / "index.json", _identity(sources)
    with FileLock(folder.with_name(f"{folder.name}.lock")):
        stored = read_json(index) if index.exists() else {}
        # Files are numbered because a name from inside a pickle must not choose a path.
        files = {name: folder / f"{number}.npy" for number, name in enumerate(stored.get("names", ()))}
        if stored.get("identity") != identity or not all(file.exists() for file in files.values()):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            files = {}
            for number, (name, array) in enumerate(convert()):
                files[name] = folder / f"{number}.npy"
                np.save(files[name], array)
            write_json(index, {"identity": identity, "names": list(files)})  # last: it marks the folder complete
    return files


class Scan(NamedTuple):
    num_steps: int
    width: int
    content_hash: str


def scan_file(file: Path) -> Scan:
    """Check that every value is finite, and hash them."""
    (num_steps, width), content = open_features(file).shape, hashlib.sha256()
    for first in range(0, num_steps, chunk := max(1, SCAN_VALUES // width)):
        content.update(finite_float32(open_features(file)[first : first + chunk], str(file), first).data)
    return Scan(num_steps, width, content.hexdigest())


def scan_features(files: Sequence[Path]) -> dict[Path, Scan]:
    """The scans are kept until a file changes."""
    record = cache_folder() / "scans" / f"{_identity(files)}.json"
    if not record.exists():
        scans = []
        with progress("Checking features", len(files)) as advance:
            for file in files:
                scans.append(scan_file(file))
                advance(1)
        write_json(record, scans, indent=None)
    return {file: Scan(*scan) for file, scan in zip(files, read_json(record), strict=True)}
