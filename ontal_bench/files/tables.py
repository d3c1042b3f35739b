"""Tables under their file's own column names: CSV as spreadsheets save it, lists of JSON objects, and plain text."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import Any

from ontal_bench.errors import UserError, some
from ontal_bench.files.fields import plain
from ontal_bench.files.records import Records
from ontal_bench.files.text import Place

DELIMITERS = ",;\t| "
HEADER_WITHIN_LINES = 60
HEADER_WITHIN_CHARACTERS = 100_000
NUMERIC_FIELDS = ("start", "end", "start_frame", "end_frame", "score", "emitted_at", "duration", "fps")
DECIMAL_COMMA = re.compile(r"-?(?:\d+:){0,2}\d+,\d+(?:[eE][-+]?\d+)?")
GROUPED_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")


class NoSuchColumn(UserError):
    """A file lacks the column that `--label-column` names."""

    def __init__(self, path: Path, name: str, choices: Iterable[str]) -> None:
        listed = some(choices, 20)
        fix = f"Choose --label-column from: {listed}." if listed else "Leave out --label-column."
        super().__init__(f"{path} has no column {name!r}. {fix}")


@dataclass(frozen=True)
class Table:
    path: Path
    keys: list[str]  # the names of the columns
    column: Callable[[str], list[Any]]  # from a key to its values, which are gathered only when asked for
    place: Place
    delimiter: str | None = None  # None for JSON

    def find(self, *names: str) -> str | None:
        """The key of the first of `names` that the table has, whatever its case and punctuation."""
        key_by_spelling = {plain(key): key for key in self.keys}
        for name in names:
            if name in self.keys:
                return name
            if plain(name) in key_by_spelling:
                return key_by_spelling[plain(name)]
        return None

    def require(self, *names: str) -> str:
        key = self.find(*names)
        if key is None:
            raise UserError(f"{self.path} has no column {names[0]!r}. Its columns are: {some(self.keys, 20)}.")
        return key

    def label_key(self, label_column: str) -> str:
        key = self.find(label_column)
        if key is None:
            raise NoSuchColumn(self.path, label_column, self.keys)
        return key

    def optional_column(self, *names: str) -> list[Any]:
        """The values under the first of `names` that the table has. All are blank if it has none."""
        key = self.find(*names)
        if key is None:
            return [""] * len(self.column(self.keys[0]))
        return self.column(key)

    def records(self, key_by_field: dict[str, str]) -> Records:
        columns = {field: self.column(key) for field, key in key_by_field.items()}
        records = Records(self.path, columns, self.place)
        if self.delimiter is not None:
            accept_decimal_commas(records, self.delimiter)
        return records


@dataclass(frozen=True)
class Header:
    """A line near the top of a text, split at one delimiter. It may turn out to be no header at all."""

    line: int  # counted from 1
    delimiter: str
    cells: list[str]


def possible_headers(text: str) -> list[Header]:
    headers = []
    lines = text[:HEADER_WITHIN_CHARACTERS].split("\n")[:HEADER_WITHIN_LINES]
    for number, line in enumerate(lines, 1):
        for delimiter in DELIMITERS:
            if delimiter in line:
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                headers.append(Header(number, delimiter, cells))
    return headers


def numbered_rows(text: str, delimiter: str, line_place: Place, after_line: int = 0) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, each with the number of its line."""
    lines = io.StringIO(text)
    for _ in range(after_line):
        lines.readline()
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            if "".join(row).strip():
                yield after_line + reader.line_num, row
    except csv.Error as error:
        raise UserError(f"{line_place(after_line + reader.line_num)}: {error}. Complete or remove the row.") from error


def table_under(header: Header, text: str, path: Path, line_place: Place, is_padded: bool = False) -> Table:
    """The rows below a header. With `is_padded`, a short row ends in blank cells; otherwise it was cut off."""
    names = [cell.strip() for cell in header.cells]
    width = max(index for index, name in enumerate(names) if name) + 1
    rows = []
    lines = []
    for line, row in numbered_rows(text, header.delimiter, line_place, after_line=header.line):
        is_comment = row[0].startswith("#") and (len(row) < width or not "".join(row[1:]).strip())
        if is_comment or row == header.cells:  # files that were joined repeat their header
            continue
        if is_padded:
            row += [""] * (width - len(row))
        if len(row) < width or "".join(row[width:]).strip():
            raise UserError(
                f"{line_place(line)}: {len(row)} values, but the header has {width}. Complete or remove the row."
            )
        rows.append(row)
        lines.append(line)

    for index in range(width):
        if not names[index] and any(row[index].strip() for row in rows):
            names[index] = f"unnamed column {index + 1}"
    lowered = [name.lower() for name in names]

    def column(key: str) -> list[str]:
        if lowered.count(key.lower()) > 1:
            raise UserError(f"{line_place(header.line)}: two columns are named {key!r}. Remove one.")
        index = names.index(key)
        return [row[index].strip() for row in rows]

    keys = [name for name in names if name]
    return Table(path, keys, column, lambda row: line_place(lines[row]), header.delimiter)


def accept_decimal_commas(records: Records, delimiter: str) -> None:
    """Rewrites 1,5 as 1.5 in place, unless the commas could also group thousands."""
    columns = [records.columns[field] for field in NUMERIC_FIELDS if field in records.columns]
    with_comma = [(row, value) for column in columns for row, value in enumerate(column) if "," in value]
    if not with_comma:
        return
    has_points = any("." in value for column in columns for value in column)
    could_be_thousands = all(GROUPED_THOUSANDS.fullmatch(value) for _, value in with_comma)
    if has_points or (could_be_thousands and delimiter != ";"):
        row, value = with_comma[0]
        raise UserError(
            f"{records.place(row)}: the comma in {value!r} could mark decimals or thousands. "
            "Write all numbers with a decimal point and no grouping."
        )
    for column in columns:
        column[:] = [value.replace(",", ".") if DECIMAL_COMMA.fullmatch(value) else value for value in column]


def table_of_objects(path: Path, objects: Sequence[Any], place: Place) -> Table:
    """JSON objects as rows. A key that an object lacks gives None."""
    if set(map(type, objects)) - {dict}:
        row = next(row for row, item in enumerate(objects) if not isinstance(item, dict))
        raise UserError(f"{place(row)}: expected an object with a label and a segment, found {objects[row]!r:.60}.")

    def column(key: str) -> list[Any]:
        return list(map(dict.get, objects, repeat(key)))

    return Table(path, sorted(set().union(*objects)), column, place)


def parse_plain(text: str, path: Path, *layouts: tuple[str, ...]) -> Records:
    """Lines of values with no header, in whichever of `layouts` has as many values as the first line."""
    rows = []
    lines = []
    for line, content in enumerate(text.split("\n"), 1):
        row = content.split()
        if row and not row[0].startswith("#"):
            rows.append(row)
            lines.append(line)

    layout = layouts[0]
    if rows:
        layout = next((other for other in layouts if len(other) == len(rows[0])), layout)
    for line, row in zip(lines, rows, strict=True):
        if len(row) != len(layout):
            raise UserError(
                f"{path}, line {line}: expected `{' '.join(layout)}` separated by spaces, or a CSV header "
                f"that names those columns, but found {' '.join(row)[:100]!r}."
            )
    columns = {field: [row[index] for row in rows] for index, field in enumerate(layout)}
    return Records(path, columns, lambda row: f"{path}, line {lines[row]}")
