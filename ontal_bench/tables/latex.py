"""A LaTeX tabular that needs no package, and fits the page of an article. Whatever is in a cell stays text."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence

from tabulate import LATEX_ESCAPE_RULES, tabulate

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

PAGE_WIDTH_PT = 345  # of the text in the class `article` at 10 pt
USUAL_PADDING_PT = 6  # on each side of a column
TIGHT_PADDING_PT = 2
# The width of a digit in Computer Modern, by font size, largest first.
DIGIT_WIDTHS_PT = {"normalsize": 5.0, "small": 4.63, "footnotesize": 4.25, "scriptsize": 3.99}
THIN_LETTERS = " .,:;()[]'!|-fijlrtI"
MAX_UNBROKEN_LETTERS = 14  # a column with longer cells may be set as paragraphs


def tabular(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A table that is too wide gets stacked headers, then a smaller font, and at last line breaks in its long cells."""
    cells = [[_escaped(cell) for cell in row] for row in rows]
    columns = [[row[index] for row in rows] for index in range(len(headers))]
    widths = [_width([header, *column]) for header, column in zip(headers, columns, strict=True)]
    if sum(widths) * DIGIT_WIDTHS_PT["normalsize"] + 2 * USUAL_PADDING_PT * len(widths) <= PAGE_WIDTH_PT:
        return _environment(list(map(_escaped, headers)), cells)

    header_lines = [_stacked(header, column) for header, column in zip(headers, columns, strict=True)]
    widths = [_width([*lines, *column]) for lines, column in zip(header_lines, columns, strict=True)]
    room_pt = PAGE_WIDTH_PT - 2 * TIGHT_PADDING_PT * len(widths)
    fitting = [size for size, digit_pt in DIGIT_WIDTHS_PT.items() if sum(widths) * digit_pt <= room_pt]
    size = fitting[0] if fitting else "scriptsize"
    if not fitting:
        for index, width_pt in _paragraph_widths_pt(columns, widths, room_pt).items():
            for row in cells:
                row[index] = rf"\parbox[t]{{{width_pt}pt}}{{\raggedright {row[index]}\strut}}"

    stacks = [r"\shortstack[l]{" + r"\\{}".join(map(_escaped, lines)) + "}" for lines in header_lines]
    style = rf"\noindent{{\{size}\setlength{{\tabcolsep}}{{{TIGHT_PADDING_PT}pt}}%"
    return f"{style}\n{_environment(stacks, cells)}}}"


def _environment(headers: list[str], cells: list[list[str]]) -> str:
    body = tabulate(cells, headers, "latex_raw", disable_numparse=True)
    # A row that begins with [ or * would be read as an argument of the \\ before it.
    return re.sub(r"(?m)^ ([\[*])", r" {}\1", body)


def _stacked(header: str, column: list[str]) -> list[str]:
    """The header's words, in lines about as long as the column's cells."""
    letters = max(map(len, [*column, " "]))
    return textwrap.wrap(header, min(letters, MAX_UNBROKEN_LETTERS), break_long_words=False)


def _paragraph_widths_pt(columns: list[list[str]], widths: list[float], room_pt: float) -> dict[int, int]:
    """By column. Those with long cells get room for their longest word, and share what the others leave."""
    digit_pt = DIGIT_WIDTHS_PT["scriptsize"]
    word_widths = {}
    for index, column in enumerate(columns):
        if any(len(cell) > MAX_UNBROKEN_LETTERS for cell in column):
            word_widths[index] = _width([word for cell in column for word in cell.split()])
    least_width = sum(word_widths.get(index, width) for index, width in enumerate(widths))
    spare_share = max(0, room_pt / digit_pt - least_width) / max(1, sum(widths) - least_width)
    return {index: int(digit_pt * (word + spare_share * (widths[index] - word))) for index, word in word_widths.items()}


def _width(texts: list[str]) -> float:
    """Of the widest, in digits, and rather too much than too little."""
    return max((sum(map(_letter_width, text)) for text in texts), default=0)


def _letter_width(letter: str) -> float:
    if letter in THIN_LETTERS:
        return 0.75
    if letter.isdigit():
        return 1
    if letter in "mwMW%=+" or not letter.isascii():
        return 1.8
    return 1.5 if letter.isupper() else 1.06


def _escaped(text: str) -> str:
    letters = unicodedata.normalize("NFC", text)
    return "".join(LATEX_ESCAPE_RULES.get(letter) or _latex_letter(letter) for letter in letters)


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
