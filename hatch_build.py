"""Puts `leaderboards/` into the wheel: all pages and results, and as many of their predictions as there is room for."""

import zlib
from collections import defaultdict
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

MAX_BYTES = 8 * 2**20  # with the code, the wheel then stays under 10 MiB
ZIP_ENTRY_BYTES = 400  # its headers, with its name twice, and its line in the wheel's RECORD
PREDICTIONS_SUFFIX = ".json.xz"
FIRST_DATASETS = ("demo", "thumos14-captions", "hapt", "gtea", "50salads")


class LeaderboardsHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # it reads the checkout's own folder
            return
        root = Path(self.root)
        for path in shipped_files(root / "leaderboards"):
            build_data["force_include"][str(path)] = f"ontal_bench/_resources/{path.relative_to(root).as_posix()}"


def shipped_files(leaderboards: Path) -> list[Path]:
    """A row's predictions are taken for all its folds and seeds, or for none."""
    shipped = []
    predictions_by_row = defaultdict(list)
    for path in sorted(leaderboards.rglob("[!.]*")):
        if path.name.endswith(PREDICTIONS_SUFFIX):
            predictions_by_row[path.parent.relative_to(leaderboards)].append(path)
        elif path.is_file():
            shipped.append(path)

    room_bytes = MAX_BYTES - sum(len(zlib.compress(path.read_bytes())) + ZIP_ENTRY_BYTES for path in shipped)
    for row in sorted(predictions_by_row, key=_priority):
        row_bytes = sum(path.stat().st_size + ZIP_ENTRY_BYTES for path in predictions_by_row[row])
        if row_bytes <= room_bytes:
            shipped += predictions_by_row[row]
            room_bytes -= row_bytes
    return shipped


def _priority(row: Path) -> tuple[bool, int]:
    """Of `results/DATASET/PRESET/METHOD`. Ablations, which have their changes in their names, come last."""
    dataset = row.parts[1]
    return "+" in row.name, FIRST_DATASETS.index(dataset) if dataset in FIRST_DATASETS else len(FIRST_DATASETS)
