"""Excel workbooks. Each sheet becomes tab-separated text, and is then read like any other table."""

import csv
import datetime
import io
import warnings
import zipfile
from pathlib import Path
from typing import Any

from ontal_bench.errors import UserError
from ontal_bench.files.unpacking import MIB, read_bytes, unpacked_limit, unpacks_too_far

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
OTHER_WORKBOOK_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers")
MAX_WORKBOOK_BYTES = 128 * MIB  # unpacked; about half a million rows
MAX_SHEET_ROWS = 2**20  # as in Excel
SAVE_AS_CSV = 'Save the sheet as "CSV UTF-8".'


def read_sheets(path: Path) -> dict[str, str]:
    """The text of each visible sheet, by its name. A formula gives the value that Excel last stored for it."""
    from openpyxl import load_workbook

    content = read_bytes(path)
    limit = min(unpacked_limit(len(content)), MAX_WORKBOOK_BYTES)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            unpacked_bytes = sum(member.file_size for member in archive.infolist())  # zipfile never reads past these
        if unpacked_bytes > limit:
            raise unpacks_too_far(path, limit, SAVE_AS_CSV)
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which we do not read
            workbook = load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
            return _visible_sheets(workbook, path, limit)
    except UserError:
        raise
    except Exception as error:  # openpyxl raises many types for a damaged file
        raise UserError(f"{path} is not a readable Excel workbook: {error}. {SAVE_AS_CSV}") from error


def _visible_sheets(workbook: Any, path: Path, limit: int) -> dict[str, str]:
    sheets = {}
    characters = 0
    for sheet in workbook.worksheets:
        if sheet.sheet_state != "visible":
            continue
        sheet.reset_dimensions()  # the stated size can be wrong, and every row would be padded to it
        text = io.StringIO()
        writer = csv.writer(text, delimiter="\t", lineterminator="\n")
        width = 0
        for number, row in enumerate(sheet.iter_rows(), 1):
            # Cells share their strings and may lie far apart, so the text can be much larger than the archive.
            width = max(width, len(row))
            characters += width + writer.writerow(map(_cell_text, row))  # short rows are padded later
            if characters > limit or number > MAX_SHEET_ROWS:
                raise unpacks_too_far(path, limit, SAVE_AS_CSV)
        sheets[sheet.title] = text.getvalue()
    return sheets


def _cell_text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    # Excel takes a typed 1:05 for an hour and five minutes, and shows no seconds. As text, that time is refused.
    if isinstance(value, datetime.timedelta):
        shows_seconds = "s" in cell.number_format.lower()
        return str(value.total_seconds()) if shows_seconds else f"{value} (hours or minutes?)"
    return str(value).replace("\n", " ")  # so that a line of the text is a row of the sheet
