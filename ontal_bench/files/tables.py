"""CSV files as spreadsheets save them, and the space-separated text files of THUMOS14."""

import csv
import io
import re
from itertools import islice
from pathlib import Path

from ontal_bench.errors import UserError
from ontal_bench.files.records import Records, find_fields

DELIMITERS = ",;\t| "
HEADER_WITHIN_LINES = 20
NUMERIC_FIELDS = ("start", "end", "score", "emitted_at", "duration", "fps")
DECIMAL_COMMA = re.compile(r"-?\d+,\d+(?:[eE][-+]?\d+)?")
GROUPED_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")


def parse_csv(text: str, path: Path) -> Records | None:
    """The table under the first line that names a video, a start and an end. None if no line does."""
    for skipped, line in enumerate(islice(lines := io.StringIO(text), HEADER_WITHIN_LINES)):
        for delimiter in DELIMITERS:
            try:
                header = next(csv.reader([line.strip("\n")], delimiter=delimiter, skipinitialspace=True), [])
            except csv.Error:
                continue
            if {"video", "start", "end"} <= find_fields(header).keys():
                return _read_rows(lines, header, delimiter, path, header_line=skipped + 1)
    return None


def _read_rows(lines: io.StringIO, header: list[str], delimiter: str, path: Path, header_line: int) -> Records:
    fields = find_fields(header)
    for key in fields.values():
        if [name.strip().lower() for name in header].count(key.strip().lower()) > 1:
            raise UserError(f"{path}, line {header_line}: two columns are named {key!r}. Remove one.")
    width = max(index for index, name in enumerate(header) if name.strip()) + 1
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, line_numbers = [], []
    try:
        for row in reader:
            if not "".join(row).strip() or row == header or (len(row) < width and row[0].startswith("#")):
                continue
            if len(row) < width or "".join(row[width:]).strip():
                raise csv.Error(f"{len(row)} values, but the header has {width}")
            rows.append(row)
            line_numbers.append(header_line + reader.line_num)
    except csv.Error as error:
        raise UserError(
            f"{path}, line {header_line + reader.line_num}: {error}. Complete or remove the row."
        ) from error

    indices = {field: header.index(key) for field, key in fields.items()}
    columns = {field: [row[index].strip() for row in rows] for field, index in indices.items()}
    records = Records(path, columns, lambda row: f"{path}, line {line_numbers[row]}")
    _accept_decimal_commas(records, delimiter)
    return records


def _accept_decimal_commas(records: Records, delimiter: str) -> None:
    columns = [records.columns[field] for field in NUMERIC_FIELDS if field in records.columns]
    commas = [(row, value) for column in columns for row, value in enumerate(column) if "," in value]
    if not commas:
        return
    has_points = any("." in value for column in columns for value in column)
    if has_points or (delimiter != ";" and all(GROUPED_THOUSANDS.fullmatch(value) for _, value in commas)):
        raise UserError(
            f"{records.place(commas[0][0])}: the comma in {commas[0][1]!r} could mark decimals or thousands. "
            "Write all numbers with a decimal point and no grouping."
        )
    for column in columns:
        column[:] = [value.replace(",", ".") if DECIMAL_COMMA.fullmatch(value) else value for value in column]


def parse_plain(text: str, path: Path, *layouts: tuple[str, ...]) -> Records:
    """Lines of values with no header, in whichever of `layouts` has as many values as the first line."""
    numbered = [(n, row) for n, line in enumerate(text.split("\n"), 1) if (row := line.split()) and row[0][0] != "#"]
    layout = next((layout for layout in layouts if numbered and len(layout) == len(numbered[0][1])), layouts[0])
    for number, row in numbered:
        if len(row) != len(layout):
            raise UserError(
                f"{path}, line {number}: expected `{' '.join(layout)}` separated by spaces, or a CSV header "
                f"that names those columns, but found {' '.join(row)[:100]!r}."
            )
    columns = {field: [row[index] for _, row in numbered] for index, field in enumerate(layout)}
    return Records(path, columns, lambda row: f"{path}, line {numbered[row][0]}")
