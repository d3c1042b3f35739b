"""THUMOS14's original folder: a text file for each class and subset, with `video start end` on each line."""

import re
from pathlib import Path

from ontal_bench.errors import UserError
from ontal_bench.files.formats.reading import Reading
from ontal_bench.files.records import RecordList
from ontal_bench.files.tables import parse_plain
from ontal_bench.files.text import read_text

CLASS_FILE = re.compile(r"(?P<label>.+)_(test|val|validation)\.txt")


def read_folder(folder: Path) -> Reading:
    """The files may be in the folder itself, or one folder down."""
    instances = RecordList(folder)
    seen = set()
    for file in sorted([*folder.glob("[!.]*.txt"), *folder.glob("*/[!.]*.txt")]):
        name = CLASS_FILE.fullmatch(file.name)
        if name is None:
            continue
        if file.name in seen:
            raise UserError(f"{folder} holds {file.name} twice. Name the folder with the copy that you mean.")
        seen.add(file.name)
        lines = parse_plain(read_text(file), file, ("video", "start", "end"))
        for row, (video, start, end) in enumerate(zip(*lines.columns.values(), strict=True)):
            instances.add(lines.place(row), video, name["label"], start, end)
    if not seen:
        raise UserError(f"{folder} has no annotations.json, annotations.csv or <class>_test.txt files.")
    return Reading(instances.records)
