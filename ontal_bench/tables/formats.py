"""One table as Markdown, CSV or LaTeX. Whatever is in a cell stays text."""

import csv
import html
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ontal_bench.errors import unknown
from ontal_bench.tables.latex import tabular

FORMATS = ("markdown", "csv", "latex")
Cell = str | int | float | None
# Markup, and the marks by which web and mail addresses would become links.
MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]|~$]|:(?=//)|(?<=www)\.|(?<=\w)@")


@dataclass(frozen=True)
class Table:
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = field(default_factory=list)
    # Headers and rows in a narrower layout, for Markdown and LaTeX. CSV always has every column.
    printed: Sequence[Sequence[Cell]] | None = None

    @classmethod
    def of_filled_columns(cls, title: str, rows: Sequence[Mapping[str, Cell]], notes: Sequence[str] = ()) -> "Table":
        """From each row's cells by column. Columns and notes that are empty are left out."""
        columns = dict.fromkeys(header for row in rows for header in row)
        headers = [header for header in columns if any(row.get(header) is not None for row in rows)]
        return cls(title, headers, [[row.get(header) for header in headers] for row in rows], list(filter(None, notes)))

    def render(self, style: str) -> str:
        if style not in FORMATS:
            raise unknown("format", style, FORMATS)
        if style == "csv":
            return self._csv()
        if style == "latex":
            return self._latex()
        return self._markdown()

    def _csv(self) -> str:
        """Numbers keep all their digits. There is no title and no notes."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        for row in (self.headers, *self.rows):
            writer.writerow(_defused(cell) if isinstance(cell, str) else cell for cell in row)
        return text.getvalue()

    @property
    def _printed(self) -> list[list[str]]:
        """The headers, and then the rows."""
        return [[_plain(cell) for cell in row] for row in self.printed or (self.headers, *self.rows)]

    def _latex(self) -> str:
        """A tabular, after the title and notes as comments."""
        comments = [f"% {_plain(line)}" for line in (self.title, *self.notes)]
        headers, *rows = self._printed
        return "\n".join([*comments, tabular(headers, rows), ""])

    def _markdown(self) -> str:
        return f"### {markdown_text(self.title)}\n\n{self.markdown_body()}"

    def markdown_body(self) -> str:
        """Without the title."""
        headers, *rows = self._printed
        lines = [f"| {' | '.join(map(markdown_text, row))} |" for row in (headers, ["---"] * len(headers), *rows)]
        notes = [markdown_text(note) for note in self.notes]
        return "\n\n".join(["\n".join(lines), *notes]) + "\n"


def markdown_text(text: str) -> str:
    """Text that Markdown shows as it is."""
    escaped = MARKDOWN_SYNTAX.sub(r"\\\g<0>", _plain(text))
    return html.escape(escaped, quote=False)


def _plain(cell: Cell) -> str:
    """On one line, with one decimal."""
    if cell is None:
        return ""
    if isinstance(cell, float):
        return f"{cell:.1f}"
    return "".join(letter if letter.isprintable() else " " for letter in str(cell))


def _defused(text: str) -> str:
    """Spreadsheets run a cell that begins like a formula."""
    looks_like_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if looks_like_formula else text
