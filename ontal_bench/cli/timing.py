"""`ontal-bench speed` and `ontal-bench gpu-check`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from ontal_bench.cli import options
from ontal_bench.cli.output import report, table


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
    from ontal_bench.speed.measure import measure_speed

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
    hardware = speed["hardware"]
    live = speed["live_step_ms"]
    many = speed["many_streams"]
    training = speed["training"] or {}
    rows = []
    if live:  # an offline method has no live steps
        rows += [
            ("live step, median (ms)", live["median"]),
            (f"live step, 99th percentile of {live['steps']} (ms)", live["p99"]),
            (f"a step of {many['streams']} streams, median (ms)", many["median_ms"]),
        ]
    rows += [
        *(
            (f"live step with backbone on the {part.replace('_', ' ')} (ms)", speed["with_backbone_ms"][part])
            for part in ("whole_segment", "new_frame")
            if "with_backbone_ms" in speed
        ),
        ("replay (steps/s)" if live else "whole videos (steps/s)", speed["replay_steps_per_s"]),
        *(
            (f"training {stage['stage']} in {training['precision']} (samples/s)", stage["samples_per_s"])
            for stage in training.get("stages", ())
        ),
        ("peak memory, inference (MiB)", speed["peak_memory_mib"]),
        ("peak memory, training (MiB)", training.get("peak_memory_mib")),
        ("operations per step (GFLOP)", f"{speed['gflop_per_step']:.4g}"),
        ("parameters", f"{speed['parameters']:,}"),
        *((f"- {module}", f"{count:,}") for module, count in speed["parameters_by_module"].items()),
    ]
    machine = hardware["gpu"] or f"{hardware['cpu']}, {hardware['threads']} threads"
    preset = f"{speed['preset']}, modified" if speed["modified"] else speed["preset"]
    title = f"{speed['method']} ({preset}) at the sizes of {speed['dataset']}"
    precision = speed["precision"]
    if "int8_share" in speed:
        precision += f" for {speed['int8_share']:.0%} of the parameters"
    return f"{title}: {speed['inputs']}\n{machine}, {precision}\n{table(rows)}"


def gpu_check(
    method: Annotated[list[str] | None, Option(metavar="NAME", help="Repeatable. Default: all.")] = None,
    device: options.Device = "cuda",
    seconds: Annotated[float, Option(help="How long each timing runs.")] = 1,
    out: Annotated[Path, Option(help="The folder for the result, which is named after the card.")] = Path(),
    as_json: options.Json = False,
) -> None:
    """Check each method on a GPU against the CPU, then time it. Exits with 1 if a check fails."""
    from ontal_bench.speed.gpu_check import TimedRow, check_gpu
    from ontal_bench.tables.plans import load_table

    rows = [TimedRow(row.name, str(row.method), row.changes) for name in ("7", "4") for row in load_table(name).rows]
    outcome = check_gpu(method, rows, device, seconds, out)
    report(outcome, as_json, _describe_gpu_check)
    raise Exit(0 if outcome["passed"] else 1)


def _describe_gpu_check(outcome: dict[str, Any]) -> str:
    checks = [(name, c["problem"] or "ok", *c["demo_map"].values()) for name, c in outcome["checks"].items()]
    timings = [
        (
            name,
            t["precision"],
            (t["live_step_ms"] or {}).get("median"),
            t["replay_steps_per_s"],
            (t["training"] or {}).get("samples_per_s"),
        )
        for name, t in outcome["timings"].items()
    ]
    return "\n\n".join(
        [
            table(checks, ["method", "float64 log", "CPU mAP", "GPU fp32", "GPU bf16"]),
            table(timings, ["timing", "precision", "live ms", "replay steps/s", "first stage samples/s"]),
        ]
    )
