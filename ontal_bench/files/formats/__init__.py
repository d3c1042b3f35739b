"""The annotation formats. Each is a module with `recognizes(source)` and `read(source)`, and an entry in FORMATS."""

from pathlib import Path
from typing import Protocol

from ontal_bench.errors import UserError
from ontal_bench.files.formats import (
    activitynet,
    boris,
    charades,
    ego4d,
    elan,
    epic_kitchens,
    label_studio,
    plain_table,
    thumos14,
    via,
)
from ontal_bench.files.formats.reading import Reading
from ontal_bench.files.source import Source, open_source
from ontal_bench.files.tables import NoSuchColumn


class Format(Protocol):
    def recognizes(self, source: Source) -> bool: ...

    def read(self, source: Source) -> Reading: ...


# The first format that recognizes a file reads it, so the general ones come last.
FORMATS: dict[str, Format] = {
    "EPIC-Kitchens": epic_kitchens,
    "Charades": charades,
    "Ego4D moments": ego4d,
    "BORIS": boris,
    "VIA": via,
    "Label Studio": label_studio,
    "ELAN": elan,
    "a plain table": plain_table,
    "ActivityNet JSON": activitynet,
}
FILES_OF_A_DATASET = ("annotations.json", "annotations.csv", "annotations.xlsx")


def read(path: Path, label_column: str | None, fps: float | None) -> Reading:
    if path.is_dir():
        return _read_folder(path, label_column, fps)
    source = open_source(path, lambda sheet: _find_format(sheet) is not None, label_column, fps)
    reader = _find_format(source)
    if reader is None:
        raise UserError(
            f"{path} is neither JSON nor a CSV file whose header names video, start, end (in seconds) and label. "
            f"It begins with {source.text.strip()[:80]!r}. The known formats are: {', '.join(FORMATS)}."
        )
    reading = reader.read(source)
    reading.notes += source.notes
    return reading


def _find_format(source: Source) -> Format | None:
    return next((reader for reader in FORMATS.values() if reader.recognizes(source)), None)


def _read_folder(folder: Path, label_column: str | None, fps: float | None) -> Reading:
    present = [name for name in FILES_OF_A_DATASET if (folder / name).is_file()]
    if present[1:] == ["annotations.xlsx"]:  # the workbook from which the other file was saved
        present.pop()
    if len(present) > 1:
        raise UserError(f"{folder} has both {present[0]} and {present[1]}. Keep one.")
    if present:
        return read(folder / present[0], label_column, fps)
    reading = thumos14.read_folder(folder)
    if label_column is not None:
        raise NoSuchColumn(folder, label_column, [])
    return reading
