"""`ontal-bench audit`: does a method obey the streaming protocol?"""

import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from ontal_bench.auditing.checks import Checks
from ontal_bench.datasets.catalog import find_dataset
from ontal_bench.datasets.splits import load_split
from ontal_bench.errors import UserError
from ontal_bench.experiments.fitting import briefly_trained
from ontal_bench.hardware import choose_device
from ontal_bench.harness.wrapper import CANNOT_STREAM
from ontal_bench.registry.entries import Entry, find_method

VIDEOS = 3
VIDEO_STEPS = 300
ATTEMPTS = 3


def audit(
    method: str,
    *,
    preset: str = "small",
    changes: Mapping[str, Any] | None = None,
    updates: int = 150,
    long_steps: int = 16_384,
    device: str = "cpu",
) -> dict[str, Any]:
    """Train briefly on the demo data, so that there is something to emit, then run each check in float64.

    Each stage gets at most `updates`; a method that still emits nothing is trained for longer.
    """
    if updates < 1 or not 1024 <= long_steps <= 10**8:
        raise UserError("--updates must be at least 1, and --long-steps from 1,024 to 100,000,000.")
    entry, chosen_device = find_method(method), choose_device(device)
    config = entry.changed(entry.preset_config(preset, "demo"), changes or {})
    if entry.offline:
        problems: dict[str, str | None] = {"a stream runs": f"{method} {CANNOT_STREAM}"}
    else:
        problems = _problems(entry, config, chosen_device, updates, long_steps)
    outcomes = [{"name": name, "passed": problem is None, "problem": problem} for name, problem in problems.items()]
    return {"method": method, "preset": preset, "passed": not any(problems.values()), "checks": outcomes}


def _problems(entry: Entry, config: Any, device: torch.device, updates: int, long_steps: int) -> dict[str, str | None]:
    split = load_split(find_dataset("demo"))
    videos = [video.read(slice(VIDEO_STEPS - 20 * index)) for index, video in enumerate(split.test[:VIDEOS])]
    problems: dict[str, str | None] = {}
    for attempt in range(ATTEMPTS):
        model = briefly_trained(entry, config, split, device, updates * 4**attempt).compute_in(torch.float64)
        try:
            checks = Checks(model, videos, split.test[0].clock.rate_hz, long_steps)
        except Exception as error:
            problems["a stream runs"] = _describe(error)
            break
        if not checks.emits() or attempt == ATTEMPTS - 1:
            for name, check in checks.all().items():
                try:
                    problems[name] = check()
                except Exception as error:  # a method that crashes has failed the check
                    problems[name] = _describe(error)
            break
    return problems


def _describe(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})"
