"""Scoring protocols: which ground truth counts, at which thresholds and deadlines."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ontal_bench.errors import UserError, some, unknown
from ontal_bench.files.annotations import Annotations
from ontal_bench.files.segments import Segments, is_in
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
        annotations = annotations.only([name for name in annotations.videos if name not in self.excluded_videos])
        instances = annotations.instances
        ends_s = np.array([self.video_ends_s.get(video, np.inf) for video in instances.video])
        return replace(annotations, instances=instances.take(instances.start_s < ends_s))

    def mismatch(self, selected: Annotations) -> str | None:
        """Says so if this is not the ground truth that the protocol's published scores refer to."""
        found = len(set(selected.instances.video)), len(selected.instances)
        if self.videos is None or found == (self.videos, self.instances):
            return None
        return (
            f"Protocol {self.name} has {self.videos} videos and {self.instances} instances, but this ground "
            f"truth has {found[0]} and {found[1]}. The scores are not comparable with published ones."
        )

    def ground_truth(self, selected: Annotations) -> Segments:
        return selected.instances if self.frames_per_step is None else _from_step_labels(selected, self.frames_per_step)

    def record(self) -> dict[str, Any]:
        return {"name": self.name, "version": self.version, "ranking_deadline_s": self.ranking_deadline_s}


def protocol_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.yaml"))


def load_protocol(name: str) -> Protocol:
    if name not in protocol_names():
        raise unknown("protocol", name, protocol_names())
    return Protocol(name, **read_definition(FOLDER / f"{name}.yaml"))


def recognize_protocol(annotations: Annotations) -> Protocol:
    """THUMOS14 or MUSES if this is exactly their test set; otherwise the file is taken as it is."""
    known = (load_protocol(name) for name in ("thumos14", "muses"))
    return next((protocol for protocol in known if not protocol.mismatch(annotations)), load_protocol("default"))


def _from_step_labels(annotations: Annotations, frames_per_step: int) -> Segments:
    """Label each step with the classes that cover its middle, then take each run as an instance."""
    instances = annotations.instances
    if lacking := sorted({name for name in instances.video if not annotations.videos[name].fps}):
        raise UserError(
            f"{annotations.path} gives no frame rate for {some(lacking)}, and this protocol counts in frames. "
            "Use a file with `fps`, such as thumos14_v2.json."
        )
    rows = []
    for video in sorted(set(instances.video)):
        facts, runs = annotations.videos[video], list[list[Any]]()
        step_s = frames_per_step / (facts.fps or 1)
        last = np.inf if facts.frames is None else facts.frames // frames_per_step
        for _, label, start_s, end_s in sorted(instances.take(is_in(instances.video, [video])).rows()):
            first, stop = (min(np.floor(time_s / step_s + 0.5), last) for time_s in (start_s, end_s))
            if runs and runs[-1][0] == label and first <= runs[-1][2]:
                runs[-1][2] = max(runs[-1][2], stop)
            elif first < stop:
                runs.append([label, first, stop])
        rows += [(video, label, first * step_s, stop * step_s) for label, first, stop in runs]
    return Segments.from_rows(rows)
