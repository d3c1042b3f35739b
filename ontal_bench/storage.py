"""Where things are kept, and how they are written without ever leaving half a file."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs
import yaml

from ontal_bench.errors import UserError

PathLike = str | os.PathLike[str]

_PACKAGE = Path(__file__).parent
# A wheel carries methods/, protocols/ and leaderboards/ inside the package; a checkout has them beside it.
RESOURCES = _PACKAGE / "_resources" if (_PACKAGE / "_resources").is_dir() else _PACKAGE.parent


def cache_folder() -> Path:
    return Path(os.environ.get("ONTAL_CACHE") or platformdirs.user_cache_dir("ontal-bench"))


def read_definition(path: Path) -> dict[str, Any]:
    """One of the YAML files that ship with the package."""
    return dict(yaml.safe_load(path.read_bytes()))


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block has finished."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        error.filename = str(path)  # a full disk names no file by itself
        raise
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Work in `folder` alone, after clearing away what a killed process left half written."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another run is working in {folder}. Wait for it, or stop it.") from None
    with lock:
        for leftover in folder.glob(".partial-*"):
            leftover.unlink()
        yield


def visible_files(folder: Path, name: str) -> list[Path]:
    """Files of that name at any depth, apart from those in hidden folders, where `--force` works."""
    found = folder.rglob(name)
    return sorted(file for file in found if not any(part.startswith(".") for part in file.relative_to(folder).parts))


def write_json(path: Path, value: object, indent: int | None = 2) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(value, indent=indent, allow_nan=False) + "\n", encoding="utf-8")


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested sections as dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def digest(value: object) -> str:
    """A short hash of any JSON value, independent of key order."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def require_format(record: object, version: int, path: Path) -> dict[str, Any]:
    """Return a stored record, of format `version` or an earlier one. Refuse any other."""
    if not isinstance(record, dict) or "format_version" not in record:
        raise UserError(f"{path} was not written by ontal-bench: it has no format version.")
    if record["format_version"] not in range(1, version + 1):
        raise UserError(
            f"{path} has format version {record['format_version']}, and this release reads up to {version}. "
            "Upgrade ontal-bench."
        )
    return record
