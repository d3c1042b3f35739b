"""Charades' CSV: a row for each video, with `actions` such as `c001 2.40 6.40;c020 8.00 20.60`.

Many instances end after the stated `length`. They stay as written, as in the dataset's own evaluation.
"""

import re

from ontal_bench.errors import UserError
from ontal_bench.files import columns
from ontal_bench.files.fields import find_fields, plain
from ontal_bench.files.formats.reading import Reading
from ontal_bench.files.records import RecordList
from ontal_bench.files.source import Source

SIGNATURE = ("id", "actions")
OTHER_COLUMNS = {"subject", "scene", "quality", "relevance", "verified", "script", "objects", "descriptions"}
CLASS_CODE = re.compile(r"c(\d{3})")


def recognizes(source: Source) -> bool:
    header = source.header_with(*SIGNATURE)
    return header is not None and "start" not in find_fields(header.cells)


def read(source: Source) -> Reading:
    if plain(source.label_column or "") != "actions":
        source.refuse_label_column()
    header = source.header_with(*SIGNATURE)
    assert header is not None
    table = source.table(header)
    keys = {"video": table.require("id"), "instances": table.require("actions")}
    optional_keys = {
        "duration": table.find("length"),
        "subset": table.find("subset", "split") or columns.find_subset_key(table, keys),
    }
    keys |= {field: key for field, key in optional_keys.items() if key is not None}
    videos = table.records(keys)
    source.note_unused([key for key in columns.unused_keys(table, keys) if plain(key) not in OTHER_COLUMNS])

    instances = RecordList(source.path)
    for row, video in enumerate(videos.names("video")):
        for action in videos.columns["instances"][row].split(";"):
            parts = action.split()
            if len(parts) == 3:
                instances.add(table.place(row), video, *parts)
            elif parts:
                raise UserError(f"{table.place(row)}: expected an action like `c001 2.4 6.4`, found {action[:60]!r}.")

    codes = map(CLASS_CODE.fullmatch, set(instances.records.columns["label"]))
    class_by_id = {str(int(code[1])): code[0] for code in codes if code}
    return Reading(instances.records, videos, class_by_id)
