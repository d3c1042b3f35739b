"""The commands for videos and live features: `extract` and `stream`."""

import json
import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ontal_bench.cli import options
from ontal_bench.cli.output import report
from ontal_bench.errors import UserError

if TYPE_CHECKING:
    from ontal_bench.harness.model import Model
    from ontal_bench.harness.stream import Emission


def extract(
    videos: Annotated[list[Path], Argument(help="Video files, or folders with them.")],
    out: Annotated[Path, Option(help="The dataset folder.")],
    backbone: Annotated[
        str, Option(help="An image model on the Hugging Face hub, or a folder.")
    ] = "microsoft/resnet-50",
    rate: Annotated[float, Option(help="Features a second.")] = 4,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Turn videos into a dataset folder's features. Run again, it skips those that are done."""
    from ontal_bench.video import extraction as runner

    outcome = runner.extract(videos, out, backbone=backbone, rate_hz=rate, device=device)
    counts = ", ".join(f"{len(outcome[key])} {key}" for key in ("extracted", "reused", "failed"))
    report(outcome, as_json, lambda _: f"{counts} in {out}")
    if outcome["failed"]:
        raise UserError("\n".join(outcome["failed"].values()))


def stream(
    checkpoint: Annotated[Path, Option(help=options.CHECKPOINT_HELP)],
    features: Annotated[
        Path | None, Option(help="A .npy array of shape (steps, width), or - for one feature a line on standard input.")
    ] = None,
    video: Annotated[Path | None, Option(help="A video file, for a model trained on features from `extract`.")] = None,
    rate: Annotated[float | None, Option(help="Features a second. Default: that of the training videos.")] = None,
    method: Annotated[str | None, Option(metavar="NAME", help="Needed only for the authors' checkpoints.")] = None,
    changes: options.Changes = None,
    live: Annotated[bool, Option("--live", help="Compute a .npy file one step at a time, not in batches.")] = False,
    device: options.Device = "auto",
    precision: options.Precision = "fp32",
) -> None:
    """Print a JSON line for each instance as it is emitted."""
    if (features is None) == (video is None) or (video is not None and rate is not None):
        raise UserError("Give either --features, or --video, whose rate is always that of training.")
    from ontal_bench.experiments.weights import load_model
    from ontal_bench.harness.video import stream_video
    from ontal_bench.harness.wrapper import CANNOT_STREAM
    from ontal_bench.registry.entries import find_method

    if method is not None and find_method(method).offline:  # whatever the checkpoint is
        raise UserError(f"{method} {CANNOT_STREAM}")
    model = load_model(checkpoint, method, changes=options.parse_changes(changes), device=device, precision=precision)
    emissions = _from_features(model, features, rate, live) if features else stream_video(model, video or "")
    for emission in emissions:
        print(json.dumps(emission._asdict()), flush=True)


def _from_features(model: "Model", path: Path, rate_hz: float | None, live: bool) -> Iterator["Emission"]:
    from ontal_bench.datasets.dataset import Video
    from ontal_bench.datasets.files import scan_file
    from ontal_bench.files.feature_lines import read_feature_lines
    from ontal_bench.harness.stream import replay_video

    stream, expected = model.open_stream(rate_hz), model.feature_width
    if str(path) == "-":
        yield from chain.from_iterable(map(stream.push, read_feature_lines(sys.stdin.buffer, expected)))
        yield from stream.finish()
        return
    num_steps, width, _ = scan_file(path)
    if width != expected:
        raise UserError(f"{path} has shape ({num_steps}, {width}), but the model takes (steps, {expected}).")
    yield from chain.from_iterable(replay_video(model, Video(path.stem, (path,), num_steps, stream.clock), live))
