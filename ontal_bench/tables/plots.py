"""Accuracy against delay, against cost and against the deadline."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from ontal_bench.tables.entries import Entry, Kind
from ontal_bench.tables.overall import RANKED_DATASETS, Contender
from ontal_bench.tables.rankings import ranking_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MARKERS = "osD^v"
BEST_OFFLINE = "best offline"
COLORS = 10  # in matplotlib's cycle
# The same numbers give the same file, and names stay text.
SVG_SETTINGS: dict[Any, Any] = {"svg.hashsalt": "", "svg.fonttype": "none", "text.parse_math": False}


@contextmanager
def _svg(path: Path, size_inches: tuple[float, float]) -> Iterator["Figure"]:
    """A figure that is written to `path` when the block ends."""
    import matplotlib  # only now, since checking the pages draws nothing
    from matplotlib.figure import Figure

    with matplotlib.rc_context(SVG_SETTINGS):
        figure = Figure(figsize=size_inches, layout="constrained")
        yield figure
        figure.savefig(path, format="svg", metadata={"Date": None})


def plot_trade_offs(entries: Sequence[Entry], dataset: str, path: Path) -> None:
    """Write an SVG of online entries that share a basis. Stale ones are hollow, and named so."""
    with _svg(path, (10, max(3.8, 0.6 + 0.23 * len(entries)))) as figure:  # the legend has a line for each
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


def plot_deadlines(everyone: Sequence[Contender], path: Path) -> None:
    """Write an SVG with a panel for the mean over the ranked datasets, and one for each of them."""
    online_methods = sorted(one.method for one in everyone if one.online)
    panels = {"Overall": RANKED_DATASETS} | {dataset: (dataset,) for dataset in RANKED_DATASETS}
    with _svg(path, (10, 7.4)) as figure:
        lines: dict[str, Any] = {}
        for axes, (title, datasets) in zip(figure.subplots(2, 3).flat, panels.items(), strict=True):
            present = [one for one in everyone if all(dataset in one.entries for dataset in datasets)]
            lines |= _draw_deadlines(axes, present, datasets, online_methods)
            axes.set_title(title)
        figure.supylabel("Budgeted mAP, measured", fontsize="medium")
        labels = [label for label in (*online_methods, BEST_OFFLINE) if label in lines]
        placing: dict[str, Any] = {"loc": "outside lower center", "ncols": 6, "frameon": False}
        figure.legend([lines[label] for label in labels], labels, **placing)


def _draw_deadlines(
    axes: "Axes", present: list[Contender], datasets: Sequence[str], online_methods: list[str]
) -> dict[str, Any]:
    """Each online method's mean curve over `datasets`, and the best offline score. Returns the lines by label."""
    lines = {}
    offline_scores = []
    for one in present:
        entries = [one.entries[dataset] for dataset in datasets]
        curves = [entry.curve for entry in entries if entry.curve is not None]
        if not one.online:
            offline_scores.append(fmean(entry.rank_score for entry in entries))
        elif len(curves) == len(entries):
            deadlines_s, scores = np.mean(curves, axis=0).T
            [lines[one.method]] = axes.plot(deadlines_s, scores, **_line_style(online_methods.index(one.method)))
    if offline_scores:
        lines[BEST_OFFLINE] = axes.axhline(max(offline_scores), color="black", linestyle="--", linewidth=1.1)
    if lines:
        axes.set_xlabel("Deadline (s)")
        axes.grid(alpha=0.3)
    else:
        axes.text(0.5, 0.5, "Not yet measured", ha="center", color="gray", transform=axes.transAxes)
        axes.set(xticks=[], yticks=[])
    return lines


def _line_style(index: int) -> dict[str, Any]:
    point = _style(index, hollow=False)
    dashes = "-" if index < COLORS else ":"
    return {"color": point["edgecolors"], "marker": point["marker"], "linestyle": dashes, "markersize": 3.5}


def _style(index: int, hollow: bool) -> dict[str, Any]:
    """Each round of the colours starts on another marker, so that no two methods look alike."""
    color_round, color_index = divmod(index, COLORS)
    color = f"C{color_index}"
    marker = MARKERS[(index - color_round) % len(MARKERS)]
    return {"edgecolors": color, "facecolors": "none" if hollow else color, "marker": marker, "s": 55}
