"""A file's bytes, within a size limit that also holds for what a compressed file unpacks to."""

import lzma
from pathlib import Path

from ontal_bench.errors import UserError

MIB = 2**20
MAX_BYTES = 1024 * MIB
# Parsed text takes up to 30 times its size in memory, so a tiny file must not unpack to the full limit. Real
# annotations and predictions shrink by a factor of 5 to 50.
MAX_EXPANSION = 200
ALWAYS_UNPACKED_BYTES = 8 * MIB


def read_bytes(path: Path) -> bytes:
    """The content of a file, unpacked if its name ends in `.xz`."""
    try:
        size = path.stat().st_size
        _require_within_limit(size, path)
        if path.suffix.lower() == ".xz":
            return _unpack_xz(path, size)
        with path.open("rb") as file:
            content = file.read(size or MAX_BYTES + 1)  # a pipe states no size
    except (lzma.LZMAError, EOFError) as error:
        raise UserError(f"{path} is not a complete .xz file: {error}.") from error
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    _require_within_limit(len(content), path)
    return content


def unpacked_limit(packed_bytes: int) -> int:
    """The most bytes that a compressed file of this size may hold."""
    return min(MAX_BYTES, max(ALWAYS_UNPACKED_BYTES, MAX_EXPANSION * packed_bytes))


def unpacks_too_far(path: Path, limit_bytes: int, fix: str) -> UserError:
    return UserError(
        f"{path} unpacks to more than {limit_bytes // MIB} MiB, the limit for a compressed file of its size. {fix}"
    )


def _require_within_limit(size: int, path: Path) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{path} is larger than the limit of 1 GiB for a text file.")


def _unpack_xz(path: Path, packed_bytes: int) -> bytes:
    limit = unpacked_limit(packed_bytes)
    with lzma.open(path) as file:
        content = file.read(ALWAYS_UNPACKED_BYTES)
        if len(content) < ALWAYS_UNPACKED_BYTES:
            return content
        # Seeking unpacks and keeps nothing, so the size is known before any more memory is spent.
        if file.seek(limit + 1) > limit:
            raise unpacks_too_far(path, limit, "If it is what you meant, unpack it first; then the limit is 1 GiB.")
        file.seek(0)
        return file.read()
