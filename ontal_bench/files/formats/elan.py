"""ELAN's tab-delimited text, with a row for each annotation or with a column for each tier.

ELAN writes each time in every format that was ticked: hh:mm:ss.ms, ss.msec and msec, in this order. The annotations
of all tiers are instances. `--label-column` can name one tier, or be `tier` where the tiers are the classes.
"""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from ontal_bench.errors import UserError, some
from ontal_bench.files.fields import plain
from ontal_bench.files.formats.reading import Omission, Reading
from ontal_bench.files.records import RecordList
from ontal_bench.files.source import Source
from ontal_bench.files.tables import Header, NoSuchColumn, accept_decimal_commas, numbered_rows
from ontal_bench.files.text import to_name, to_number
from ontal_bench.files.videos import names_of_media, without_extension

UNITS_PER_SECOND = {"hh:mm:ss.ms": 1, "ss.msec": 1, "msec": 1000}
TIME_COLUMN = re.compile(
    r"(begintime|endtime|duration)(hhmmssms|ssmsec|msec|pal.*|ntsc.*|smpte.*)"
)  # as `plain` writes it
FILE_COLUMNS = ("File Path", "File")
FIELDS = ("video", "tier", "label", "start", "end")


class Layout(NamedTuple):
    """The columns of an export that has no header."""

    delimiter: str
    start: int
    end: int
    label: int


def recognizes(source: Source) -> bool:
    return _header(source) is not None or _layout(source) is not None


def read(source: Source) -> Reading:
    header = _header(source)
    annotations = RecordList(source.path, FIELDS)
    if header is not None:
        units_per_second = _read_tier_columns(source, header, annotations)
        delimiter = header.delimiter
    else:
        layout = _layout(source)
        assert layout is not None
        units_per_second = _read_rows(source, layout, annotations)
        delimiter = layout.delimiter
    accept_decimal_commas(annotations.records, delimiter)
    return _instances(source, annotations, units_per_second)


def _instances(source: Source, annotations: RecordList, units_per_second: int) -> Reading:
    records = annotations.records
    tiers = records.columns["tier"]
    labels = records.columns["label"]
    chosen_tiers = set(tiers)
    if source.label_column in chosen_tiers:
        chosen_tiers = {source.label_column}
    elif source.label_column == "tier":
        labels = tiers
    elif source.label_column is not None:
        raise NoSuchColumn(source.path, source.label_column, ["tier", *sorted(chosen_tiers)])
    elif len(chosen_tiers) > 1:
        source.notes.append(
            f"{source.path}: the annotations of all tiers count: {some(sorted(chosen_tiers), 20)}. "
            "To score one tier, name it with --label-column."
        )
    if labels and not any(labels):
        raise UserError(f"{source.path}: no annotation has a value. If tiers are the classes, add --label-column tier.")

    video_names = names_of_media(records.columns["video"])
    records.columns["video"] = [to_name(video_names[document]) for document in records.columns["video"]]
    start_s = records.numbers("start") / units_per_second
    end_s = records.numbers("end") / units_per_second
    instances = RecordList(source.path)
    omissions = []
    for row, video in enumerate(records.columns["video"]):
        if tiers[row] not in chosen_tiers:
            continue
        if labels[row]:
            instances.add(records.place(row), video, labels[row], start_s[row], end_s[row])
        else:
            omissions.append(Omission(video, "unlabelled annotation", records.place(row)))
    return Reading(instances.records, videos=records, omissions=omissions)


def _own_document(source: Source) -> str:
    """The export of one document does not name it, so the file's own name stands for the video."""
    name = source.path.name.removesuffix(".xz")
    return without_extension(name.rpartition(".")[0] or name)


def _header(source: Source) -> Header | None:
    for unit in UNITS_PER_SECOND:
        header = source.header_with(f"Begin Time - {unit}", f"End Time - {unit}")
        if header is not None:
            return header
    return None


