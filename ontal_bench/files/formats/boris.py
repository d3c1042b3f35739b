"""BORIS's exports: "aggregated events" has a row for each event, and "tabular events" a START and a STOP row.

Times are on the observation's clock, which begins at its time offset and runs through its media files in turn.
"""

import math
from collections import defaultdict
from typing import NamedTuple

from ontal_bench.errors import UserError, some
from ontal_bench.files.fields import plain
from ontal_bench.files.formats.reading import Omission, Reading
from ontal_bench.files.records import RecordList
from ontal_bench.files.source import Source
from ontal_bench.files.tables import Header, Table
from ontal_bench.files.text import to_finite, to_name, to_number
from ontal_bench.files.videos import names_of_media

AGGREGATED = ("Behavior", "Behavior type", "Start (s)", "Stop (s)")
TABULAR = ("Behavior", "Behavior type", "Time")
OLDER_TABULAR = ("Behavior", "Status", "Time")
MEDIA_COLUMNS = ("Media file name", "Media file path", "Media file")
NO_MEDIA = ("", "NA")  # a live observation
# How the names of the columns begin that describe the recording or the coding session, and not the behaviour.
BOOKKEEPING = (
    "observation", "description", "source", "timeoffset", "codingduration", "media", "totallength", "fps", "image",
    "comment", "duration",
)  # fmt: skip


class Event(NamedTuple):
    row: int  # of its start
    start: str
    end: str | None  # None for a point event


def recognizes(source: Source) -> bool:
    return _header(source) is not None


def _header(source: Source) -> Header | None:
    return source.header_with(*AGGREGATED) or source.header_with(*TABULAR) or source.header_with(*OLDER_TABULAR)


def read(source: Source) -> Reading:
    header = _header(source)
    assert header is not None
    table = source.table(header)
    label_key = table.label_key(source.label_column or "Behavior")
    labels = table.column(label_key)
    recordings = _Recordings(source, table, header)
    events = _aggregated_events(table) if table.find("Start (s)") else _paired_events(table)

    videos = RecordList(source.path, ("video", "duration", "subset"))
    subsets = table.optional_column("subset", "split", "set")  # an independent variable of the project
    instances = RecordList(source.path)
    omissions = []
    for event in events:
        place = table.place(event.row)
        video, origin_s, duration_s = recordings.locate(event.row)
        videos.add(place, video, duration_s, subsets[event.row])
        if event.end is None:
            omissions.append(Omission(video, "point event", place))
            continue
        start_s = to_finite(event.start, "start", place) - origin_s
        end_s = to_finite(event.end, "stop", place) - origin_s
        instances.add(place, video, labels[event.row], start_s, end_s)

    source.notes += recordings.notes()
    source.note_unused(_unused_keys(table, label_key))
    return Reading(instances.records, videos.records, omissions=omissions, has_fixed_classes=True)


def _aggregated_events(table: Table) -> list[Event]:
    starts = _with_decimal_points(table.column(table.require("Start (s)")))
    stops = _with_decimal_points(table.column(table.require("Stop (s)")))
    events = []
    for row, kind in enumerate(table.column(table.require("Behavior type"))):
        end = None if plain(kind) == "point" else stops[row]
        events.append(Event(row, starts[row], end))
    return events


def _paired_events(table: Table) -> list[Event]:
    """A STOP row ends the open event of the same observation, subject, behaviour and modifiers."""
    times = _with_decimal_points(table.column(table.require("Time")))
    statuses = table.column(table.require("Behavior type", "Status"))
    modifier_keys = [key for key in table.keys if plain(key).startswith("modifier")]
    identifying = [table.optional_column(key) for key in ("Behavior", "Observation id", "Subject", *modifier_keys)]

    events = []
    open_rows: dict[tuple[str, ...], int] = {}
    for row, identity in enumerate(zip(*identifying, strict=True)):
        status = plain(statuses[row])
        if status == "point":
            events.append(Event(row, times[row], None))
        elif status == "start" and identity not in open_rows:
            open_rows[identity] = row
        elif status == "stop" and identity in open_rows:
            start_row = open_rows.pop(identity)
            events.append(Event(start_row, times[start_row], times[row]))
        else:
            raise UserError(
                f"{table.place(row)}: {statuses[row]!r} of {identity[0]!r} is out of turn. Each START needs one STOP "
                "after it. Fix the unpaired events in BORIS, and export again."
            )
    if open_rows:
        identity, row = open_rows.popitem()
        raise UserError(f"{table.place(row)}: the START of {identity[0]!r} has no STOP. Add it, and export again.")
    return events


