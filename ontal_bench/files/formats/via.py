"""The CSV exports of VIA 3, the VGG Image Annotator. The header is in a comment, and cells hold JSON.

The export of temporal segments has a start, an end and named attributes. The general export has a list of times, and
gives attributes and their options as ids, which another comment explains.
"""

import re
from dataclasses import replace
from typing import Any

from ontal_bench.errors import UserError, some
from ontal_bench.files.fields import plain
from ontal_bench.files.formats.reading import Omission, Reading
from ontal_bench.files.records import RecordList
from ontal_bench.files.source import Source
from ontal_bench.files.tables import NoSuchColumn, Table
from ontal_bench.files.text import is_blank, parse_json, to_name
from ontal_bench.files.videos import names_of_media

SIGNATURE = ("file_list", "metadata")
ATTRIBUTE_COMMENT = re.compile(r"^# ATTRIBUTES? = (\{.*\})", re.MULTILINE)
NO_VALUE = "_DEFAULT"  # the timeline that VIA makes before the user has named any


def recognizes(source: Source) -> bool:
    return source.header_with(*SIGNATURE) is not None


def read(source: Source) -> Reading:
    header = source.header_with(*SIGNATURE)
    assert header is not None
    first_key = header.cells[0].rpartition("=")[2]  # after "# CSV_HEADER ="
    table = source.table(replace(header, cells=[first_key, *header.cells[1:]]))

    files = _json_column(table, "file_list", list)
    media = [to_name(names[0]) if names else "" for names in files]
    video_names = names_of_media(media)
    definitions = _attribute_definitions(source)
    attributes = [_with_names(values, definitions) for values in _json_column(table, "metadata", dict)]
    times = _times(table)
    label_key = _label_attribute(source, [attributes[row] for row in range(len(times)) if len(times[row]) >= 2])

    videos = RecordList(source.path, ("video",))
    instances = RecordList(source.path)
    omissions = []
    for row, row_times in enumerate(times):
        place = table.place(row)
        video = to_name(video_names[media[row]])
        videos.add(place, video)
        if len(row_times) > 2:
            raise UserError(f"{place}: expected a start and an end, found {len(row_times)} times.")
        if len(row_times) < 2:
            omissions.append(Omission(video, "non-segment annotation", place))
        elif label_key not in attributes[row]:
            omissions.append(Omission(video, "unlabelled segment", place))
        else:
            value = attributes[row][label_key]
            for label in value if isinstance(value, list) else [value]:
                instances.add(place, video, label, *row_times)
    return Reading(instances.records, videos.records, omissions=omissions)


def _json_column(table: Table, name: str, kind: type) -> list[Any]:
    values = []
    for row, cell in enumerate(table.column(table.require(name))):
        value = parse_json(cell, f"{table.place(row)}: {name}")
        if not isinstance(value, kind):
            raise UserError(f"{table.place(row)}: {name} is {cell[:60]!r}, which is not what VIA writes there.")
        values.append(value)
    return values


def _times(table: Table) -> list[list[Any]]:
    """For each row: two times for a segment, one for a frame, and none for a whole file."""
    if table.find("temporal_coordinates"):
        return _json_column(table, "temporal_coordinates", list)
    keys = {"start": table.require("temporal_segment_start"), "end": table.require("temporal_segment_end")}
    columns = table.records(keys).columns
    return [[start, end] for start, end in zip(columns["start"], columns["end"], strict=True)]


def _attribute_definitions(source: Source) -> dict[str, Any]:
    comment = ATTRIBUTE_COMMENT.search(source.text)
    if comment is None:
        return {}
    return dict(parse_json(comment[1], f"{source.path}: the ATTRIBUTE comment"))


def _with_names(values: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """A row's attributes that have a value, with names in place of the ids of attributes and options."""
    named = {}
    for key, value in values.items():
        if is_blank(value) or value == NO_VALUE:
            continue
        definition = definitions.get(key, key)  # early versions define an attribute by its name alone
        if not isinstance(definition, dict):
            named[to_name(definition)] = value
            continue
        options = definition.get("options")
        if isinstance(options, dict) and options:
            value = [options.get(option, option) for option in to_name(value).split(",")]  # ticked boxes give several
        named[to_name(definition.get("aname", key))] = value
    return named


def _label_attribute(source: Source, attributes: list[dict[str, Any]]) -> str:
    """The attribute of the segments that holds the class."""
    names = sorted(set().union(*attributes))
    if source.label_column is not None:
        for name in names:
            if plain(name) == plain(source.label_column):
                source.note_unused([other for other in names if other != name])
                return name
        raise NoSuchColumn(source.path, source.label_column, names)
    if len(names) > 1:
        raise UserError(
            f"{source.path} gives its segments several attributes: {some(names, 20)}. Choose with --label-column."
        )
    return names[0] if names else ""
