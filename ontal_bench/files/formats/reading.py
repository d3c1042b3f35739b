"""What a format's reader returns, and a checked way into nested JSON."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from ontal_bench.errors import UserError
from ontal_bench.files.records import Records

Value = TypeVar("Value")
JSON_NAMES: dict[type, str] = {list: "a list", dict: "an object", str: "text"}


class Omission(NamedTuple):
    """An entry of a file that does not become an instance."""

    video: str
    kind: str  # a noun that takes an s in the plural, such as "point event"
    place: str


@dataclass
class Reading:
    instances: Records  # video, label, start and end, in seconds
    videos: Records | None = None  # video, and any of subset, duration, fps and frames; also videos without actions
    class_by_id: dict[str, str] = field(default_factory=dict)
    omissions: list[Omission] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    has_fixed_classes: bool = False  # labels come from a list, and were not typed one by one
    counted_frames: bool = False


def member(entry: Any, key: str, kind: type[Value], place: str) -> Value:
    """`entry[key]`, or an error that says what the format has there."""
    value = entry.get(key) if isinstance(entry, dict) else None
    if not isinstance(value, kind):
        raise UserError(f"{place}: expected {JSON_NAMES[kind]} under `{key}`, found {value!r:.60}.")
    return value


def objects(entry: Any, key: str, place: str) -> list[dict[str, Any]]:
    """The list of objects under `key`."""
    items = member(entry, key, list, place)
    for item in items:
        if not isinstance(item, dict):
            raise UserError(f"{place}: expected objects in `{key}`, found {item!r:.60}.")
    return items
