"""What each feature file was made from, so that `extract` reuses it only while it is still right."""

import hashlib
from pathlib import Path

from pydantic import BaseModel, ValidationError

from ontal_bench.storage import write_json

# Raise this whenever the same video and backbone would give other features, so that they are extracted again.
DECODING_RULES = 2
PLAYLIST_SUFFIXES = {".ffconcat", ".m3u", ".m3u8", ".mpd"}


class Recipe(BaseModel, frozen=True):
    """All that decides the features, apart from the video."""

    backbone_hash: str
    rate_hz: float
    decoding_rules: int = DECODING_RULES


class Receipt(BaseModel, frozen=True):
    """Kept as `.<video>.json` beside `<video>.npy`."""

    recipe: Recipe
    video_hash: str
    video_status: list[int]  # while this stays the same, the video need not be hashed again
    features_hash: str
    warnings: list[str]


def content_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_status(path: Path) -> list[int]:
    """A copy can keep a file's size and modification time, but not its change time."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def read_receipt(features: Path) -> Receipt | None:
    """None if it is absent, damaged, or from release 0.1.0."""
    try:
        return Receipt.model_validate_json(_receipt_path(features).read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


def write_receipt(features: Path, receipt: Receipt) -> None:
    write_json(_receipt_path(features), receipt.model_dump())


def valid_receipt(features: Path, video: Path, recipe: Recipe) -> Receipt | None:
    """The receipt of `features`, if they are whole and were made from this very video by this recipe."""
    receipt = read_receipt(features)
    if receipt is None or receipt.recipe != recipe:
        return None
    if video.suffix.lower() in PLAYLIST_SUFFIXES:  # the files that it lists may have changed
        return None
    if not features.is_file() or content_hash(features) != receipt.features_hash:
        return None

    status = file_status(video)
    if status != receipt.video_status:
        if content_hash(video) != receipt.video_hash:
            return None
        write_receipt(features, receipt.model_copy(update={"video_status": status}))
    return receipt


def _receipt_path(features: Path) -> Path:
    return features.with_name(f".{features.stem}.json")
