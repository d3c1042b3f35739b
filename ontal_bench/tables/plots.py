"""Accuracy against delay and against cost."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from ontal_bench.tables.entries import Entry, Kind
from ontal_bench.tables.rankings import ranking_name

MARKERS = "osD^v"
COLORS = 10  # in matplotlib's cycle
# The same numbers give the same file, and names stay text.
SVG_SETTINGS: dict[Any, Any] = {"svg.hashsalt": "", "svg.fonttype": "none", "text.parse_math": False}


def plot_trade_offs(entries: Sequence[Entry], dataset: str, path: Path) -> None:
    """Write an SVG of online entries that share a basis. Stale ones are hollow, and named so."""
    with matplotlib.rc_context(SVG_SETTINGS):
        figure = Figure(figsize=(10, 3.8), layout="constrained")
        by_delay, by_cost = figure.subplots(1, 2, sharey=True)
        for index, entry in enumerate(sorted(entries, key=lambda entry: entry.name)):
            is_stale = entry.kind is Kind.STALE
            label = f"{entry.name}, stale" if is_stale else entry.name
            style = _style(index, hollow=is_stale)
            # A method that finds nothing has no delay. It then has no point, but keeps its place in the legend.
            delay_s = entry.ranked.mean_delay_s
            by_delay.scatter(math.nan if delay_s is None else delay_s, entry.rank_score, label=label, **style)
            gflop = entry.first_run.gflop_per_step if entry.first_run else None
            if gflop:
                by_cost.scatter(1000 * gflop, entry.rank_score, **style)

        by_delay.set(xlabel="Mean delay (s)", ylabel=ranking_name(entries[0]))
        by_cost.set(xlabel="MFLOP per step", xscale="log")
        by_cost.xaxis.set_major_formatter("{x:g}")
        for axes in (by_delay, by_cost):
            axes.grid(alpha=0.3)
        figure.suptitle(f"{dataset}, measured")
        figure.legend(loc="outside right center", frameon=False)
        figure.savefig(path, format="svg", metadata={"Date": None})


def _style(index: int, hollow: bool) -> dict[str, Any]:
    """Each round of the colours starts on another marker, so that no two methods look alike."""
    color_round, color_index = divmod(index, COLORS)
    color = f"C{color_index}"
    marker = MARKERS[(index - color_round) % len(MARKERS)]
    return {"edgecolors": color, "facecolors": "none" if hollow else color, "marker": marker, "s": 55}
