"""The commands for videos and live features: `extract` and `stream`."""

import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ontal_bench.cli import options
from ontal_bench.cli.output import printable, report
from ontal_bench.errors import UserError

if TYPE_CHECKING:
    from ontal_bench.harness.model import Model
    from ontal_bench.harness.stream import Emission
    from ontal_bench.harness.video import LiveEmission

BACKBONE_HELP = "An image or video model on the Hugging Face hub, or a folder."
PRECISION_HELP = "bf16 and int8 (a ResNet on a CPU) are faster, and round more. A dataset folder keeps to one."
FEATURES_HELP = "A .npy array of shape (steps, width), or - for one feature a line on standard input."
VIDEO_HELP = (
    "A video file, a camera such as /dev/video0, an address such as rtsp://... or udp://..., or - for standard "
    "input. It needs a model trained on features from `extract`."
)


def extract(
    videos: Annotated[list[Path], Argument(help="Video files, or folders with them.")],
    out: Annotated[Path, Option(help="The dataset folder.")],
    backbone: Annotated[str, Option(help=BACKBONE_HELP)] = "microsoft/resnet-50",
    rate: Annotated[float, Option(help="Features a second.")] = 4,
    device: options.Device = "auto",
    precision: Annotated[str, Option(metavar="fp32|bf16|int8", help=PRECISION_HELP)] = "fp32",
    as_json: options.Json = False,
) -> None:
    """Turn videos into a dataset folder's features. Run again, it skips those that are done."""
    from ontal_bench.video import extraction

    outcome = extraction.extract(videos, out, backbone=backbone, rate_hz=rate, device=device, precision=precision)
    counts = ", ".join(f"{len(outcome[key])} {key}" for key in ("extracted", "reused", "failed"))
    report(outcome, as_json, lambda _: f"{counts} in {out}")
    if outcome["failed"]:
        raise UserError("\n".join(printable(cause) for cause in outcome["failed"].values()))


def stream(
    checkpoint: Annotated[Path, Option(help=options.CHECKPOINT_HELP)],
    features: Annotated[Path | None, Option(help=FEATURES_HELP)] = None,
    video: Annotated[str | None, Option(metavar="SOURCE", help=VIDEO_HELP)] = None,
    rate: Annotated[float | None, Option(help="Features a second. Default: that of the training videos.")] = None,
    method: Annotated[str | None, Option(metavar="NAME", help="Needed only for the authors' checkpoints.")] = None,
    changes: options.Changes = None,
    live: Annotated[bool, Option("--live", help="Compute a .npy file one step at a time, not in batches.")] = False,
    device: options.Device = "auto",
    precision: options.Precision = "fp32",
) -> None:
    """Print a JSON line for each instance as it is emitted."""
    has_one_input = (features is None) != (video is None)
    if not has_one_input or (video is not None and rate is not None):
        raise UserError("Give either --features, or --video, whose rate is always that of training.")
    from ontal_bench.experiments.weights import load_model
    from ontal_bench.harness.video import stream_video
    from ontal_bench.harness.wrapper import CANNOT_STREAM
    from ontal_bench.registry.entries import find_method

    if method is not None and find_method(method).offline:  # whatever the checkpoint is
        raise UserError(f"{method} {CANNOT_STREAM}")
    model = load_model(checkpoint, method, changes=options.parse_changes(changes), device=device, precision=precision)

    if video is not None:
        _print_lines(stream_video(model, video))
    elif features == Path("-"):
        _print_lines(_from_standard_input(model, rate))
    elif features is not None:
        _print_lines(_from_array(model, features, rate, live))


def _print_lines(emissions: Iterable["Emission | LiveEmission"]) -> None:
    for emission in emissions:
        print(json.dumps(emission._asdict()), flush=True)


def _from_standard_input(model: "Model", rate_hz: float | None) -> Iterator["Emission"]:
    from ontal_bench.files.feature_lines import read_feature_lines

    stream = model.open_stream(rate_hz)
    for feature in read_feature_lines(sys.stdin.buffer, model.feature_width):
        yield from stream.push(feature)
    yield from stream.finish()


def _from_array(model: "Model", path: Path, rate_hz: float | None, live: bool) -> Iterator["Emission"]:
    from ontal_bench.datasets.dataset import Video
    from ontal_bench.datasets.files import scan_file
    from ontal_bench.harness.stream import replay_video

    clock = model.open_stream(rate_hz).clock
    num_steps, width, _ = scan_file(path)
    expected_width = model.feature_width
    if width != expected_width:
        raise UserError(f"{path} has shape ({num_steps}, {width}), but the model takes (steps, {expected_width}).")
    for emissions in replay_video(model, Video(path.stem, (path,), num_steps, clock), live):
        yield from emissions
