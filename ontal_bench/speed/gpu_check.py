"""`ontal-bench gpu-check`: every method on a GPU against the CPU, and then its timings."""

import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ontal_bench.auditing.checks import Checks, difference
from ontal_bench.datasets.catalog import find_dataset
from ontal_bench.datasets.dataset import Split
from ontal_bench.datasets.splits import load_split
from ontal_bench.experiments.fitting import briefly_trained
from ontal_bench.hardware import choose_device, describe_hardware
from ontal_bench.harness.detection import detect
from ontal_bench.harness.model import Model
from ontal_bench.harness.pooling import Features
from ontal_bench.progress import note
from ontal_bench.registry.catalog import listings
from ontal_bench.registry.entries import find_method
from ontal_bench.results.protocols import load_protocol
from ontal_bench.results.scoring import Scorer
from ontal_bench.speed.measure import measure_speed
from ontal_bench.storage import write_json

FORMAT_VERSION = 1
UPDATES = 400
VIDEOS = 4


class TimedRow(NamedTuple):
    """A row of one of the paper's tables of inference time."""

    name: str
    method: str
    changes: dict[str, Any]


def check_gpu(
    methods: Sequence[str] | None, rows: Sequence[TimedRow], device: str, seconds: float, out: Path
) -> dict[str, Any]:
    """The result file is rewritten after every item, so an interrupted check keeps what it has."""
    chosen = choose_device(device)
    split = load_split(find_dataset("demo"))
    names = methods or [listing.name for listing in listings()]
    hardware = describe_hardware(chosen)
    path = out / f"{re.sub(r'[^a-z0-9]+', '-', (hardware['gpu'] or hardware['cpu']).lower())}.json"
    outcome: dict[str, Any] = {"format_version": FORMAT_VERSION, "hardware": hardware, "checks": {}, "timings": {}}
    for name in names:
        note(f"Checking {name}")
        outcome["checks"][name] = _against_cpu(name, split, chosen)
        outcome["passed"] = not any(check["problem"] for check in outcome["checks"].values())
        write_json(path, outcome)
    if not outcome["passed"]:
        return outcome
    for title, name, options in _timings(names, rows):
        note(f"Timing {title}")
        outcome["timings"][title] = measure_speed(name, "thumos14", device=device, seconds=seconds, **options)
        write_json(path, outcome)
    return outcome


def _timings(names: Sequence[str], rows: Sequence[TimedRow]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for name in names:
        yield name, name, {"precision": "bf16"}
    # The rows of Tables 4 and 7 are timed in fp32 and with a backbone, like the paper's.
    for row in (row for row in rows if row.method in names):
        training = row.name == "MATR memory"
        yield row.name, row.method, {"changes": row.changes, "with_backbone": True, "training": training}


def _against_cpu(name: str, split: Split, device: torch.device) -> dict[str, Any]:
    """Train on the GPU. In float64 both devices must give the same log; the mAPs show what rounding does."""
    entry = find_method(name)
    videos = split.test[:VIDEOS]
    trained = briefly_trained(entry, entry.preset_config("small", "demo"), split, device, UPDATES)
    scorer = Scorer(split.annotations.only([video.name for video in videos]), load_protocol("default"))

    def copy_on(where: torch.device | str, dtype: torch.dtype) -> Model:
        return deepcopy(trained).to(where).compute_in(dtype)

    features = [video.read(slice(200)) for video in videos[:2]]
    on_cpu = copy_on("cpu", torch.float64)
    on_gpu = copy_on(device, torch.float64)
    compare = _compare_videos if entry.offline else _compare_streams
    problem = compare(on_cpu, on_gpu, features, videos[0].clock.rate_hz)
    variants: dict[str, tuple[torch.device | str, torch.dtype]] = {
        "cpu_fp32": ("cpu", torch.float32),
        "gpu_fp32": (device, torch.float32),
        "gpu_bf16": (device, torch.bfloat16),
    }
    maps = {key: scorer.score(detect(copy_on(*how), videos)).result.average_map for key, how in variants.items()}
    return {"problem": problem, "demo_map": maps}


def _compare_streams(on_cpu: Model, on_gpu: Model, videos: list[Features], rate_hz: float) -> str | None:
    cpu = Checks(on_cpu, videos, rate_hz, long_steps=0)
    gpu = Checks(on_gpu, videos, rate_hz, long_steps=0)
    return (
        cpu.emits()
        or difference(list(chain(*cpu.logs)), list(chain(*gpu.logs)), "the GPU")
        or gpu.replay_equals_stepping()
        or gpu.streams_are_independent()
    )


def _compare_videos(on_cpu: Model, on_gpu: Model, videos: list[Features], rate_hz: float) -> str | None:
    cpu = [found for video in videos for found in on_cpu.localize(video, rate_hz)]
    gpu = [found for video in videos for found in on_gpu.localize(video, rate_hz)]
    return difference(cpu, gpu, "the GPU") if cpu else "nothing was detected"
