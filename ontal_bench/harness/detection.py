"""A model's detections in recorded videos."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ontal_bench.datasets.dataset import Video
from ontal_bench.errors import UserError, some
from ontal_bench.files.segments import Detections
from ontal_bench.harness.model import Model
from ontal_bench.harness.score_log import Scores
from ontal_bench.harness.stream import ClockedStream, Emission, feed_video
from ontal_bench.harness.wrapper import Detection
from ontal_bench.metrics.steps import StepScores
from ontal_bench.progress import progress


class Outputs(NamedTuple):
    detections: Detections
    step_scores: list[StepScores] | None  # None for a method that reports none


def refuse_unfit_videos(model: Model, videos: Sequence[Video]) -> None:
    for video in videos:
        model.refuse_unfit(video.num_steps, video.clock, f"Video {video.name!r}")


def detect(model: Model, videos: Sequence[Video]) -> Detections:
    return model_outputs(model, videos, keep_scores=False).detections


def model_outputs(model: Model, videos: Sequence[Video], keep_scores: bool = True) -> Outputs:
    """The detections and the step scores, from one pass over the videos."""
    refuse_unfit_videos(model, videos)
    title = "Localizing" if model.offline else "Streaming"
    rows = []
    scores_by_video = {}
    with progress(title, sum(video.num_steps for video in videos)) as advance:
        for video in videos:
            found, scores = _in_video(model, video, keep_scores)
            rows += [(video.name, *one) for one in found]
            if scores is not None:
                scores_by_video[video.name] = scores
            advance(video.num_steps)
    detections = Detections.from_rows(rows)
    step_scores = _of_every_video(model, videos, scores_by_video) if scores_by_video else None
    return Outputs(detections.offline() if model.offline else detections, step_scores)


def _in_video(model: Model, video: Video, keep_scores: bool) -> tuple[Sequence[Detection | Emission], Scores | None]:
    if model.offline:
        return model.localize_on(video.read(slice(None)), video.clock), None
    stream = ClockedStream(model, video.clock, keep_scores)
    emissions = list(chain.from_iterable(feed_video(stream, video)))
    return emissions, stream.step_scores()


def _of_every_video(model: Model, videos: Sequence[Video], reported: dict[str, Scores]) -> list[StepScores]:
    """A video that ends before its first tick has zeros. Leaving out any other would flatter the method."""
    unscored = [video for video in videos if video.name not in reported]
    skipped = [video.name for video in unscored if video.num_steps >= model.pooling_at(video.clock.rate_hz).steps]
    if skipped:
        raise UserError(f"The method reported step scores for some videos, but not for {some(skipped)}. Report all.")
    zeros = {video.name: np.zeros((video.num_steps, len(model.classes)), np.float32) for video in unscored}
    scores = reported | zeros
    return [StepScores(video.name, video.clock, scores[video.name]) for video in videos]
