"""Bringing a dataset's files into the cache: from their public addresses, or from a folder."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from glob import escape
from pathlib import Path
from urllib.parse import quote, unquote

from ontal_bench.datasets.catalog import Definition
from ontal_bench.errors import UserError, some
from ontal_bench.progress import progress
from ontal_bench.storage import RESOURCES, atomic

PARALLEL_DOWNLOADS = 8
TIMEOUT_S = 30


def checksums(dataset: Definition) -> dict[str, str]:
    """Path -> SHA-256 of each file that has a public address."""
    path = RESOURCES / "protocols" / "checksums" / f"{dataset.name}.sha256"
    return dict(line.split()[::-1] for line in path.read_text().splitlines()) if dataset.downloads else {}


def download(dataset: Definition, data_root: Path | None, fold: int | None = None, mirror: str | None = None) -> int:
    """Fetch the files that are missing or damaged, and return their number.

    A mirror serves a data root: each file is at `<mirror>/<dataset>/<path>`.
    """
    import pooch

    pooch.get_logger().setLevel("WARNING")

    def is_there(name: str, sha256: str) -> bool:
        path = next((root / name for root in dataset.roots(data_root, name) if (root / name).is_file()), None)
        if path is not None and not path.is_relative_to(dataset.cache.parent) and pooch.file_hash(path) != sha256:
            raise UserError(f"{path} differs from the public file. Move it away, and a fresh copy is downloaded.")
        return path is not None and pooch.file_hash(path) == sha256

    def fetch(name: str) -> None:
        prefix = next(prefix for prefix in dataset.downloads if name.startswith(prefix))
        url = (
            f"{mirror.rstrip('/')}/{dataset.keepers(name)[-1]}/{quote(name)}"
            if mirror
            else dataset.downloads[prefix] + quote(name[len(prefix) :])
        )
        target = dataset.cached(name)
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            pooch.retrieve(
                url,
                wanted[name],
                target.name,
                target.parent,
                downloader=pooch.HTTPDownloader(timeout=TIMEOUT_S),
            )
        except (OSError, ValueError) as error:
            raise UserError(
                f"Could not download {url}: {error}\nFinished files are kept, so run the command again; or get "
                f"the files another way and run `ontal-bench data import {dataset.name} --from DIR`."
            ) from error

    wanted = {
        name: sha256
        for name, sha256 in checksums(dataset).items()
        if (fold is None or f"Split_{fold}/" in name or "Split_" not in name) and not is_there(name, sha256)
    }
    with (
        progress(f"Downloading {dataset.name}", len(wanted)) as advance,
        ThreadPoolExecutor(PARALLEL_DOWNLOADS) as pool,
    ):
        for _ in pool.map(fetch, wanted):
            advance(1)
    return len(wanted)


def import_folder(dataset: Definition, source: Path) -> int:
    """Copy the dataset's files from `source` into the cache, and return their number.

    `source` may be the dataset's folder, a data root, a clone of the public repository, or a folder into
    which the downloads were dropped.
    """
    if not source.is_dir():
        raise UserError(f"{source} is not a folder.")
    public = checksums(dataset)
    patterns = [
        *map(escape, public),
        *(name for value in dataset.options.values() for name in value.split() if "." in name),
    ]
    found: dict[str, Path] = {}
    for pattern in patterns:
        pattern = pattern.replace("{}", "*")
        for place in _places(dataset, pattern):
            if matches := sorted(source.glob(place)):
                found |= {str(Path(pattern).with_name(path.name)): path for path in matches}
                break
    if not found:
        raise UserError(f"{source} holds no file of dataset {dataset.name}, such as {some(patterns, 3)}.")
    with progress(f"Importing {dataset.name}", len(found)) as advance:
        for name, path in found.items():
            with atomic(dataset.cached(name)) as scratch:
                shutil.copyfile(path, scratch)
            advance(1)
    return len(found)


def _places(dataset: Definition, pattern: str) -> list[str]:
    places = [pattern, *(f"{keeper}/{pattern}" for keeper in dataset.keepers(pattern))]
    for prefix, url in dataset.downloads.items():
        if pattern.startswith(prefix):  # https://host/owner/repository/commit/path
            places.append(unquote(url.split("/", 6)[-1]) + pattern[len(prefix) :])
    # Files that belong to a fold, or to one of several feature folders, cannot be told apart by name.
    if not dataset.folds and (len(dataset.options.get("features", "").split()) < 2 or "*" not in pattern):
        places.append(Path(pattern).name)
    return places
