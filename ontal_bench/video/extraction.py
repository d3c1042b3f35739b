"""`ontal-bench extract`: video files become a dataset folder's features."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from ontal_bench.errors import UserError, some
from ontal_bench.files.text import read_json
from ontal_bench.hardware import choose_device
from ontal_bench.progress import progress
from ontal_bench.storage import PathLike, atomic, exclusive, write_json

if TYPE_CHECKING:
    from ontal_bench.video.backbone import Backbone

VIDEO_SUFFIXES = {".avi", ".flv", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ts", ".webm", ".wmv"}
MAX_RATE_HZ = 240


def extract(
    videos: Sequence[PathLike],
    out: PathLike,
    *,
    backbone: str = "microsoft/resnet-50",
    rate_hz: float = 4,
    device: str = "auto",
) -> dict[str, Any]:
    """Write `features/<video>.npy` and `clock.json` into a dataset folder. `videos` are files or folders.

    Finished videos are skipped. One that cannot be read is listed under `failed`, and the others go on.
    """
    if not 0.001 <= rate_hz <= MAX_RATE_HZ:
        raise UserError(f"--rate must be from 0.001 to {MAX_RATE_HZ} features a second.")
    files, folder, chosen_device = video_files(list(map(Path, videos))), Path(out), choose_device(device)
    model = load_backbone(backbone, chosen_device)
    outcome: dict[str, Any] = {"folder": str(folder), "extracted": [], "reused": [], "failed": {}}
    with exclusive(folder), progress("Extracting", len(files)) as advance:
        clock = {"rate_hz": rate_hz, "backbone": asdict(model.record)}
        if any(folder.glob("features/[!.]*.npy")) and (
            not (folder / "clock.json").exists() or read_json(folder / "clock.json") != clock
        ):
            raise UserError(f"{folder} holds features from another backbone or rate. Choose another --out.")
        write_json(folder / "clock.json", clock)
        for file in files:
            target, source = folder / "features" / f"{file.stem}.npy", folder / "features" / f".{file.stem}.json"
            identity = [file.stat().st_size, file.stat().st_mtime_ns]
            if target.exists() and source.exists() and read_json(source) == identity:
                outcome["reused"].append(file.stem)
            else:
                try:
                    blocks = list(model.features(file, rate_hz, 64 if chosen_device.type == "cuda" else 4))
                except UserError as error:
                    outcome["failed"][file.stem] = str(error)
                else:
                    with atomic(target) as scratch:
                        np.save(scratch, np.concatenate(blocks))
                    write_json(source, identity)
                    outcome["extracted"].append(file.stem)
            advance(1)
    return outcome


def load_backbone(name: str, device: torch.device) -> "Backbone":
    try:
        from ontal_bench.video.backbone import Backbone
    except ImportError as error:
        raise UserError(f"Reading videos needs {error.name}. Install the extra: pip install '.[video]'.") from error
    return Backbone(name, device)


def video_files(paths: list[Path]) -> list[Path]:
    files = []
    for path in paths:
        inside = sorted(file for file in path.rglob("[!.]*") if file.suffix.lower() in VIDEO_SUFFIXES)
        if not (found := [path] if path.is_file() else inside):
            raise UserError(f"{path} is neither a file nor a folder with videos ({some(sorted(VIDEO_SUFFIXES), 12)}).")
        files += found
    files = list(dict.fromkeys(files))
    if shared := [name for name, count in Counter(file.stem for file in files).items() if count > 1]:
        raise UserError(f"Several videos are named {some(shared)}, and features are filed by name. Rename them.")
    return files
