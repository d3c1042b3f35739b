"""Text and JSON files, and the values that people write into them."""

import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from ontal_bench.errors import UserError
from ontal_bench.files.segments import Floats
from ontal_bench.files.unpacking import read_bytes

MAX_MAGNITUDE = 1e100  # sums and differences of such numbers are still finite
CLOCK_TIME = re.compile(r"(?:(\d{1,9}):)?(\d{1,9}):([0-5]?\d(?:\.\d*)?)")
WHOLE_NUMBER_WITH_DECIMALS = re.compile(r"-?\d+\.0+")
WESTERN_ENCODING = "windows-1252"

Place = Callable[[int], str]  # from a row's index to where it is in its file, for messages


def read_text(path: Path) -> str:
    """A UTF-8 file, with every line ending as a newline."""
    try:
        return _with_plain_newlines(read_bytes(path).decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text (see byte {error.start}). Save it as UTF-8.") from error


def read_spreadsheet_text(path: Path) -> tuple[str, str]:
    """A file in any encoding that Excel saves in the West. Returns its text and the name of the encoding."""
    from bs4 import UnicodeDammit

    content = read_bytes(path)
    if not content.strip(b"\xef\xbb\xbf\xff\xfe"):  # empty, but for a byte-order mark
        return "", "utf-8"
    # The library follows a byte-order mark, then takes the first of these that fits. So UTF-8 is never misread.
    decoded = UnicodeDammit(content, user_encodings=["utf-8", WESTERN_ENCODING])
    encoding = decoded.original_encoding or ""
    text = decoded.unicode_markup or ""
    is_expected = encoding.startswith("utf") or encoding == WESTERN_ENCODING
    if not is_expected or decoded.contains_replacement_characters or "\0" in text:
        raise UserError(f'{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as "CSV UTF-8".')
    return _with_plain_newlines(text), encoding


def _with_plain_newlines(text: str) -> str:
    if "\r" not in text:
        return text
    return text.replace("\r\n", "\n").replace("\r", "\n")


def looks_like_json(text: str) -> bool:
    return re.match(r"\s*[\[{]", text) is not None


def parse_json(text: str, path: Path | str) -> Any:
    try:
        document = from_json(text)
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON: {error}. If the file was cut short, write it again.") from error

    def refuse_repeats(pairs: list[tuple[str, Any]]) -> None:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise UserError(f"{path}: the key {key!r} occurs twice in one object. Merge the two entries.")

    # Of a repeated key, such as a video in two merged files, parsers silently keep one. The lost key takes a colon
    # with it, so the slow parser that can name it is needed only if the counts of colons differ.
    if to_json(document).count(b":") != text.count(":"):
        json.loads(text, object_pairs_hook=refuse_repeats)
    return document


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def is_blank(value: object) -> bool:
    return value is None or value == ""


def to_number(value: Any) -> float:
    """A number, a number in a string, or a time such as 01:02:03.5 in seconds. NaN for anything else."""
    if isinstance(value, bool):
        return math.nan
    if isinstance(value, str) and ":" in value:
        return _clock_time_s(value)
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _clock_time_s(text: str) -> float:
    time = CLOCK_TIME.fullmatch(text.strip())
    if time is None:
        return math.nan
    hours, minutes, seconds = time.groups(default="0")
    return int(hours) * 3600 + int(minutes) * 60 + float(seconds)


def to_numbers(values: Sequence[object], field: str, place: Place) -> Floats:
    """Finite numbers, or an error that names `place(row)` of the first value that is not one."""
    are_floats = set(map(type, values)) <= {float}
    numbers = np.fromiter(values if are_floats else map(to_number, values), float, len(values))
    is_finite = abs(numbers) <= MAX_MAGNITUDE  # false for NaN too
    bad_rows = np.flatnonzero(~is_finite).tolist()
    if bad_rows:
        first = bad_rows[0]
        more = f" The same holds for {len(bad_rows) - 1} more." if len(bad_rows) > 1 else ""
        raise UserError(_not_a_number(values[first], field, place(first)) + more)
    return numbers


def to_finite(value: object, field: str, place: str) -> float:
    number = to_number(value)
    if not abs(number) <= MAX_MAGNITUDE:
        raise UserError(_not_a_number(value, field, place))
    return number


def _not_a_number(value: object, field: str, place: str) -> str:
    found = "is missing" if is_blank(value) else f"is {str(value)[:40]!r}"
    return f"{place}: {field} {found}, but must be a finite number."


def to_name(value: object) -> str:
    """A label or a video name; empty if there is none. The ids 7, 7.0 and "7.0" all become "7"."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return ""
    if isinstance(value, float) and math.isnan(value):
        return ""
    name = str(value).strip()
    if WHOLE_NUMBER_WITH_DECIMALS.fullmatch(name):
        return name.partition(".")[0]
    return name


def to_names(values: Sequence[Any], field: str, place: Place) -> list[str]:
    """Names, or an error that names `place(row)` of the first value that is not one."""
    try:
        name_by_value = {value: to_name(value) for value in set(values)}  # few distinct values fill many rows
        names = list(map(name_by_value.__getitem__, values))
    except TypeError:  # a list or an object, which is reported below
        names = list(map(to_name, values))
    if not all(names):
        row = names.index("")
        found = "is missing" if is_blank(values[row]) else f"is {str(values[row])[:40]}"
        raise UserError(f"{place(row)}: {field} {found}, but must be a name or an id.")
    return names


def loosely(name: str) -> str:
    """A name without the differences that typing brings: case, spacing, full-width letters, a final full stop."""
    words = unicodedata.normalize("NFKC", name).casefold().split()
    return " ".join(words).rstrip(".")


def counted(count: int, noun: str) -> str:
    """For messages: "1 point event", "2 point events"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
