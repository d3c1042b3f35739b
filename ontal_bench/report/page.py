"""`ontal-bench report`: one self-contained HTML page that shows where runs go wrong."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from ontal_bench.errors import UserError
from ontal_bench.files.segments import Segments
from ontal_bench.metrics.diagnosis import FATES, KINDS, diagnose
from ontal_bench.metrics.precision import average_precisions
from ontal_bench.metrics.scores import map_within
from ontal_bench.results.evaluation import FileScorer
from ontal_bench.results.protocols import protocol_of_result
from ontal_bench.results.records import Evaluation
from ontal_bench.results.scoring import Scored
from ontal_bench.results.store import read_run
from ontal_bench.storage import PathLike, atomic, visible_files

MAX_RUNS, MAX_VIDEOS, MAX_BARS, MAX_LANES = 50, 250, 2000, 6
SHOWN_PER_INSTANCE = 3
DEADLINE_FACTORS = (0, 0.1, 0.2, 0.4, 0.6, 0.8, 1, 1.5, 2)  # of the ranking deadline
LENGTH_GROUPS = 5


@dataclass(frozen=True)
class Run:
    name: str
    setting: str  # runs with the same ground truth and rules share a section, which this names
    scored: Scored[Evaluation]
    durations_s: dict[str, float]


def write_report(
    runs: Sequence[PathLike],
    out: PathLike = "report.html",
    *,
    annotations: PathLike | None = None,
    subset: str | None = None,
    protocol: str | None = None,
    class_ids: str | None = None,
    label_column: str | None = None,
    fps: float | None = None,
) -> dict[str, Any]:
    """`runs` are folders that `run` wrote; with `annotations`, they are any detector's prediction files."""
    if Path(out).suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out must name an .html file, not {out}.")
    files = [file for run in map(Path, runs) for file in ([run] if annotations else _result_files(run))]
    if not 1 <= len(files := list(dict.fromkeys(files))) <= MAX_RUNS:
        raise UserError(f"A report takes 1 to {MAX_RUNS} runs, and these are {len(files)}.")
    if annotations is None:
        loaded = list(map(_saved_run, files))
    else:
        scorer = FileScorer(Path(annotations), subset, protocol, label_column=label_column, fps=fps)
        loaded = [
            Run(str(file), Path(annotations).name, scorer.score_file(file, class_ids), _durations(scorer))
            for file in files
        ]
    by_truth, names = defaultdict(list), Counter((run.name, run.setting) for run in loaded)
    for run, file in zip(loaded, files, strict=True):
        name = run.name if names[run.name, run.setting] == 1 else f"{run.name} in {file.parent}"
        result = run.scored.result
        rules = (tuple(result.tiou), result.protocol.ranking_deadline_s)
        by_truth[result.annotations_hash, rules].append(replace(run, name=name))
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("page.html").render(
        sections=list(map(_section, by_truth.values())), kinds=KINDS, fates=FATES
    )
    with atomic(Path(out)) as scratch:
        scratch.write_text(page, encoding="utf-8")
    return {"path": str(out), "runs": [run.name for run in loaded]}


def _result_files(run: Path) -> list[Path]:
    if not (files := [run] if run.name == "result.json" else visible_files(run, "result.json")):
        raise UserError(f"{run} holds no finished run. For a prediction file, add --annotations.")
    return files


def _saved_run(file: Path) -> Run:
    record = read_run(file)
    scorer = FileScorer(file.with_name("annotations.json"), None, protocol_of_result(record))
    modified = ", modified" if record.modified else ""
    seed = "" if record.seed is None else f", seed {record.seed}"
    name = f"{record.method} ({record.preset}{modified}{seed})"
    synthetic = " (synthetic data)" if record.synthetic else ""
    part = f"{record.split} videos" if record.fold is None else f"fold {record.fold}"
    setting = f"{record.dataset}{synthetic}, {part}"
    return Run(name, setting, scorer.score_file(file.with_name("predictions.json"), "names"), _durations(scorer))


def _durations(scorer: FileScorer) -> dict[str, float]:
    return {name: facts.duration_s or 0 for name, facts in scorer.annotations.videos.items()}


def _section(runs: list[Run]) -> dict[str, Any]:
    first = runs[0].scored
    truth, ranking_s = first.matcher.truth, first.result.protocol.ranking_deadline_s
    lengths_s, deadlines_s = truth.end_s - truth.start_s, [ranking_s * factor for factor in DEADLINE_FACTORS]
    edges_s = np.unique(np.quantile(lengths_s, np.linspace(0, 1, LENGTH_GROUPS + 1), method="nearest").round(6))
    bounds_s = list(pairwise(edges_s)) or [(edges_s[0], edges_s[0])]
    length_group = edges_s[1:-1].searchsorted(lengths_s.round(6))

    views, timelines = [], {video: list[dict[str, Any]]() for video in sorted(runs[0].durations_s)[:MAX_VIDEOS]}
    for video, bars in _bars(truth, ["truth"] * len(truth)).items():
        timelines.get(video, []).append({"name": "truth", "bars": _in_lanes(bars[:MAX_BARS])})
    for run in runs:
        matcher, result = run.scored.matcher, run.scored.result
        kinds, fates = diagnose(matcher)
        views.append(
            {
                "name": run.name,
                "result": result,
                "ap": dict(zip(matcher.classes, average_precisions(matcher, [0.5]).plain[0].tolist(), strict=True)),
                "by_deadline": [map_within(matcher, result.tiou, seconds) for seconds in deadlines_s]
                if result.is_online
                else None,
                "kinds": Counter(kinds.tolist()),
                "fates": Counter(fates.tolist()),
                "by_length": [Counter(fates[length_group == group].tolist()) for group in range(len(bounds_s))],
            }
        )
        by_video, instances = _bars(matcher.detections, kinds.tolist()), Counter(truth.video)
        for video, rows in timelines.items():
            best = sorted(by_video.get(video, []), key=lambda bar: -bar["score"])
            shown = best[: min(MAX_BARS, max(20, SHOWN_PER_INSTANCE * instances[video]))]
            rows.append({"name": run.name, "bars": _in_lanes(shown), "hidden": len(best) - len(shown)})

    def span_s(video: str) -> float:
        ends = (max(bar["end"], bar["emitted"] or 0) for row in timelines[video] for bar in row["bars"])
        return runs[0].durations_s[video] or max(ends, default=0) or 1

    return {
        "title": runs[0].setting,
        "runs": views,
        "classes": Counter(truth.label),
        "deadlines_s": deadlines_s,
        "length_bounds_s": bounds_s,
        "videos": [{"name": video, "span_s": span_s(video), "rows": rows} for video, rows in timelines.items()],
        "hidden_videos": len(runs[0].durations_s) - len(timelines),
    }


def _bars(segments: Segments, kinds: Sequence[str]) -> dict[str, list[dict[str, Any]]]:
    by_video = defaultdict(list)
    for kind, (video, *values) in zip(kinds, segments.rows(), strict=True):
        by_video[video].append(
            dict(zip_longest(("label", "start", "end", "score", "emitted"), values)) | {"kind": kind}
        )
    return by_video


def _in_lanes(bars: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Overlapping bars go into separate lanes, as far as there are lanes."""
    ends_s = [-np.inf] * MAX_LANES
    for bar in (bars := sorted(bars, key=lambda bar: bar["start"])):
        bar["lane"] = next((lane for lane, end_s in enumerate(ends_s) if end_s <= bar["start"]), int(np.argmin(ends_s)))
        ends_s[bar["lane"]] = bar["end"]
    return bars
