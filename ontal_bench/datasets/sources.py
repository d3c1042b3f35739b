"""Lists the files in a folder or an archive, so that each can be streamed from where it lies."""

import os
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from lzma import LZMAError
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from ontal_bench.errors import UserError
from ontal_bench.storage import cache_folder

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
# zipfile raises RuntimeError for a password, and for a compression that it lacks.
READ_ERRORS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, tarfile.TarError, zlib.error, LZMAError)


class Entry(NamedTuple):
    path: PurePosixPath  # for matching and messages; nothing is ever written there
    size: int
    open: Callable[[], IO[bytes] | Any]


def is_archive(path: Path | PurePosixPath) -> bool:
    return path.name.lower().endswith(ARCHIVE_SUFFIXES)


@contextmanager
def reading(path: Path | PurePosixPath) -> Iterator[None]:
    try:
        yield
    except READ_ERRORS as error:
        raise UserError(f"Cannot read {path}: {error}. Get the file again, or unpack it yourself.") from error


def loose_files(source: Path) -> list[Entry]:
    """`source` if it is a file, or else the files at any depth below it, leaving out hidden ones and the cache."""
    paths = [source] if source.is_file() else []
    visited = {cache_folder().resolve()} - {source.resolve()}
    for parent, folders, names in os.walk(source, followlinks=True):
        real = Path(parent).resolve()
        if real in visited:  # also ends a circle of links
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(filter(_is_visible, folders))
        paths += [Path(parent, name) for name in sorted(filter(_is_visible, names))]
    return [
        Entry(PurePosixPath(path.absolute().as_posix()), path.stat().st_size, partial(path.open, "rb"))
        for path in paths
        if path.is_file()
    ]


def archived_files(path: Path, stack: ExitStack) -> list[Entry]:
    """The plain files of a zip or tar archive, in its order. Links are left out. `stack` keeps the archive open."""
    members: list[tuple[str, int, Callable[[], Any]]] = []
    with reading(path):
        if path.suffix.lower() == ".zip":
            zipped = stack.enter_context(zipfile.ZipFile(path))
            for info in zipped.infolist():
                if not info.is_dir() and not stat.S_ISLNK(info.external_attr >> 16):
                    members.append((info.filename, info.file_size, partial(zipped.open, info)))
        else:
            tarred = stack.enter_context(tarfile.open(path))  # noqa: SIM115
            for member in tarred:
                if member.isfile():
                    members.append((member.name, member.size, partial(tarred.extractfile, member)))

    entries = []
    for name, size, opener in members:
        inside = PurePosixPath(name.replace("\\", "/").lstrip("/"))
        if inside.parts and all(map(_is_visible, inside.parts)):
            entries.append(Entry(PurePosixPath(path.absolute().as_posix()) / inside, size, opener))
    return entries


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"
