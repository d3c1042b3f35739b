"""Copies a dataset's files into the cache, from a folder or an archive that the user got by hand."""

import shutil
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from ontal_bench.datasets.catalog import Definition
from ontal_bench.datasets.fetch import checksums, public_url
from ontal_bench.datasets.sources import Entry, archived_files, is_archive, loose_files, reading
from ontal_bench.errors import UserError, some
from ontal_bench.progress import note, progress
from ontal_bench.storage import atomic

FILE_OPTIONS = ("annotations", "features", "train", "test")
BLOCK_BYTES = 2**20


def import_files(dataset: Definition, source: Path) -> int:
    """Copy the dataset's files from `source` into the cache, and return their number.

    `source` is an archive, or a folder that holds the files or their archives at any depth. Only files that the
    dataset needs are read, and they are written under the dataset's own names, never under an archive's paths.
    """
    if not source.exists():
        raise UserError(f"{source} is neither a folder nor an archive.")
    patterns = _patterns(dataset)
    entries = loose_files(source)
    found = _match(dataset, patterns, entries)
    with ExitStack() as stack:
        lacking = [pattern for pattern in patterns if pattern not in found]
        if lacking:
            archived = _open_archives(entries, stack, may_skip=source.is_dir())
            entries += archived
            found = _match(dataset, patterns, archived) | found
        if not found:
            raise UserError(f"{source} holds no file of dataset {dataset.name}, such as {some(patterns, 3)}.")

        targets = {
            entry: dataset.cached(str(PurePosixPath(pattern).with_name(entry.path.name)))
            for pattern, matches in found.items()
            for entry in matches
        }
        _require_space(dataset, sum(entry.size for entry in targets))
        with progress(f"Importing {dataset.name}", len(targets)) as advance:
            for entry in entries:  # in this order, because a compressed tar file can only be read forwards
                if entry in targets:
                    _copy(entry, targets[entry])
                    advance(1)
    return len(targets)


def _patterns(dataset: Definition) -> list[str]:
    """The paths of the dataset's files, with * for a video's name."""
    named = [name for key in FILE_OPTIONS for name in dataset.options.get(key, "").split() if "{fold}" not in name]
    return list(dict.fromkeys([*(name.replace("{}", "*") for name in named), *checksums(dataset)]))


def _open_archives(entries: list[Entry], stack: ExitStack, may_skip: bool) -> list[Entry]:
    archived = []
    for entry in entries:
        try:
            if is_archive(entry.path):
                archived += archived_files(Path(entry.path), stack)
        except UserError as error:
            if not may_skip:
                raise
            note(f"Warning: {error}")  # a folder of downloads may hold anything
    return archived


def _match(dataset: Definition, patterns: list[str], entries: list[Entry]) -> dict[str, list[Entry]]:
    """For each pattern that is found, its files."""
    by_name = defaultdict(list)
    for entry in entries:
        by_name[entry.path.name].append(entry)
        by_name[f"*{entry.path.suffix}"].append(entry)
    uses_of_name = Counter(PurePosixPath(pattern).name for pattern in patterns)

    found = {}
    for pattern in patterns:
        name = PurePosixPath(pattern).name
        endings = _endings(dataset, pattern)
        if uses_of_name[name] == 1:  # files of a fold, or of one of two feature folders, need their folder's name
            endings.append(name)
        for ending in endings:
            matches = [entry for entry in by_name[name] if entry.path.match(ending)]
            if matches:
                found[pattern] = _from_one_folder(matches, pattern)
                break
    return found


def _endings(dataset: Definition, pattern: str) -> list[str]:
    """How a file's path may end, surest first: in a data root, in a clone of its repository, in its own folder."""
    endings = [f"{keeper}/{pattern}" for keeper in dataset.keepers(pattern)]
    url = public_url(dataset, pattern)
    if url is not None:  # https://host/owner/repository/commit/path
        endings.append(unquote(url.split("/", 6)[-1]))
    return [*endings, pattern]


def _from_one_folder(matches: list[Entry], pattern: str) -> list[Entry]:
    """The matches that lie least deep. They must all be in one folder."""
    depth = min(len(entry.path.parts) for entry in matches)
    by_folder = defaultdict(list)
    for entry in matches:
        if len(entry.path.parts) == depth:
            by_folder[entry.path.parent].append(entry)
    if len(by_folder) > 1:
        raise UserError(f"{pattern} could come from any of {some(by_folder)}. Give --from the one that you mean.")
    [chosen] = by_folder.values()
    return chosen


def _require_space(dataset: Definition, needed_bytes: int) -> None:
    dataset.cache.mkdir(parents=True, exist_ok=True)
    free_bytes = shutil.disk_usage(dataset.cache).free
    if needed_bytes > free_bytes:
        raise UserError(
            f"The files unpack to {needed_bytes / 1e9:.1f} GB, but {dataset.cache} has {free_bytes / 1e9:.1f} GB "
            "free. Make room, or set ONTAL_CACHE to a folder on a larger disk."
        )


def _copy(entry: Entry, target: Path) -> None:
    with reading(entry.path):
        origin = entry.open()
    with origin, atomic(target) as scratch, scratch.open("wb") as copy:
        while True:
            with reading(entry.path):  # a failure to write is not the source's fault
                block = origin.read(BLOCK_BYTES)
            if not block:
                break
            copy.write(block)
