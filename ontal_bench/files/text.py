"""Text and JSON files, and the values that people write into them."""

import json
import lzma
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

MAX_TEXT_BYTES = 2**30
MAX_MAGNITUDE = 1e100  # sums and differences of such numbers are still finite
CLOCK_TIME = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:\.\d*)?)")


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size <= MAX_TEXT_BYTES:
            with (lzma.open if path.suffix == ".xz" else open)(path, "rt", encoding="utf-8-sig") as file:
                if len(text := file.read(MAX_TEXT_BYTES + 1 if path.suffix == ".xz" else -1)) <= MAX_TEXT_BYTES:
                    return text
        raise UserError(f"{path} is larger than the limit of 1 GiB for a text file.")
    except (lzma.LZMAError, EOFError) as error:
        raise UserError(f"{path} is not a complete .xz file: {error}.") from error
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text (see byte {error.start}). Save it as UTF-8.") from error


def looks_like_json(text: str) -> bool:
    return re.match(r"\s*[\[{]", text) is not None


def parse_json(text: str, path: Path) -> Any:
    try:
        document = from_json(text)
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON: {error}. If the file was cut short, write it again.") from error

    def refuse_repeats(pairs: list[tuple[str, Any]]) -> None:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise UserError(f"{path}: the key {key!r} occurs twice in one object. Merge the two entries.")

    # Of a repeated key, such as a video in two merged files, parsers silently keep one. It takes a colon with it.
    if to_json(document).count(b":") != text.count(":"):
        json.loads(text, object_pairs_hook=refuse_repeats)
    return document


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def to_number(value: object) -> float:
    """A number, a number in a string, or a time such as 01:02:03.5. NaN for anything else."""
    if isinstance(value, str) and ":" in value and (time := CLOCK_TIME.fullmatch(value.strip())):
        return int(time[1] or 0) * 3600 + int(time[2]) * 60 + float(time[3])
    try:
        return math.nan if isinstance(value, bool) else float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return math.nan


def to_numbers(values: Sequence[object], field: str, place: Callable[[int], str]) -> Floats:
    """Finite numbers, or an error that names `place(row)` of the first value that is not one."""
    numbers = np.fromiter(values if set(map(type, values)) <= {float} else map(to_number, values), float, len(values))
    if (bad := np.flatnonzero(~(abs(numbers) <= MAX_MAGNITUDE))).size:
        value, more = values[bad[0]], f" The same holds for {bad.size - 1} more." if bad.size > 1 else ""
        found = "is missing" if value is None or value == "" else f"is {str(value)[:40]!r}"
        raise UserError(f"{place(int(bad[0]))}: {field} {found}, but must be a finite number.{more}")
    return numbers


def to_name(value: object) -> str:
    """A label or a video name; empty if there is none. The ids 7, 7.0 and "7.0" all become "7"."""
    if isinstance(value, bool) or not isinstance(value, str | int | float) or value != value:
        return ""
    name = str(value).strip()
    return name.partition(".")[0] if re.fullmatch(r"-?\d+\.0+", name) else name


def to_finite(value: object, field: str, place: str) -> float:
    number = to_number(value)
    return number if abs(number) <= MAX_MAGNITUDE else float(to_numbers([value], field, lambda _: place)[0])


def loosely(name: str) -> str:
    """A name without the differences that typing brings: case, full-width letters, a final full stop."""
    return unicodedata.normalize("NFKC", name).casefold().strip().rstrip(".")


def to_names(values: Sequence[Any], field: str, place: Callable[[int], str]) -> list[str]:
    try:
        names = list(map({value: to_name(value) for value in set(values)}.__getitem__, values))
    except TypeError:  # a list or an object, which is reported below
        names = list(map(to_name, values))
    if not all(names):
        row = names.index("")
        found = "is missing" if values[row] in (None, "") else f"is {str(values[row])[:40]}"
        raise UserError(f"{place(row)}: {field} {found}, but must be a name or an id.")
    return names
