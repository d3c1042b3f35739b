"""Streaming a video file through a trained model."""

from collections.abc import Iterator
from pathlib import Path

from ontal_bench.errors import UserError
from ontal_bench.harness.model import Model
from ontal_bench.harness.stream import Emission
from ontal_bench.storage import PathLike
from ontal_bench.video.extraction import load_backbone, video_files


def stream_video(model: Model, video: PathLike) -> Iterator[Emission]:
    """Decode a video, and yield each instance as it is committed. The model must come from extracted features."""
    model.require_online()
    if model.backbone is None:
        raise UserError("This model was not trained on features from `ontal-bench extract`, so it needs --features.")
    [file], stream = video_files([Path(video)])[:1], model.open_stream()
    if (backbone := load_backbone(model.backbone.name, model.device)).record != model.backbone:
        raise UserError(f"The weights of {model.backbone.name} have changed since training. Extract and train again.")
    for features in backbone.features(file, stream.clock.rate_hz):
        yield from stream.replay(features)
    yield from stream.finish()
