"""Where a video comes from, and what the decoder may open to read it."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ontal_bench.errors import UserError, some
from ontal_bench.storage import PathLike

VIDEO_SUFFIXES = {
    *(".3g2", ".3gp", ".f4v", ".m4v", ".mov", ".mp4", ".qt"),
    *(".m2t", ".m2ts", ".m2v", ".mod", ".mpeg", ".mpg", ".mts", ".tod", ".ts", ".vob"),
    *(".asf", ".avi", ".dav", ".divx", ".dv", ".flv", ".mkv", ".mxf", ".nut", ".ogm", ".ogv", ".rm", ".rmvb"),
    *(".webm", ".wmv", ".wtv"),
    *(".264", ".265", ".h264", ".h265", ".hevc", ".mjpeg", ".mjpg", ".y4m"),
}

# The FFmpeg protocols that each kind of address needs. None has "file", so a server cannot name a local file.
PROTOCOLS_OF_SCHEME = {
    "udp": "udp",
    "rtp": "rtp,udp",
    "rtsp": "rtp,udp,tcp",
    "rtsps": "rtp,udp,tcp,tls",
    "rtmp": "rtmp,tcp",
    "tcp": "tcp",
    "http": "http,https,tcp,tls",
    "https": "http,https,tcp,tls",
}
ALWAYS_LIVE_SCHEMES = {"udp", "rtp", "rtsp", "rtsps", "rtmp"}
CAMERA_DRIVERS = {"avfoundation", "dshow"}  # of macOS and Windows, whose cameras have no path


@dataclass(frozen=True)
class Source:
    """A video to decode. A `feed`, such as a pipe, is read only once, and may carry a live video or a recording."""

    name: str  # for messages
    kind: Literal["file", "feed", "live"]
    url: str
    protocols: str  # all that the decoder may open, so that a playlist cannot lead it elsewhere
    driver: str | None = None
    is_remote: bool = False


def file_source(path: Path) -> Source:
    return Source(str(path), "file", str(path.resolve()), protocols="file")


def find_source(video: PathLike) -> Source:
    """A file, a camera device, a named pipe, an address, or - for standard input."""
    text = os.fspath(video)
    if text == "-":
        return Source("Standard input", "feed", "fd:", protocols="fd")

    path = Path(text)
    if path.is_char_device():
        return Source(text, "live", str(path.absolute()), protocols="file", driver="v4l2")
    if path.is_fifo():
        return Source(text, "feed", str(path.absolute()), protocols="file")
    if path.is_file():
        return file_source(path)

    scheme, _, rest = text.partition(":")
    if scheme in CAMERA_DRIVERS:
        return Source(text, "live", rest, protocols="file", driver=scheme)
    if rest.startswith("//"):
        return _remote_source(text, scheme)
    raise UserError(f"{text} is not a video file, a camera, a pipe or an address. Check its name.")


def _remote_source(address: str, scheme: str) -> Source:
    name = re.sub(r"//.*@", "//", address).partition("?")[0]  # passwords and tokens stay out of messages
    if scheme not in PROTOCOLS_OF_SCHEME:
        raise UserError(f"Cannot read {name}. An address must start with one of: {', '.join(PROTOCOLS_OF_SCHEME)}.")
    kind: Literal["live", "feed"] = "live" if scheme in ALWAYS_LIVE_SCHEMES else "feed"
    return Source(name, kind, address, PROTOCOLS_OF_SCHEME[scheme], is_remote=True)


def video_files(paths: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The videos among files and folders, and the folders' other files. A file that is named counts as a video."""
    videos: dict[Path, Path] = {}  # by absolute path, since one file may be reached twice
    others: list[Path] = []
    for path in paths:
        found = [path]
        if not path.is_file():
            inside = sorted(file for file in path.rglob("[!.]*") if not file.is_dir())
            found = [file for file in inside if file.suffix.lower() in VIDEO_SUFFIXES]
            others += [file for file in inside if file.suffix.lower() not in VIDEO_SUFFIXES]
        if not found:
            raise UserError(
                f"{path} is neither a file nor a folder with videos. In a folder, videos are known by their suffix, "
                "such as .mp4, .mkv or .avi. Name any other file itself."
            )
        videos |= {file.absolute(): file for file in found}

    name_counts = Counter(file.stem for file in videos.values())
    shared_names = [name for name, count in name_counts.items() if count > 1]
    if shared_names:
        raise UserError(f"Several videos are named {some(shared_names)}, and features are filed by name. Rename them.")
    return list(videos.values()), [file for file in others if file.absolute() not in videos]
