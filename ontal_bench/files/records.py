"""Every annotation and prediction format becomes `Records`: columns that have our names."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ontal_bench.errors import UserError, some
from ontal_bench.files.fields import SPELLINGS
from ontal_bench.files.segments import Floats
from ontal_bench.files.text import Place, to_names, to_numbers


@dataclass(frozen=True)
class Records:
    """Values as the file has them. They are checked when they are asked for as names or numbers."""

    path: Path
    columns: dict[str, list[Any]]  # by field, always with "video"; None where a row lacks the field
    place: Place

    def __len__(self) -> int:
        return len(self.columns["video"])

    def column(self, field: str) -> list[Any]:
        if field in self.columns:
            return self.columns[field]
        if len(self) == 0:
            return []
        raise UserError(f"{self.path} has no {field}. Name it one of: {some(SPELLINGS[field].split())}.")

    def numbers(self, field: str) -> Floats:
        return to_numbers(self.column(field), field, self.place)

    def names(self, field: str) -> list[str]:
        return to_names(self.column(field), field, self.place)

    def labels(self) -> list[str]:
        """Class names if the file has them, otherwise its class ids."""
        has_only_ids = "label" not in self.columns and "label_id" in self.columns
        return self.names("label_id" if has_only_ids else "label")

    def take(self, rows: Sequence[int]) -> "Records":
        columns = {field: [column[row] for row in rows] for field, column in self.columns.items()}
        return Records(self.path, columns, lambda row: self.place(rows[row]))


class RecordList:
    """Collects records one at a time, for a format whose rows are not yet instances."""

    def __init__(self, path: Path, fields: Sequence[str] = ("video", "label", "start", "end")) -> None:
        self._places: list[str] = []
        self.records = Records(path, {field: [] for field in fields}, self._places.__getitem__)

    def add(self, place: str, *values: Any) -> None:
        """Takes a value for each field, in order."""
        self._places.append(place)
        for column, value in zip(self.records.columns.values(), values, strict=True):
            column.append(value)
