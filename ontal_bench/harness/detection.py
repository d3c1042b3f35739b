"""A model's detections in recorded videos."""

from collections.abc import Iterable, Sequence
from itertools import chain

from ontal_bench.datasets.dataset import Video
from ontal_bench.files.segments import Detections
from ontal_bench.harness.model import Model
from ontal_bench.harness.stream import Emission, replay_video
from ontal_bench.harness.wrapper import Detection
from ontal_bench.progress import progress


def refuse_unfit_videos(model: Model, videos: Sequence[Video]) -> None:
    for video in videos:
        model.refuse_unfit(video.num_steps, video.clock, f"Video {video.name!r}")


def detect(model: Model, videos: Sequence[Video]) -> Detections:
    refuse_unfit_videos(model, videos)
    title = "Localizing" if model.offline else "Streaming"
    rows = []
    with progress(title, sum(video.num_steps for video in videos)) as advance:
        for video in videos:
            rows += [(video.name, *found) for found in _in_video(model, video)]
            advance(video.num_steps)
    detections = Detections.from_rows(rows)
    return detections.offline() if model.offline else detections


def _in_video(model: Model, video: Video) -> Iterable[Detection | Emission]:
    if model.offline:
        return model.localize_on(video.read(slice(None)), video.clock)
    return chain.from_iterable(replay_video(model, video))
