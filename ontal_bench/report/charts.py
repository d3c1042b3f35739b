"""Line charts, as the coordinates that the page draws: accuracy against deadline, and the training curves."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from ontal_bench.files.segments import Floats
from ontal_bench.metrics.deadline_curve import budgeted_curve, deadline_grid
from ontal_bench.report.runs import Run

MAX_POINTS = 120  # of a line
LOG_SCALE_FROM = 50  # the ratio of the largest loss to the smallest
LOG_SCALE_DECADES = 5  # at most
VALIDATION_NAMES = {"average_map": "mAP", "ranking_map": "ranking mAP"}


class Series(NamedTuple):
    name: str
    color: int
    x: Floats
    y: Floats


class Tick(NamedTuple):
    percent: float  # along its axis
    text: str


class Line(NamedTuple):
    name: str
    color: int
    points: str  # for an SVG polyline, in percent of the plotting area from its top left


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    lines: list[Line]


def deadline_chart(runs: Sequence[Run]) -> Chart | None:
    """None if no run is online."""
    online = {index: run for index, run in enumerate(runs) if run.result.is_online}
    if not online:
        return None
    late_delays_s = [run.result.p95_delay_s for run in online.values()]
    deadlines_s = deadline_grid(runs[0].result.protocol.ranking_deadline_s, late_delays_s)
    series = [
        Series(run.name, index, deadlines_s, budgeted_curve(run.matcher, run.result.tiou, deadlines_s))
        for index, run in online.items()
    ]
    return _chart("Budgeted mAP", "deadline (s)", series)


def training_charts(folder: Path | None) -> tuple[list[Chart], list[str]]:
    """A chart for each stage's losses and validation scores, and the names of the files that cannot be read."""
    charts: list[Chart] = []
    unreadable: list[str] = []
    if folder is None:
        return charts, unreadable
    for path in [*sorted(folder.glob("losses-*.csv")), *sorted(folder.glob("validation-*.csv"))]:
        kind, _, stage = path.stem.partition("-")
        try:
            series = _read_columns(path)
        except (ValueError, csv.Error):  # the rest of the page is still of use
            unreadable.append(path.name)
            continue
        if series:
            charts.append(_chart(f"{kind.capitalize()}: {stage}", "updates", series, may_be_log=kind == "losses"))
    return charts, unreadable


def _read_columns(path: Path) -> list[Series]:
    """Each column against the first. A long one is averaged over stretches of rows."""
    with path.open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))
    if len(rows) < 2:
        return []
    names = rows[0]
    values = np.array(rows[1:], dtype=float).reshape(len(rows) - 1, len(names))
    values = values[np.isfinite(values).all(axis=1)]
    if not values.size:
        return []
    stretches = np.array_split(values, min(MAX_POINTS, len(values)))
    updates, *columns = np.array([stretch.mean(axis=0) for stretch in stretches]).T
    named = [(name, column) for name, column in zip(names[1:], columns, strict=True) if name != "learning_rate"]
    return [
        Series(VALIDATION_NAMES.get(name, name), color, updates, column) for color, (name, column) in enumerate(named)
    ]


def _chart(title: str, x_label: str, series: list[Series], may_be_log: bool = False) -> Chart:
    """Both axes are scaled to the data, and x starts at 0."""
    all_y = np.concatenate([one.y for one in series])
    positive = all_y[all_y > 0]
    if may_be_log and all_y.min() >= 0 and positive.size and positive.max() > LOG_SCALE_FROM * positive.min():
        top = np.ceil(np.log10(positive.max()))
        bottom = max(np.floor(np.log10(positive.min())), top - LOG_SCALE_DECADES)
        series = [one._replace(y=np.log10(one.y.clip(min=10**bottom))) for one in series]
        y_levels = np.arange(bottom, top + 1)
        y_values = 10**y_levels
    else:
        y_levels = y_values = _round_levels(all_y.min(), all_y.max())
    last_x = max(one.x.max() for one in series) or 1.0
    x_levels = _round_levels(0, last_x)

    def percent_up(y: Floats) -> Floats:
        return 100 * (y - y_levels[0]) / (y_levels[-1] - y_levels[0])

    lines = []
    for one in series:
        points = [f"{100 * x / last_x:.1f},{100 - up:.1f}" for x, up in zip(one.x, percent_up(one.y), strict=True)]
        lines.append(Line(one.name, one.color, " ".join([points[0], *points])))  # so that one point is a dot
    x_ticks = [Tick(round(100 * x / last_x, 1), f"{x:g}") for x in x_levels if x <= last_x]
    y_ticks = [Tick(round(up, 1), f"{y:g}") for up, y in zip(percent_up(y_levels), y_values, strict=True)]
    return Chart(title, x_label, x_ticks, y_ticks, lines)


def _round_levels(low: float, high: float) -> Floats:
    """Round numbers that reach from `low` or below to `high` or above."""
    if np.isclose(low, high):
        high = low + 1
    return np.asarray(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high), dtype=float)
