"""What `compare` and `reproduce` return, as text for a paper or a spreadsheet."""

from typing import Any

from ontal_bench.tables.comparing.presentation import Comparison
from ontal_bench.tables.formats import Table


def format_table(outcome: dict[str, Any], style: str = "markdown") -> str:
    """The result of `compare` or `reproduce` as "markdown", "csv" or "latex", as their `--format` prints it."""
    if "tables" in outcome:
        return "\n".join(Table(**table).render(style) for table in outcome["tables"])
    return Comparison.model_validate(outcome).table(exact=style == "csv").render(style)