def _read_tier_columns(source: Source, header: Header, annotations: RecordList) -> int:
    """Adds the annotations of an export with a header, and returns how many of its units make a second."""
    table = source.table(header)
    # Plain numbers come first, because a spreadsheet that saved the file may have rounded the clock times.
    unit = next(unit for unit in ("ss.msec", "msec", "hh:mm:ss.ms") if table.find(f"Begin Time - {unit}"))
    starts = table.column(table.require(f"Begin Time - {unit}"))
    ends = table.column(table.require(f"End Time - {unit}"))
    documents = [name or _own_document(source) for name in table.optional_column(*FILE_COLUMNS)]
    stated_tiers = table.optional_column("Tier")  # only if someone added a header to a row for each annotation

    other_keys = {*map(plain, FILE_COLUMNS), "tier", "participant", "annotator"}
    tier_keys = [key for key in table.keys if not TIME_COLUMN.fullmatch(plain(key)) and plain(key) not in other_keys]
    for key in tier_keys:
        for row, value in enumerate(table.column(key)):
            if value:
                tier = stated_tiers[row] or key
                annotations.add(table.place(row), documents[row], tier, value, starts[row], ends[row])
    return UNITS_PER_SECOND[unit]


def _rows(source: Source, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    for line, row in numbered_rows(source.text, delimiter, source.line_place):
        if not row[0].startswith("#"):  # ELAN can list its media files first
            yield line, [cell.strip() for cell in row]


def _layout(source: Source) -> Layout | None:
    """From the first row: tier, perhaps participant and annotator, begin, end, perhaps duration, and the value."""
    splits = [split for split in source.headers if split.delimiter != " " and any(split.cells)]
    comment_lines = {split.line for split in splits if split.cells[0].lstrip('"').startswith("#")}
    first_line = next((split.line for split in splits if split.line not in comment_lines), None)
    for split in splits:
        layout = _layout_of_row(split.cells, split.delimiter) if split.line == first_line else None
        if layout is not None:
            return layout
    return None


def _layout_of_row(cells: list[str], delimiter: str) -> Layout | None:
    times = [to_number(cell.replace(",", ".")) for cell in cells]
    start = next((index for index in range(1, min(4, len(cells))) if math.isfinite(times[index])), None)
    if start is None:
        return None
    formats = _number_of_formats(cells[start:], times[start:])
    end = start + formats
    duration = end + formats
    if duration >= len(cells) or not math.isfinite(times[end]):
        return None
    if duration + formats < len(cells) and abs(times[end] - times[start] - times[duration]) < 0.002:
        return Layout(delimiter, start, end, label=duration + formats)
    # Without a duration, only the blank participant or a repeated time tells this from `video start end label`.
    is_unmistakable = formats > 1 or (start > 1 and not cells[1].strip())
    return Layout(delimiter, start, end, label=duration) if is_unmistakable else None


def _number_of_formats(cells: list[str], times: list[float]) -> int:
    """In how many formats each time is written. `cells` and their values begin with the begin time."""
    if ":" in cells[0]:
        clock_columns = [index for index, cell in enumerate(cells) if ":" in cell and math.isfinite(times[index])]
        return clock_columns[1] if len(clock_columns) > 1 else 1
    if len(times) > 4 and math.isclose(times[1], 1000 * times[0]) and math.isclose(times[3], 1000 * times[2]):
        return 2
    return 1


def _read_rows(source: Source, layout: Layout, annotations: RecordList) -> int:
    """Adds the annotations of an export without a header, and returns how many of its units make a second."""
    for line, cells in _rows(source, layout.delimiter):
        place = source.line_place(line)
        if len(cells) < layout.label:
            raise UserError(f"{place}: {len(cells)} values, but ELAN's first row has more. Complete or remove the row.")
        label = cells[layout.label] if len(cells) > layout.label else ""
        documents = [cell for cell in cells[layout.label + 1 :] if cell.lower().endswith(".eaf")]
        document = documents[-1] if documents else _own_document(source)
        annotations.add(place, document, cells[0], label, cells[layout.start], cells[layout.end])

    columns = annotations.records.columns
    if all(time.isdigit() for time in columns["start"] + columns["end"]):  # ELAN writes seconds with a point
        source.notes.append(f"{source.path}: its times are whole numbers, so they are read as milliseconds.")
        return UNITS_PER_SECOND["msec"]
    return 1
