"""The numbers that papers report, from `leaderboards/published.csv`."""

import csv
from dataclasses import dataclass
from typing import Any

from ontal_bench.results.store import LEADERBOARDS

TIOUS = ("0.3", "0.4", "0.5", "0.6", "0.7")


@dataclass(frozen=True)
class Published:
    table: str
    dataset: str
    row: str
    backbone: str
    map: list[float | None]
    average: float | None
    inference_ms: float | None
    parameters_m: float | None
    source: str
    note: str

    @property
    def offline(self) -> bool:
        return self.row.endswith("(offline)")


def read_published() -> list[Published]:
    def parse(row: dict[str, Any]) -> Published:
        for key in (*TIOUS, "average", "inference_ms", "parameters_m"):
            row[key] = float(row[key]) if row[key] else None
        return Published(map=[row.pop(tiou) for tiou in TIOUS], **row)

    with (LEADERBOARDS / "published.csv").open(encoding="utf-8", newline="") as file:
        return list(map(parse, csv.DictReader(file)))
