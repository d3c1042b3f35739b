"""The columns of the paper's tables and of users' tables: all for CSV, and a narrow layout for reading."""

from collections.abc import Sequence

from ontal_bench.tables.formats import Cell
from ontal_bench.tables.published import TIOUS
from ontal_bench.tables.uncertainty import AGAINST_LEADER, INTERVAL

Cells = dict[str, Cell]  # by column
STATUS = "measured status"
AVERAGE = "measured average"
RANKING = "measured ranking mAP"
RANKING_SD = "measured ranking SD"
INTERVAL_ENDS = ("measured interval low", "measured interval high")
VERDICT = "against leader"
SEEDS = "measured seeds"
TRIALS = "tuning trials"
COSTS = {"ms": "ms a step", "parameters (M)": "Parameters (M)"}  # with their printed names
# What a cell may say in place of a value, or as a status.
PUBLISHED_ONLY = "published only"
STALE = "stale"
STALE_TIMING = "stale timing"


def own_headers(rows: list[Cells], tious: Sequence[str]) -> list[str]:
    """Only the columns that have a value."""
    headers = ["Row", STATUS, *(f"measured {tiou}" for tiou in tious), AVERAGE, "measured SD", RANKING, RANKING_SD]
    headers += [f"measured {cost}" for cost in COSTS]
    return [header for header in headers if any(header in cells for cells in rows)]


def own_layout(rows: list[Cells], headers: list[str]) -> list[list[Cell]]:
    """Everything in a user's table is measured, so no header needs to say so."""
    short_headers: list[Cell] = [header.removeprefix("measured ") for header in headers]
    return [short_headers, *([cells.get(header) for header in headers] for cells in rows)]


def paper_headers(rows: list[Cells], tious: Sequence[str], timed: bool, with_difference: bool) -> list[str]:
    costs = list(COSTS) if timed else []
    headers = ["Row"]
    headers += [f"published {column}" for column in (*TIOUS, "average", *costs)]
    if any(STATUS in cells for cells in rows):
        headers.append(STATUS)
    headers += [f"measured {column}" for column in (*tious, "average", "SD")]
    headers += ["measured within deadline", "measured budgeted within deadline"]
    if with_difference:
        headers.append("difference")
    headers += [f"measured {column}" for column in costs]
    return [*headers, RANKING, *INTERVAL_ENDS, VERDICT, SEEDS, TRIALS]


def paper_layout(rows: list[Cells], tious: Sequence[str], timed: bool) -> list[list[Cell]]:
    """Headers, and for each row its published line above its measured one. Empty columns are left out.

    A timed table has its costs in place of the thresholds, as in the paper.
    """
    thresholds = {} if timed else {tiou: tiou for tiou in sorted({*TIOUS, *tious}, key=float)}
    columns = thresholds | {"average": "Average"} | (COSTS if timed else {})
    lines = []
    for cells in rows:
        row_lines = [*_published_line(cells, columns), _measured_line(cells, columns)]
        if "difference" in cells:
            row_lines.append({"Source": "difference", "Average": cells["difference"]})
        row_lines[0]["Row"] = cells["Row"]
        lines += row_lines

    headers = ["Row", "Source", *columns.values(), "Ranking mAP", INTERVAL, AGAINST_LEADER]
    filled = [header for header in headers if any(line.get(header) is not None for line in lines)]
    return [list(filled), *([line.get(header) for header in filled] for line in lines)]


def _published_line(cells: Cells, columns: dict[str, str]) -> list[Cells]:
    """One line, or none."""
    values = {header: cells.get(f"published {column}") for column, header in columns.items()}
    if all(value is None for value in values.values()):
        return []
    return [{"Source": "published", **values}]


def _measured_line(cells: Cells, columns: dict[str, str]) -> Cells:
    line = {header: cells.get(f"measured {column}") for column, header in columns.items()}
    if isinstance(cells[AVERAGE], str):  # why there is no value
        return line | {"Source": cells[AVERAGE], "Average": None}
    low, high = (cells.get(end) for end in INTERVAL_ENDS)
    return line | {
        "Source": f"measured, {cells[STATUS]}" if STATUS in cells else "measured",
        "Ranking mAP": cells.get(RANKING),
        INTERVAL: None if low is None else f"{low:.1f} to {high:.1f}",
        AGAINST_LEADER: cells.get(VERDICT),
    }
