"""Scoring protocols: which ground truth counts, at which thresholds and deadlines."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ontal_bench.datasets.catalog import Definition
from ontal_bench.errors import UserError, some, unknown
from ontal_bench.files.annotations import Annotations, VideoFacts
from ontal_bench.files.segments import Segments
from ontal_bench.results.records import Ranked
from ontal_bench.storage import RESOURCES, read_definition

FOLDER = RESOURCES / "protocols" / "scoring"


@dataclass(frozen=True)
class Protocol:
    name: str
    version: int
    summary: str
    tiou: list[float] = field(default_factory=lambda: [0.3, 0.4, 0.5, 0.6, 0.7])
    deadlines_s: list[float] = field(default_factory=lambda: [1, 2, 5])
    ranking_deadline_s: float = 5
    subset: str | None = None  # where the test set is not called "test"
    excluded_videos: list[str] = field(default_factory=list)  # their instances and detections are dropped
    video_ends_s: dict[str, float] = field(default_factory=dict)  # instances that start later are dropped
    frames_per_step: int | None = None  # rebuild the instances from labels on steps of this many frames
    videos: int | None = None  # how many the test set has, counting those with instances
    instances: int | None = None  # how many it has, before any rebuilding

    def select(self, annotations: Annotations) -> Annotations:
        """The videos and instances that this protocol keeps."""
        kept_videos = [name for name in annotations.videos if name not in self.excluded_videos]
        annotations = annotations.only(kept_videos)
        instances = annotations.instances
        ends_s = np.array([self.video_ends_s.get(video, np.inf) for video in instances.video])
        return replace(annotations, instances=instances.take(instances.start_s < ends_s))

    def mismatch(self, selected: Annotations) -> str | None:
        """Says so if this is not the ground truth that the protocol's published scores refer to."""
        videos = len(set(selected.instances.video))
        instances = len(selected.instances)
        if self.videos is None or (videos, instances) == (self.videos, self.instances):
            return None
        return (
            f"Protocol {self.name} has {self.videos} videos and {self.instances} instances, but this ground "
            f"truth has {videos} and {instances}. The scores are not comparable with published ones."
        )

    def ground_truth(self, selected: Annotations) -> Segments:
        """The instances that detections are matched with."""
        if self.frames_per_step is None:
            return selected.instances
        return _from_step_labels(selected, self.frames_per_step)

    def record(self) -> dict[str, Any]:
        """What a result says about its protocol."""
        return {"name": self.name, "version": self.version, "ranking_deadline_s": self.ranking_deadline_s}

    def with_stated(
        self, tiou: list[float] | None, deadlines_s: list[float] | None, ranking_deadline_s: float | None
    ) -> "Protocol":
        """With the thresholds and deadlines of a dataset folder or a stored result. None keeps the protocol's own."""
        return replace(
            self,
            tiou=tiou or self.tiou,
            deadlines_s=deadlines_s or self.deadlines_s,
            ranking_deadline_s=self.ranking_deadline_s if ranking_deadline_s is None else ranking_deadline_s,
        )


def protocol_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.yaml"))


def load_protocol(name: str) -> Protocol:
    if name not in protocol_names():
        raise unknown("protocol", name, protocol_names())
    return Protocol(name, **read_definition(FOLDER / f"{name}.yaml"))


def protocol_of_dataset(dataset: Definition, name: str | None = None) -> Protocol:
    """The dataset's own or the named one, with the thresholds and deadlines that a user's folder states."""
    protocol = load_protocol(name or dataset.protocol)
    return protocol.with_stated(dataset.tiou, dataset.deadlines_s, dataset.ranking_deadline_s)


def protocol_of_result(result: Ranked) -> Protocol:
    """Today's version of a result's protocol, with the thresholds and deadlines that the result was scored at."""
    recorded = result.protocol
    return load_protocol(recorded.name).with_stated(result.tiou, recorded.deadlines_s, recorded.ranking_deadline_s)


def recognize_protocol(annotations: Annotations) -> Protocol:
    """THUMOS14 or MUSES if this is exactly their test set; otherwise the file is taken as it is."""
    for name in ("thumos14", "muses"):
        protocol = load_protocol(name)
        if protocol.mismatch(annotations) is None:
            return protocol
    return load_protocol("default")


@dataclass
class _Run:
    """Consecutive steps with one label."""

    video: str
    label: str
    first_step: float
    stop_step: float


def _from_step_labels(annotations: Annotations, frames_per_step: int) -> Segments:
    """Label each step with the classes that cover its middle, then take each run as an instance."""
    lacking = sorted({name for name in annotations.instances.video if not annotations.videos[name].fps})
    if lacking:
        raise UserError(
            f"{annotations.path} gives no frame rate for {some(lacking)}, and this protocol counts in frames. "
            "Use a file with `fps`, such as thumos14_v2.json."
        )

    runs: list[_Run] = []
    for video, label, start_s, end_s in sorted(annotations.instances.rows()):
        facts = annotations.videos[video]
        first_step = _nearest_step_edge(start_s, facts, frames_per_step)
        stop_step = _nearest_step_edge(end_s, facts, frames_per_step)
        last = runs[-1] if runs else None
        if last is not None and (last.video, last.label) == (video, label) and first_step <= last.stop_step:
            last.stop_step = max(last.stop_step, stop_step)
        elif first_step < stop_step:
            runs.append(_Run(video, label, first_step, stop_step))

    rows = []
    for run in runs:
        step_s = _step_s(annotations.videos[run.video], frames_per_step)
        rows.append((run.video, run.label, run.first_step * step_s, run.stop_step * step_s))
    return Segments.from_rows(rows)


def _step_s(facts: VideoFacts, frames_per_step: int) -> float:
    assert facts.fps is not None
    return frames_per_step / facts.fps


def _nearest_step_edge(time_s: float, facts: VideoFacts, frames_per_step: int) -> float:
    """At most the end of the video's last whole step."""
    edge = float(np.floor(time_s / _step_s(facts, frames_per_step) + 0.5))
    if facts.frames is None:
        return edge
    return min(edge, facts.frames // frames_per_step)
