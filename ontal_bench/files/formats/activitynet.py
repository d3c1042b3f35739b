"""ActivityNet's JSON, and the many files modelled on it: an entry for each video, with its list of segments."""

from typing import Any

from ontal_bench.errors import UserError
from ontal_bench.files import class_ids, columns
from ontal_bench.files.fields import find_fields
from ontal_bench.files.formats.reading import Reading
from ontal_bench.files.records import Records
from ontal_bench.files.source import Source
from ontal_bench.files.tables import table_of_objects
from ontal_bench.files.text import to_name
from ontal_bench.files.videos import VIDEO_FIELDS


def recognizes(source: Source) -> bool:
    return isinstance(source.document, dict)


def read(source: Source) -> Reading:
    path = source.path
    document = source.document
    if "results" in document and "database" not in document:
        raise UserError(f"{path} holds `results`, so it is a prediction file. Are the two files swapped?")
    database = document.get("database", document)
    if not isinstance(database, dict):
        raise UserError(f"{path}: `database` must map each video's name to its annotations.")

    videos, segments_by_video, unused_video_keys = _read_entries(source, database)
    table, video_of_row = columns.table_by_video(path, segments_by_video)
    keys = columns.segment_keys(table, source.label_column, ())
    instances = columns.segment_records(source, table, keys, video_of_row)
    counted_frames = columns.counts_frames(instances)
    if counted_frames:
        columns.convert_frames(instances, source.fps)
    source.note_unused(unused_video_keys + columns.unused_keys(table, keys))

    listed_classes = document.get("classes") if "database" in document else None
    return Reading(instances, videos, _class_by_id(listed_classes), counted_frames=counted_frames)


def _read_entries(source: Source, database: dict[str, Any]) -> tuple[Records, dict[str, Any], list[str]]:
    """The videos' facts, each video's list of segments, and the keys of the entries that are not used."""
    names = list(database)
    entries = []
    segments_by_video = {}
    fields_by_layout: dict[tuple[str, ...], dict[str, str]] = {}  # most files have one layout for all entries
    for name, entry in database.items():
        if isinstance(entry, list):
            entry = {"annotations": entry}
        layout = tuple(entry) if isinstance(entry, dict) else ()
        if layout not in fields_by_layout:
            fields_by_layout[layout] = find_fields(layout)
        fields = fields_by_layout[layout]
        if not fields:
            raise UserError(
                f"{source.path}, video {name!r}: expected an object with `annotations`, found {entry!r:.60}."
            )
        segments_by_video[name] = _segments(entry, fields.get("instances"))
        entries.append(_under_our_names(entry, fields))

    table = table_of_objects(source.path, entries, lambda row: f"{source.path}, video {names[row]!r}")
    keys = {field: field for field in VIDEO_FIELDS if field in table.keys}
    if "subset" not in keys:
        subset_key = columns.find_subset_key(table, keys)
        if subset_key is not None:
            keys["subset"] = subset_key
    videos = table.records(keys)
    videos.columns["video"] = names
    return videos, segments_by_video, columns.unused_keys(table, keys)


def _under_our_names(entry: dict[str, Any], fields: dict[str, str]) -> dict[str, Any]:
    """An entry without its segments. Merged files may spell a fact differently from video to video."""
    facts = dict(entry)
    if "instances" in fields:
        del facts[fields["instances"]]
    for field in VIDEO_FIELDS:
        if field in fields:
            facts[field] = facts.pop(fields[field])
    if isinstance(facts.get("split"), int):  # beside its subset, EGTEA numbers the fold in which a video is tested
        del facts["split"]
    return facts


def _segments(entry: dict[str, Any], key: str | None) -> Any:
    if key is None:
        return []
    items = entry[key]
    if key != "actions" or not isinstance(items, list):
        return items
    # Charades and MultiTHUMOS as JSON have triples: [class id, start, end].
    return [{"label": item[0], "segment": item[1:]} if type(item) is list and item else item for item in items]


def _class_by_id(listed: object) -> dict[str, str]:
    """From a `classes` list, or from a map in either direction."""
    if isinstance(listed, list):
        listed = dict(enumerate(listed))
    if not isinstance(listed, dict):
        return {}
    pairs = {to_name(key): to_name(value) for key, value in listed.items()}
    if class_ids.are_ids(pairs):
        return pairs
    return {value: key for key, value in pairs.items()}
