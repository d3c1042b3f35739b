"""Accuracy against delay and against cost."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import matplotlib
from matplotlib.figure import Figure

if TYPE_CHECKING:
    from ontal_bench.tables.leaderboard import Entry

MARKERS = "osD^v"


def plot_trade_offs(entries: Sequence["Entry"], path: Path) -> None:
    with matplotlib.rc_context({"svg.hashsalt": "", "svg.fonttype": "none", "text.parse_math": False}):
        figure = Figure(figsize=(10, 3.8), layout="constrained")
        by_delay, by_cost = figure.subplots(1, 2, sharey=True)
        for index, entry in enumerate(sorted(entries, key=lambda entry: entry.name)):
            style = {"color": f"C{index % 10}", "marker": MARKERS[index % len(MARKERS) - index // 10], "s": 55}
            by_delay.scatter(entry.ranked["mean_delay_s"], entry.rank_score, label=entry.name, **style)
            by_cost.scatter(1000 * entry.results[0]["gflop_per_step"], entry.rank_score, **style)
        deadline_s = entries[0].overall["protocol"]["ranking_deadline_s"]
        by_delay.set(xlabel="Mean delay (s)", ylabel=f"mAP within {deadline_s:g} s")
        by_cost.set(xlabel="MFLOP per step", xscale="log")
        by_cost.xaxis.set_major_formatter("{x:g}")
        for axes in (by_delay, by_cost):
            axes.grid(alpha=0.3)
        figure.suptitle(f"{path.stem}, measured")
        figure.legend(loc="outside right center", frameon=False)
        figure.savefig(path, metadata={"Date": None})
