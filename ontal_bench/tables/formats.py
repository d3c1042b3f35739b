"""One table as Markdown, CSV or LaTeX. Whatever is in a cell stays text."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from tabulate import tabulate

from ontal_bench.errors import unknown

FORMATS = ("markdown", "csv", "latex")
Cell = str | int | float | None


@dataclass(frozen=True)
class Table:
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = field(default_factory=list)

    def render(self, style: str) -> str:
        if style not in FORMATS:
            raise unknown("format", style, FORMATS)
        if style == "csv":
            csv.writer(text := io.StringIO(), lineterminator="\n").writerows(
                [_defused(cell) if isinstance(cell, str) else cell for cell in row]
                for row in [self.headers, *self.rows]
            )
            return text.getvalue()
        cells = [[_plain(cell) for cell in row] for row in self.rows]
        if style == "latex":
            # A row that begins with [ or * would be read as an argument of the \\ before it.
            body = re.sub(r"(?m)^ ([\[*])", r" {}\1", tabulate(cells, self.headers, "latex", disable_numparse=True))
            return "\n".join([*(f"% {_plain(line)}" for line in (self.title, *self.notes)), body, ""])
        lines = [list(map(markdown_text, row)) for row in (self.headers, *cells)]
        body = "\n".join(f"| {' | '.join(row)} |" for row in (lines[0], ["---"] * len(lines[0]), *lines[1:]))
        return "\n\n".join([f"### {markdown_text(self.title)}", body, *map(markdown_text, self.notes)]) + "\n"


def markdown_text(text: str) -> str:
    """Also keeps addresses from becoming links."""
    escaped = re.sub(r"[\\`*_\[\]|~$]|:(?=//)|(?<=www)\.|(?<=\w)@", r"\\\g<0>", _plain(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _plain(cell: Cell) -> str:
    text = "" if cell is None else f"{cell:.1f}" if isinstance(cell, float) else str(cell)
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _defused(text: str) -> str:
    """Spreadsheets run a cell that begins like a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text
