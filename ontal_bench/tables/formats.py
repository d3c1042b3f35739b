"""One table as Markdown, CSV or LaTeX. Whatever is in a cell stays text."""

import csv
import html
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from tabulate import tabulate

from ontal_bench.errors import unknown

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

    def _latex(self) -> str:
        """A tabular, after the title and notes as comments."""
        comments = [f"% {_plain(line)}" for line in (self.title, *self.notes)]
        cells = [[_plain(cell) for cell in row] for row in self.rows]
        body = tabulate(cells, self.headers, "latex", disable_numparse=True)
        # A row that begins with [ or * would be read as an argument of the \\ before it.
        body = re.sub(r"(?m)^ ([\[*])", r" {}\1", body)
        return "\n".join([*comments, body, ""])

    def _markdown(self) -> str:
        rule = ["---"] * len(self.headers)
        lines = []
        for row in (self.headers, rule, *self.rows):
            cells = [markdown_text(_plain(cell)) for cell in row]
            lines.append(f"| {' | '.join(cells)} |")
        notes = [markdown_text(note) for note in self.notes]
        return "\n\n".join([f"### {markdown_text(self.title)}", "\n".join(lines), *notes]) + "\n"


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
