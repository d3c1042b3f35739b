"""Downloads the files of a dataset that have a public address into the cache."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import pooch
import requests
from requests.adapters import HTTPAdapter
from urllib3.exceptions import MaxRetryError, ProtocolError
from urllib3.util import Retry

from ontal_bench.datasets.catalog import Definition
from ontal_bench.datasets.files import DatasetFiles
from ontal_bench.errors import UserError
from ontal_bench.progress import progress
from ontal_bench.storage import RESOURCES

PARALLEL_DOWNLOADS = 8
TIMEOUT_S = 30
BLOCK_BYTES = 2**16
# Waits 0, 1, 2, 4, 8 and 16 s, or as long as the server asks. A machine without a network is told so sooner.
RETRY = Retry(total=6, connect=2, backoff_factor=0.5, status_forcelist=[429, *range(500, 600)], raise_on_status=False)


def checksums(dataset: Definition) -> dict[str, str]:
    """Path -> SHA-256 of each file that has a public address."""
    if not dataset.downloads:
        return {}
    lines = (RESOURCES / "protocols" / "checksums" / f"{dataset.name}.sha256").read_text().splitlines()
    return {name: sha256 for sha256, name in map(str.split, lines)}


def public_url(dataset: Definition, name: str) -> str | None:
    for prefix, url in dataset.downloads.items():
        if name.startswith(prefix):
            return url + quote(name.removeprefix(prefix))
    return None


def download(dataset: Definition, data_root: Path | None, fold: int | None = None, mirror: str | None = None) -> int:
    """Fetch the files that are missing or damaged, and return their number.

    A mirror serves a data root: each file is at `<mirror>/<dataset>/<path>`.
    """
    pooch.get_logger().setLevel("WARNING")
    files = DatasetFiles(dataset, data_root)
    wanted = {
        name: sha256
        for name, sha256 in checksums(dataset).items()
        if _belongs_to_fold(name, fold) and not _is_there(files, name, sha256)
    }
    with (
        progress(f"Downloading {dataset.name}", len(wanted)) as advance,
        ThreadPoolExecutor(PARALLEL_DOWNLOADS) as pool,
    ):
        for _ in pool.map(lambda name: _fetch(dataset, name, wanted[name], mirror), wanted):
            advance(1)
    return len(wanted)


def _belongs_to_fold(name: str, fold: int | None) -> bool:
    return fold is None or "Split_" not in name or f"Split_{fold}/" in name


def _is_there(files: DatasetFiles, name: str, sha256: str) -> bool:
    path = files.find(name)
    if path is None:
        return False
    is_right = pooch.file_hash(path) == sha256
    if not is_right and path != files.dataset.cached(name):  # it is the user's, and would hide a fresh copy
        raise UserError(f"{path} differs from the public file. Move it away, and a fresh copy is downloaded.")
    return is_right


def _fetch(dataset: Definition, name: str, sha256: str, mirror: str | None) -> None:
    if mirror is None:
        urls = [public_url(dataset, name)]
    else:  # as in any data root, a shared file may lie in either dataset's folder
        urls = [f"{mirror.rstrip('/')}/{keeper}/{quote(name)}" for keeper in reversed(dataset.keepers(name))]
    target = dataset.cached(name)
    target.parent.mkdir(parents=True, exist_ok=True)
    failures = []
    for url in urls:
        try:
            pooch.retrieve(url, sha256, target.name, target.parent, downloader=_save)
            return
        except (OSError, ValueError, MaxRetryError) as error:
            failures.append(f"Could not download {url}: {error}")
    raise UserError(
        f"{failures[0]}\nFinished files are kept, so run the command again; or get the files another way and run "
        f"`ontal-bench data import {dataset.name} --from PATH`."
    )


def _save(url: str, path: str, _: object) -> None:
    """A downloader for pooch. The adapter retries until an answer begins; one that breaks off is retried here."""
    retry = RETRY
    while True:
        with requests.Session() as session:
            for scheme in ("http://", "https://"):
                session.mount(scheme, HTTPAdapter(max_retries=retry))
            response = session.get(url, stream=True, timeout=TIMEOUT_S)
            response.raise_for_status()
            try:
                with open(path, "wb") as file:
                    file.writelines(response.iter_content(BLOCK_BYTES))
                return
            except requests.RequestException as error:
                retry = retry.increment("GET", url, error=ProtocolError(str(error)))
        retry.sleep()
