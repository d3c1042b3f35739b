"""A row for each instance, in a CSV file, a sheet or a JSON list. Columns are found by their usual names."""

import numpy as np

from ontal_bench.files import columns
from ontal_bench.files.fields import names_segments
from ontal_bench.files.formats.reading import Reading
from ontal_bench.files.records import Records
from ontal_bench.files.source import Source
from ontal_bench.files.text import is_blank, to_number

INSTANCE_FIELDS = ("label", "start", "end", "start_frame", "end_frame")
ROUNDING_S = 0.51  # a length may have been rounded to whole seconds


def recognizes(source: Source) -> bool:
    return isinstance(source.document, list) or source.find_header(names_segments) is not None


def read(source: Source) -> Reading:
    header = source.find_header(names_segments)
    table = columns.table_of_list(source.path, source.document) if header is None else source.table(header)
    keys = columns.segment_keys(table, source.label_column, ("subset", "duration", "fps"))
    if "subset" not in keys:
        subset_key = columns.find_subset_key(table, keys)
        if subset_key is not None:
            keys["subset"] = subset_key
    rows = columns.segment_records(source, table, keys)
    if _durations_are_of_instances(rows):
        del rows.columns["duration"]
        del keys["duration"]
    advice = "" if "subset" in keys else "If one says which videos are for testing, name it `subset`."
    source.note_unused(columns.unused_keys(table, keys), advice)

    instances = rows.take(_rows_with_an_instance(rows))
    counted_frames = columns.counts_frames(instances)
    if counted_frames:
        columns.convert_frames(instances, source.fps)
    return Reading(instances, videos=rows, counted_frames=counted_frames)


def _durations_are_of_instances(rows: Records) -> bool:
    """Whether `duration` is each instance's own length in most rows, and not that of its video."""
    if not {"duration", "start", "end"} <= rows.columns.keys():
        return False
    duration_s = np.array(list(map(to_number, rows.column("duration"))))
    start_s = np.array(list(map(to_number, rows.column("start"))))
    end_s = np.array(list(map(to_number, rows.column("end"))))
    with np.errstate(all="ignore"):  # values that are not finite are refused later
        is_own_length = abs(duration_s - (end_s - start_s)) <= ROUNDING_S
        is_shorter_than_video = duration_s < end_s
    can_tell = start_s > 0
    return bool((is_own_length & is_shorter_than_video & can_tell).sum() > can_tell.sum() / 2)


def _rows_with_an_instance(rows: Records) -> list[int]:
    """A row with a video and nothing else declares a video without actions."""
    present = [rows.columns[field] for field in INSTANCE_FIELDS if field in rows.columns]
    return [row for row, values in enumerate(zip(*present, strict=True)) if not all(map(is_blank, values))]
