"""The numbers that papers report, from `leaderboards/published.csv`."""

import csv
from dataclasses import dataclass
from pathlib import Path

from ontal_bench.errors import UserError
from ontal_bench.results.store import LEADERBOARDS, PUBLISHED_FILE

TIOUS = ("0.3", "0.4", "0.5", "0.6", "0.7")


@dataclass(frozen=True)
class Published:
    table: str  # of the MATR paper, or "other" for another paper's
    dataset: str
    row: str
    backbone: str
    map: list[float | None]  # at each of TIOUS
    average: float | None
    inference_ms: float | None
    parameters_m: float | None
    source: str
    note: str

    @property
    def offline(self) -> bool:
        return self.row.endswith("(offline)")


def read_published(folder: Path = LEADERBOARDS) -> list[Published]:
    """From a leaderboards folder. One without a file of its own gets the numbers that ship."""
    path = folder / PUBLISHED_FILE
    if not path.exists():
        path = LEADERBOARDS / PUBLISHED_FILE
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.DictReader(file, restval="")
        try:
            return [_parse(row) for row in reader]
        except (KeyError, ValueError, csv.Error) as error:
            raise UserError(
                f"{path}, line {reader.line_num}: a column is missing or is not a number ({error}). "
                f"Follow {LEADERBOARDS / PUBLISHED_FILE}."
            ) from error


def _parse(row: dict[str, str]) -> Published:
    def number(column: str) -> float | None:
        return float(row[column]) if row[column] else None

    return Published(
        table=row["table"],
        dataset=row["dataset"],
        row=row["row"],
        backbone=row["backbone"],
        map=[number(tiou) for tiou in TIOUS],
        average=number("average"),
        inference_ms=number("inference_ms"),
        parameters_m=number("parameters_m"),
        source=row["source"],
        note=row["note"],
    )
