"""The commands that run a method: `run`, `stream` and `speed`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from ontal_bench.cli import options
from ontal_bench.cli.output import report, score_table, table
from ontal_bench.errors import UserError

CHECKPOINT_HELP = "A weights.safetensors file, a run folder with one, or the authors' .pth file."


def run(
    method: options.Method,
    dataset: options.Dataset,
    preset: options.Preset = None,
    fold: options.Fold = None,
    seed: Annotated[list[int] | None, Option(help="Repeatable. Default: 0.")] = None,
    changes: options.Changes = None,
    checkpoint: Annotated[Path | None, Option(help=f"Skip training. {CHECKPOINT_HELP}")] = None,
    split: Annotated[str, Option(metavar="test|validation", help="validation holds out training videos.")] = "test",
    max_videos: Annotated[int | None, Option(help="Use this many training and test videos, for a trial.")] = None,
    device: options.Device = "auto",
    precision: options.Precision = "fp32",
    data_root: options.DataRoot = None,
    out: Annotated[Path | None, Option(help="Default: a folder under ./runs named after the settings.")] = None,
    as_json: options.Json = False,
) -> None:
    """Train a method, stream the test videos through it, and score it.

    Run again, it resumes or reuses what is in --out.
    """
    from ontal_bench.runner import run as runner
    from ontal_bench.training import processes

    summary = runner.run(
        method,
        dataset,
        preset=preset,
        fold=fold,
        seeds=seed or (),
        changes=options.parse_changes(changes),
        checkpoint=checkpoint,
        split=split,
        max_videos=max_videos,
        device=device,
        precision=precision,
        data_root=data_root,
        out=out,
    )
    if not processes.rank():
        report(summary, as_json, _describe_run)


def _describe_run(summary: dict[str, Any]) -> str:
    def name(result: dict[str, Any]) -> str:
        return ", ".join(f"{key} {result[key]}" for key in ("fold", "seed") if result[key] is not None)

    rows = [(name(result), result) for result in summary["folds"]]
    if len(rows) > 1:
        rows.append(("mean", summary))
        if summary["without_fold_1"] and any(result["fold"] == 1 for result in summary["folds"]):
            rows.append(("without fold 1", summary["without_fold_1"]))
    title = (
        f"{summary['method']} ({summary['preset']}{', modified' * summary['modified']}) on {summary['dataset']}"
        f"{' (synthetic data)' * summary['synthetic']}, {summary['split']} videos"
    )
    saved = [f"Saved in {result['folder']}" for result in summary["folds"]]
    return "\n".join([title, score_table(rows, summary["tiou"]), *saved])


def stream(
    checkpoint: Annotated[Path, Option(help=CHECKPOINT_HELP)],
    features: Annotated[Path, Option(help="A .npy array of shape (steps, width).")],
    rate: Annotated[float, Option(help="Features a second.")],
    method: Annotated[str | None, Option(metavar="NAME", help="Needed only for the authors' checkpoints.")] = None,
    changes: options.Changes = None,
    live: Annotated[bool, Option("--live", help="Compute one step at a time instead of in batches.")] = False,
    device: options.Device = "auto",
    precision: options.Precision = "fp32",
) -> None:
    """Print a JSON line for each instance as it is emitted."""
    from ontal_bench.datasets.dataset import Clock, Video
    from ontal_bench.datasets.files import scan_file
    from ontal_bench.harness.stream import replay_video
    from ontal_bench.runner.weights import load_model

    num_steps, width, _ = scan_file(features)
    model = load_model(checkpoint, method, changes=options.parse_changes(changes), device=device, precision=precision)
    if width != (expected := model.method.task.feature_width):
        raise UserError(f"{features} has shape ({num_steps}, {width}), but {checkpoint} takes (steps, {expected}).")
    video = Video(features.stem, (features,), num_steps, Clock(rate, model.clip_steps))
    for emissions in replay_video(model, video, live):
        for emission in emissions:
            print(json.dumps(emission._asdict()), flush=True)


def speed(
    method: options.Method,
    dataset: options.Dataset,
    preset: options.Preset = None,
    changes: options.Changes = None,
    device: options.Device = "auto",
    precision: options.Precision = "fp32",
    seconds: Annotated[float, Option(help="How long each timing runs.")] = 3,
    training: Annotated[bool, Option(help="Time training too.")] = True,
    streams: Annotated[int, Option(help="How many live streams to advance in one call.")] = 16,
    with_backbone: Annotated[bool, Option("--with-backbone", help="Also time a step after a ResNet-50.")] = False,
    as_json: options.Json = False,
) -> None:
    """Measure latency, throughput, memory, operations and parameters.

    It needs no data files: the dataset only sets the sizes.
    """
    from ontal_bench.runner.speed import measure_speed

    measured = measure_speed(
        method,
        dataset,
        preset=preset,
        changes=options.parse_changes(changes),
        device=device,
        precision=precision,
        seconds=seconds,
        training=training,
        streams=streams,
        with_backbone=with_backbone,
    )
    report(measured, as_json, _describe_speed)


def _describe_speed(speed: dict[str, Any]) -> str:
    hardware, live, training = speed["hardware"], speed["live_step_ms"], speed["training"] or {}
    many = speed["many_streams"]
    rows = [
        ("live step, median (ms)", live["median"]),
        (f"live step, 99th percentile of {live['steps']} (ms)", live["p99"]),
        (f"a step of {many['streams']} streams, median (ms)", many["median_ms"]),
        *(
            (f"live step with backbone on the {part.replace('_', ' ')} (ms)", speed["with_backbone_ms"][part])
            for part in ("whole_segment", "new_frame")
            if "with_backbone_ms" in speed
        ),
        ("replay (steps/s)", speed["replay_steps_per_s"]),
        ("training (samples/s)", training.get("samples_per_s")),
        ("peak memory, streaming (MiB)", speed["peak_memory_mib"]),
        ("peak memory, training (MiB)", training.get("peak_memory_mib")),
        ("operations per step (GFLOP)", f"{speed['gflop_per_step']:.4g}"),
        ("parameters", f"{speed['parameters']:,}"),
        *((f"- {module}", f"{count:,}") for module, count in speed["parameters_by_module"].items()),
    ]
    machine = hardware["gpu"] or f"{hardware['cpu']}, {hardware['threads']} threads"
    title = (
        f"{speed['method']} ({speed['preset']}{', modified' * speed['modified']}) at the sizes of {speed['dataset']}"
    )
    return f"{title}: {speed['inputs']}\n{machine}, {speed['precision']}\n{table(rows)}"


def gpu_check(
    method: Annotated[list[str] | None, Option(metavar="NAME", help="Repeatable. Default: all.")] = None,
    device: options.Device = "cuda",
    seconds: Annotated[float, Option(help="How long each timing runs.")] = 1,
    out: Annotated[Path, Option(help="The folder for the result, which is named after the card.")] = Path(),
    as_json: options.Json = False,
) -> None:
    """Check each method on a GPU against the CPU, then time it. Exits with 1 if a check fails."""
    from ontal_bench.runner.gpu_check import check_gpu

    outcome = check_gpu(method, device, seconds, out)
    report(outcome, as_json, _describe_gpu_check)
    raise Exit(0 if outcome["passed"] else 1)


def _describe_gpu_check(outcome: dict[str, Any]) -> str:
    checks = [(name, c["problem"] or "ok", *c["demo_map"].values()) for name, c in outcome["checks"].items()]
    timings = [
        (
            name,
            t["precision"],
            t["live_step_ms"]["median"],
            t["replay_steps_per_s"],
            (t["training"] or {}).get("samples_per_s"),
        )
        for name, t in outcome["timings"].items()
    ]
    return "\n\n".join(
        [
            table(checks, ["method", "float64 log", "CPU mAP", "GPU fp32", "GPU bf16"]),
            table(timings, ["timing", "precision", "live ms", "replay steps/s", "training samples/s"]),
        ]
    )
