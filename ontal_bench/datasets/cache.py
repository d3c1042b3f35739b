"""What was worked out from a dataset's files, kept until they change. Anything damaged is worked out again."""

import json
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from ontal_bench.storage import atomic, cache_folder, digest, write_json

CACHE_VERSION = 2
BLOCK_BYTES = 2**20

NamedArrays = Iterable[tuple[str, NDArray[Any]]]


def identity(sources: Iterable[Path]) -> str:
    """Changes when any source is replaced or rewritten."""
    stamps = []
    for path in sources:
        status = path.stat()
        stamps.append((str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return digest([CACHE_VERSION, stamps])


def write_record(path: Path, value: object) -> None:
    write_json(path, {"value": value, "digest": digest(value)}, indent=None)


def read_record(path: Path) -> Any:
    """The value that `write_record` stored, or None if it is missing or damaged."""
    try:
        record = json.loads(path.read_bytes())
        return record["value"] if record["digest"] == digest(record["value"]) else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def convert_once(sources: Sequence[Path], convert: Callable[[], NamedArrays], kind: str) -> dict[str, Path]:
    """Save each named array that `convert` yields as a .npy file, unless the cache already has them intact."""
    name = f"{kind}-{digest([CACHE_VERSION, [str(path.resolve()) for path in sources]])}"
    folder = cache_folder() / "converted" / name
    folder.mkdir(parents=True, exist_ok=True)
    sources_identity = identity(sources)
    with FileLock(folder.with_name(f"{name}.lock")):
        index = read_record(folder / "index.json")
        if index is None or index["identity"] != sources_identity or not _is_intact(folder, index["checksums"]):
            index = {"identity": sources_identity, **_save_arrays(folder, convert())}
            write_record(folder / "index.json", index)  # last: it marks the folder complete
    return {name: _array_file(folder, number) for number, name in enumerate(index["names"])}


def _array_file(folder: Path, number: int) -> Path:
    """Files are numbered because a name from inside a pickle must not choose a path."""
    return folder / f"{number}.npy"


def _save_arrays(folder: Path, arrays: NamedArrays) -> dict[str, list[Any]]:
    """Each file is replaced whole, so that another run that is reading the folder can go on."""
    names = []
    files = []
    for number, (name, array) in enumerate(arrays):
        names.append(name)
        files.append(_array_file(folder, number))
        with atomic(files[-1]) as scratch:
            np.save(scratch, array)
    for leftover in set(folder.glob("*.npy")) - set(files):
        leftover.unlink()
    return {"names": names, "checksums": [_checksum(file) for file in files]}


def _is_intact(folder: Path, checksums: list[int]) -> bool:
    try:
        return all(_checksum(_array_file(folder, number)) == stored for number, stored in enumerate(checksums))
    except OSError:
        return False


def _checksum(path: Path) -> int:
    """A CRC, since every run reads all of it, and it has only accidents to find."""
    checksum = 0
    with path.open("rb") as file:
        for block in iter(lambda: file.read(BLOCK_BYTES), b""):
            checksum = zlib.crc32(block, checksum)
    return checksum
