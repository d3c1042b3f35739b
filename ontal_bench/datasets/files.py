"""Finding a dataset's files, and reading its feature files through once to check and hash them."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ontal_bench.datasets.cache import identity, read_record, write_record
from ontal_bench.datasets.catalog import Definition
from ontal_bench.errors import UserError, some
from ontal_bench.files.features import finite_float32, open_features
from ontal_bench.progress import progress
from ontal_bench.storage import cache_folder

SCAN_VALUES = 2**22  # read at a time


class MissingFiles(UserError):
    pass


class DatasetFiles:
    """A dataset's files, by their paths inside its folder."""

    def __init__(self, dataset: Definition, data_root: Path | None) -> None:
        self.dataset = dataset
        self.data_root = data_root

    def find(self, name: str) -> Path | None:
        for root in self.dataset.roots(self.data_root, name):
            if (root / name).exists():
                return root / name
        return None

    def require(self, *names: str) -> list[Path]:
        found = [self.find(name) for name in names]
        missing = [name for name, path in zip(names, found, strict=True) if path is None]
        if missing:
            raise self.missing(missing)
        return [path for path in found if path is not None]

    def missing(self, names: Sequence[str], advice: str = "") -> MissingFiles:
        """An error that says where these files were looked for, and how to get them."""
        dataset = self.dataset
        roots = dataset.roots(self.data_root, names[0])
        lines = [f"Dataset {dataset.name} lacks {some(names)}. Looked in {' and '.join(map(str, roots))}."]
        public = [name for name in names if name.startswith(tuple(dataset.downloads))]
        if public:
            lines.append(f"`ontal-bench data download {dataset.name}` fetches {some(public, 2)}.")
        if len(public) < len(names) and dataset.by_hand:
            lines.append(dataset.by_hand)
            lines.append(
                f"Put the files in <data root>/{dataset.name}/ and give --data-root or set ONTAL_DATA, "
                f"or run `ontal-bench data import {dataset.name} --from PATH` with their folder or archive."
            )
        return MissingFiles("\n".join([*lines, advice]).strip())


class Scan(NamedTuple):
    num_steps: int
    width: int
    content_hash: str


def scan_file(file: Path) -> Scan:
    """Check that every value of a .npy file is finite, and hash them."""
    num_steps, width = open_features(file).shape
    content = hashlib.sha256()
    chunk_steps = max(1, SCAN_VALUES // width)
    for first in range(0, num_steps, chunk_steps):
        chunk = open_features(file)[first : first + chunk_steps]  # mapped anew, so that it does not stay in memory
        content.update(finite_float32(chunk, str(file), first).data)
    return Scan(num_steps, width, content.hexdigest())


def scan_features(files: Sequence[Path]) -> dict[Path, Scan]:
    """The scans are kept until a file changes."""
    record = cache_folder() / "scans" / f"{identity(files)}.json"
    scans = read_record(record)
    if scans is None:
        scans = []
        with progress("Checking features", len(files)) as advance:
            for file in files:
                scans.append(scan_file(file))
                advance(1)
        write_record(record, scans)
    return {file: Scan(*scan) for file, scan in zip(files, scans, strict=True)}
