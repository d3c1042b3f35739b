"""What the page says about runs that share their ground truth."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ontal_bench.files.segments import Segments
from ontal_bench.metrics.diagnosis import MATCH_IOU
from ontal_bench.metrics.intervals import Indices
from ontal_bench.metrics.precision import average_precisions
from ontal_bench.report.charts import Chart, deadline_chart, training_charts
from ontal_bench.report.confusion import Confusion, confusion_of
from ontal_bench.report.runs import Run
from ontal_bench.report.timelines import Video, videos_by_errors
from ontal_bench.results.records import Result

LENGTH_GROUPS = 5


@dataclass(frozen=True)
class RunView:
    name: str
    result: Result
    ap: dict[str, float]  # by class
    kinds: Counter[str]  # of its detections
    fates: Counter[str]  # of the true instances
    fates_by_length: list[Counter[str]]
    confusion: Confusion
    training: list[Chart]
    unreadable_logs: list[str]


@dataclass(frozen=True)
class Section:
    title: str
    runs: list[RunView]
    instances_by_class: Counter[str]
    length_bounds_s: list[tuple[float, float]]
    deadline_chart: Chart | None
    videos: list[Video]
    hidden_videos: int


def section_of(runs: list[Run], room_for_bars: int) -> Section:
    truth = runs[0].matcher.truth
    length_bounds_s, length_group = _length_groups(truth)
    videos = videos_by_errors(runs, room_for_bars)
    return Section(
        title=runs[0].setting,
        runs=[_view(run, length_group, len(length_bounds_s)) for run in runs],
        instances_by_class=Counter(truth.label),
        length_bounds_s=length_bounds_s,
        deadline_chart=deadline_chart(runs),
        videos=videos,
        hidden_videos=len(runs[0].durations_s) - len(videos),
    )


def _length_groups(truth: Segments) -> tuple[list[tuple[float, float]], Indices]:
    """Ranges of length that hold about equally many instances, and the range of each instance."""
    lengths_s = (truth.end_s - truth.start_s).round(6)
    quantiles = np.linspace(0, 1, LENGTH_GROUPS + 1)
    edges_s = np.unique(np.quantile(lengths_s, quantiles, method="nearest"))
    bounds_s = list(pairwise(edges_s)) or [(edges_s[0], edges_s[0])]
    return bounds_s, edges_s[1:-1].searchsorted(lengths_s)


def _view(run: Run, length_group: Indices, groups: int) -> RunView:
    kinds, fates = run.diagnosis
    [precisions] = average_precisions(run.matcher, [MATCH_IOU]).plain
    training, unreadable_logs = training_charts(run.training_folder)
    return RunView(
        name=run.name,
        result=run.result,
        ap=dict(zip(run.matcher.classes, precisions.tolist(), strict=True)),
        kinds=Counter(kinds.tolist()),
        fates=Counter(fates.tolist()),
        fates_by_length=[Counter(fates[length_group == group].tolist()) for group in range(groups)],
        confusion=confusion_of(run.matcher),
        training=training,
        unreadable_logs=unreadable_logs,
    )
