"""The videos of a section, worst first, each with its true instances and every run's detections along its time."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ontal_bench.files.segments import Segments
from ontal_bench.metrics.bootstrap import weighted_maps
from ontal_bench.metrics.diagnosis import within_budget
from ontal_bench.metrics.intervals import Mask
from ontal_bench.metrics.precision import class_rankings
from ontal_bench.report.runs import Run

MAX_VIDEOS = 250  # that are listed
MAX_BARS = 1500  # in one track
MAX_LANES = 6
# A track shows a video's surest detections: twice as many as it has instances, and at least 20.
SHOWN_PER_INSTANCE = 2
MIN_SHOWN = 20


class Bar(NamedTuple):
    label: str
    start_s: float
    end_s: float
    kind: str = "truth"
    score: float | None = None
    emitted_s: float | None = None
    is_over_budget: bool = False


class Standing(NamedTuple):
    """How one run did on one video."""

    not_found: int  # instances without a correct detection
    false: int  # detections within the budget that are not correct
    average_map: float | None  # of this video alone; None without instances

    @property
    def errors(self) -> int:
        return self.not_found + self.false


class Track(NamedTuple):
    lanes: list[list[Bar]]
    hidden: int  # bars that are not drawn


@dataclass(frozen=True)
class Video:
    name: str
    instances: int
    standings: list[Standing]  # by run
    tracks: list[Track]  # the truth, then each run; empty if the page has no room left
    span_s: float


def videos_by_errors(runs: Sequence[Run], room_for_bars: int) -> list[Video]:
    """Those with the most errors over all runs come first, and are drawn until `room_for_bars` is used up."""
    not_found = [Counter(run.matcher.truth.video[run.diagnosis.fates != "correct"]) for run in runs]
    false = [Counter(run.matcher.detections.video[_is_false(run)]) for run in runs]
    errors = sum([*not_found, *false], Counter())
    names = sorted(runs[0].durations_s, key=lambda name: (-errors[name], name))[:MAX_VIDEOS]
    maps = [_maps_by_video(run, names) for run in runs]
    truth = runs[0].matcher.truth
    true_rows = _rows_by_video(truth)
    detection_rows = [_rows_by_video(run.matcher.detections) for run in runs]
    budgets = [within_budget(run.matcher) for run in runs]

    videos = []
    for name in names:
        standings = [Standing(not_found[run][name], false[run][name], maps[run][name]) for run in range(len(runs))]
        instances = len(true_rows[name])
        tracks = []
        if room_for_bars > 0:
            bars = [Bar(truth.label[row], truth.start_s[row], truth.end_s[row]) for row in true_rows[name][:MAX_BARS]]
            tracks.append(Track(_in_lanes(bars), instances - len(bars)))
            for run, rows, budget in zip(runs, detection_rows, budgets, strict=True):
                tracks.append(_detection_track(run, rows[name], budget, instances))
        drawn = [bar for track in tracks for lane in track.lanes for bar in lane]
        room_for_bars -= len(drawn)
        latest_s = max((max(bar.end_s, bar.emitted_s or 0) for bar in drawn), default=0)
        videos.append(Video(name, instances, standings, tracks, runs[0].durations_s[name] or latest_s or 1))
    return videos


def _is_false(run: Run) -> Mask:
    return within_budget(run.matcher) & (run.diagnosis.kinds != "correct")


def _maps_by_video(run: Run, names: list[str]) -> dict[str, float | None]:
    matcher = run.matcher
    rankings = list(class_rankings(matcher, run.result.tiou, None))
    alone = np.equal.outer(np.array(names, dtype=object), np.array(matcher.videos, dtype=object)).astype(float)
    maps = weighted_maps(rankings, alone, budgeted=False)
    return {name: None if np.isnan(value) else float(value) for name, value in zip(names, maps, strict=True)}


def _rows_by_video(segments: Segments) -> defaultdict[str, list[int]]:
    rows = defaultdict(list)
    for row, video in enumerate(segments.video):
        rows[video].append(row)
    return rows


def _detection_track(run: Run, rows: list[int], is_within_budget: Mask, instances: int) -> Track:
    """Correct detections and those that count as errors come first, so that the track shows what its numbers say."""
    detections = run.matcher.detections
    kinds = run.diagnosis.kinds
    counted = {row for row in rows if is_within_budget[row] or kinds[row] == "correct"}
    best_first = sorted(rows, key=lambda row: (row not in counted, -detections.score[row]))
    shown = best_first[: min(MAX_BARS, max(MIN_SHOWN, SHOWN_PER_INSTANCE * instances, len(counted)))]
    bars = [
        Bar(
            label=detections.label[row],
            start_s=detections.start_s[row],
            end_s=detections.end_s[row],
            kind=kinds[row],
            score=detections.score[row],
            emitted_s=None if detections.emitted_s is None else detections.emitted_s[row],
            is_over_budget=not is_within_budget[row],
        )
        for row in shown
    ]
    return Track(_in_lanes(bars), len(rows) - len(bars))


def _in_lanes(bars: list[Bar]) -> list[list[Bar]]:
    """Overlapping bars go into separate lanes, as far as there are lanes."""
    lanes: list[list[Bar]] = []
    for bar in sorted(bars, key=lambda bar: bar.start_s):
        lane = next((lane for lane in lanes if lane[-1].end_s <= bar.start_s), None)
        if lane is not None:
            lane.append(bar)
        elif len(lanes) < MAX_LANES:
            lanes.append([bar])
        else:
            min(lanes, key=lambda lane: lane[-1].end_s).append(bar)
    return lanes or [[]]