class _Recordings:
    """Finds the video of a row, and where that video begins on its observation's clock."""

    def __init__(self, source: Source, table: Table, header: Header) -> None:
        self._table = table
        self._media = table.optional_column(*MEDIA_COLUMNS)
        self._names = names_of_media(self._media)
        self._playlists = table.optional_column("Source")
        self._durations = _with_decimal_points(table.optional_column("Media duration (s)", "Total length"))
        self._observations = _column_or_preamble(source, table, header, "Observation id")
        self._offsets = _with_decimal_points(_column_or_preamble(source, table, header, "Time offset (s)"))
        self._media_by_observation = defaultdict(set)
        for observation, media in zip(self._observations, self._media, strict=True):
            self._media_by_observation[observation].add(media)

    def locate(self, row: int) -> tuple[str, float, float | None]:
        """The video's name, the time at which it begins, and its duration if that is stated."""
        media = self._media[row]
        offset_s = self._offset_s(row)
        if media in NO_MEDIA:
            return to_name(self._observations[row]), offset_s, None

        # With several files, these cells are like "player #1:a.mp4;b.mp4|player #2:c.mp4" and "60.0;45.0|105.0".
        playlist = self._playlists[row].partition("|")[0].partition(":")[2].split(";")
        durations_s = [to_number(duration) for duration in self._durations[row].partition("|")[0].split(";")]
        video = to_name(self._names[media])
        if media in playlist and len(durations_s) == len(playlist):
            position = playlist.index(media)
            origin_s = offset_s + sum(durations_s[:position])
            duration_s = durations_s[position]
            if math.isfinite(origin_s):
                return video, origin_s, duration_s if math.isfinite(duration_s) else None
        if len(playlist) > 1 or len(self._media_by_observation[self._observations[row]]) > 1:
            raise UserError(
                f"{self._table.place(row)}: this observation runs through several media files, and the export does "
                f"not say where {media!r} begins. Export it again with a current BORIS, which lists their durations."
            )
        return video, offset_s, None  # an older export's total length may include files that have no event

    def _offset_s(self, row: int) -> float:
        return to_finite(self._offsets[row] or 0, "the time offset", self._table.place(row))

    def notes(self) -> list[str]:
        notes = []
        if any(self._offset_s(row) for row in range(len(self._offsets))):
            notes.append(f"{self._table.path}: each observation's time offset is subtracted from its times.")
        observations = defaultdict(set)
        for observation, media in zip(self._observations, self._media, strict=True):
            if media not in NO_MEDIA:
                observations[self._names[media]].add(observation)
        repeated = [video for video, names in observations.items() if len(names) > 1]
        if repeated:
            notes.append(
                f"{self._table.path} has several observations of {some(repeated)}. The events of all of them count, "
                "so export only one if they code the same behaviours."
            )
        return notes


def _with_decimal_points(cells: list[str]) -> list[str]:
    """BORIS groups no thousands, so a comma is the decimal mark of a spreadsheet that saved the file."""
    return [cell.replace(",", ".") for cell in cells]


def _column_or_preamble(source: Source, table: Table, header: Header, name: str) -> list[str]:
    """Older tabular exports state the observation's facts once, in lines of `name, value` above the header."""
    values = table.optional_column(name)
    for line in source.headers:
        is_in_preamble = line.line < header.line and line.delimiter == header.delimiter
        if is_in_preamble and len(line.cells) > 1 and plain(line.cells[0]) == plain(name):
            return [value or line.cells[1].strip() for value in values]
    return values


def _unused_keys(table: Table, label_key: str) -> list[str]:
    """The columns that could tell events apart, such as subjects and modifiers, if their values do differ."""
    used = {*map(plain, [label_key, *AGGREGATED, *OLDER_TABULAR]), "subset", "split", "set"}
    candidates = [key for key in table.keys if plain(key) not in used and not plain(key).startswith(BOOKKEEPING)]
    return [key for key in candidates if table.keys.count(key) > 1 or len(set(table.column(key))) > 1]
