"""An opened annotation or prediction file, as every format's reader sees it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ontal_bench.errors import UserError, some
from ontal_bench.files import tables, workbooks
from ontal_bench.files.fields import plain
from ontal_bench.files.text import WESTERN_ENCODING, looks_like_json, parse_json, read_spreadsheet_text, read_text


@dataclass
class Source:
    path: Path
    text: str
    label_column: str | None = None  # the user's choice of the column that holds the class
    fps: float | None = None  # the user's frame rate, for a file that counts in frames and states none
    sheet: str | None = None  # if the text comes from a workbook
    notes: list[str] = field(default_factory=list)  # what the user should know; readers add to it

    @cached_property
    def document(self) -> Any:
        """The parsed JSON, or None if the text is not JSON."""
        return parse_json(self.text, self.path) if looks_like_json(self.text) else None

    @cached_property
    def headers(self) -> list[tables.Header]:
        return [] if looks_like_json(self.text) else tables.possible_headers(self.text)

    def find_header(self, fits: Callable[[list[str]], bool]) -> tables.Header | None:
        """The first line whose cells fit, under any delimiter."""
        return next((header for header in self.headers if fits(header.cells)), None)

    def header_with(self, *names: str) -> tables.Header | None:
        """The first line that has all these columns, whatever their case and punctuation."""
        wanted = set(map(plain, names))
        for header, spellings in zip(self.headers, self._header_spellings, strict=True):
            if wanted <= spellings:
                return header
        return None

    @cached_property
    def _header_spellings(self) -> list[set[str]]:
        return [set(map(plain, header.cells)) for header in self.headers]

    def table(self, header: tables.Header) -> tables.Table:
        return tables.table_under(header, self.text, self.path, self.line_place, is_padded=self.sheet is not None)

    def line_place(self, line: int) -> str:
        if self.sheet is None:
            return f"{self.path}, line {line}"
        return f"{self.path}, sheet {self.sheet!r}, row {line}"

    def note_unused(self, keys: list[str], advice: str = "") -> None:
        if keys:
            self.notes.append(f"{self.path}: these columns are not used: {some(keys, 40)}. {advice}".strip())

    def refuse_label_column(self) -> None:
        """For a format that has one kind of label only."""
        if self.label_column is not None:
            raise tables.NoSuchColumn(self.path, self.label_column, [])


def open_source(
    path: Path, has_table: Callable[[Source], bool], label_column: str | None = None, fps: float | None = None
) -> Source:
    """Opens JSON, text or a workbook. Of a workbook, it takes the one sheet for which `has_table` holds."""
    if fps is not None and not 0 < fps < math.inf:
        raise UserError(f"--fps must be a positive number of frames a second, not {fps}.")
    suffix = Path(path.name.lower().removesuffix(".xz")).suffix
    if suffix == ".json":  # JSON is UTF-8 by definition
        return Source(path, read_text(path), label_column, fps)
    if suffix in workbooks.OTHER_WORKBOOK_SUFFIXES:
        raise UserError(f'{path} is a kind of workbook that we do not read. Save it as .xlsx or as "CSV UTF-8".')
    if suffix in workbooks.WORKBOOK_SUFFIXES:
        sheets = [Source(path, text, label_column, fps, name) for name, text in workbooks.read_sheets(path).items()]
        return _choose_sheet(path, sheets, has_table)

    text, encoding = read_spreadsheet_text(path)
    source = Source(path, text, label_column, fps)
    if encoding == WESTERN_ENCODING:
        source.notes.append(
            f'{path} is not UTF-8, and was read as Windows-1252. If names look wrong, save it as "CSV UTF-8".'
        )
    return source


def _choose_sheet(path: Path, sheets: list[Source], has_table: Callable[[Source], bool]) -> Source:
    fitting = [sheet for sheet in sheets if has_table(sheet)]
    if not fitting:
        raise UserError(f"{path} is an Excel workbook, but no sheet has a header that names video, start and end.")
    if len(fitting) > 1:
        raise UserError(
            f"{path} has several sheets with segments: {some(sheet.sheet for sheet in fitting)}. "
            'Join them, or save the one that you mean as "CSV UTF-8".'
        )
    chosen = fitting[0]
    others = [sheet.sheet for sheet in sheets if sheet is not chosen and sheet.text.strip()]
    if others:
        chosen.notes.append(f"{path}: only the sheet {chosen.sheet!r} is read, and not {some(others)}.")
    return chosen
