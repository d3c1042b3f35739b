"""One table as Markdown, CSV or LaTeX. Whatever is in a cell stays text."""

import csv
import html
import io
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

from tabulate import tabulate

from ontal_bench.errors import unknown

FORMATS = ("markdown", "csv", "latex")
Cell = str | int | float | None
# Markup, and the marks by which web and mail addresses would become links.
MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]|~$]|:(?=//)|(?<=www)\.|(?<=\w)@")
# What pdfLaTeX prints as it is, without any package. Accented letters are judged by their parts.
LATEX_LETTERS = "ßæÆøØœŒłŁ°±×÷µ·…–—‘’“”"  # noqa: RUF001
LATEX_ACCENTED = re.compile("[A-Za-z][\u0300-\u0303\u0308\u030a\u030c\u0327]")
LAST_ACCENTED_LETTER = "ž"
LATEX_MATH = {
    "|": r"|",
    "≤": r"\leq",
    "≥": r"\geq",
    "≈": r"\approx",
    "≠": r"\neq",
    "→": r"\to",
    "←": r"\gets",
    "∞": r"\infty",
    "✓": r"\surd",
    "\N{MINUS SIGN}": "-",
}
GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"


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
        body = "".join(map(_latex_letter, unicodedata.normalize("NFC", body)))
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


def _latex_letter(letter: str) -> str:
    """For what tabulate's escaping leaves: pdfLaTeX stops at most letters outside ASCII."""
    if letter in LATEX_MATH:
        return rf"\ensuremath{{{LATEX_MATH[letter]}}}"
    if letter in GREEK:
        name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
        return rf"\ensuremath{{\{name.title() if letter.isupper() else name}}}"
    is_accented = letter <= LAST_ACCENTED_LETTER and LATEX_ACCENTED.fullmatch(unicodedata.normalize("NFD", letter))
    if letter.isascii() or letter in LATEX_LETTERS or is_accented:
        return letter
    # XeLaTeX and LuaLaTeX, which define \Umathchar, take any letter. pdfLaTeX gets its code.
    return rf"{{\ifdefined\Umathchar {letter}\else [U+{ord(letter):04X}]\fi}}"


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
