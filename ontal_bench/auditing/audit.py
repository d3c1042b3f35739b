"""`ontal-bench audit`: does a method obey the streaming protocol?"""

import traceback
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ontal_bench.auditing.checks import Checks
from ontal_bench.datasets.catalog import find_dataset
from ontal_bench.datasets.dataset import Split
from ontal_bench.datasets.splits import load_split
from ontal_bench.errors import UserError
from ontal_bench.experiments.fitting import briefly_trained, measure
from ontal_bench.experiments.scoring import protocol_of
from ontal_bench.experiments.weights import read_checkpoint
from ontal_bench.hardware import check_precision, choose_device, choose_dtype
from ontal_bench.harness.model import Model
from ontal_bench.harness.precision import warn_if_no_gain
from ontal_bench.harness.replay_check import Excerpt, replay_problem
from ontal_bench.harness.wrapper import CANNOT_STREAM
from ontal_bench.registry.entries import find_method
from ontal_bench.storage import PathLike

VIDEOS = 3
VIDEO_TICKS = 300
SHORTER_BY_TICKS = 20  # each further video, so that they end at different times
ATTEMPTS = 3
MORE_UPDATES_FACTOR = 4
RUNS = "a stream runs"
EMITS = "emits instances"

Problems = dict[str, str | None]  # by the name of the check


def audit(
    method: str | None = None,
    *,
    preset: str = "small",
    changes: Mapping[str, Any] | None = None,
    checkpoint: PathLike | None = None,
    dataset: PathLike | None = None,
    updates: int = 150,
    long_steps: int = 16_384,
    device: str = "cpu",
    precision: str = "fp32",
    data_root: PathLike | None = None,
) -> dict[str, Any]:
    """Run every check of the protocol on `dataset`, by default the demo data. Returns what `audit --json` prints.

    Without a `checkpoint`, the method is first trained for `updates` a stage, so that there is something to emit.
    With the `precision` int8, large layers multiply in int8 during all checks.
    """
    if updates < 1 or not 1024 <= long_steps <= 10**8:
        raise UserError("--updates must be at least 1, and --long-steps from 1,024 to 100,000,000.")
    chosen_device = choose_device(device)
    check_precision(precision, chosen_device)
    if precision == "bf16":
        raise UserError("The audit compares logs exactly, which bf16 does not allow. Use --precision fp32 or int8.")
    stored = None if checkpoint is None else read_checkpoint(Path(checkpoint), method, changes or {})
    if stored is not None:
        entry = stored.entry
        preset = stored.provenance.preset
    elif method is not None:
        entry = find_method(method)
    else:
        raise UserError("Give --method, or --checkpoint.")

    fold = None if stored is None or dataset is None else stored.provenance.fold
    definition = find_dataset(dataset or "demo")
    root = None if data_root is None else Path(data_root)
    split = load_split(definition, (fold or 1) if definition.folds else None, data_root=root)
    if entry.offline:
        problems: Problems = {RUNS: f"{entry.name} {CANNOT_STREAM}"}
    elif stored is not None:
        if stored.provenance.feature_width != split.feature_width:
            raise UserError(f"{stored.path} does not take the features of {definition.name}. Give its --dataset.")
        model = stored.build(chosen_device, choose_dtype(precision))
        warn_if_no_gain(model.method, precision, chosen_device)
        problems = _problems(model, split, long_steps)
    else:
        settings = entry.preset(preset, definition.name).changed(changes or {})
        config = settings.fitted(measure(split, protocol_of(split).ranking_deadline_s))
        for attempt in range(ATTEMPTS):  # a method that emits nothing yet is trained for longer
            model = briefly_trained(entry, config, split, chosen_device, updates * MORE_UPDATES_FACTOR**attempt)
            model.compute_in(choose_dtype(precision))
            warn_if_no_gain(model.method, precision, chosen_device)
            problems = _problems(model, split, long_steps, needs_emissions=attempt < ATTEMPTS - 1)
            if problems.get(EMITS) is None:
                break

    checks = [{"name": name, "passed": problem is None, "problem": problem} for name, problem in problems.items()]
    return {"method": entry.name, "preset": preset, "passed": not any(problems.values()), "checks": checks}


def _problems(model: Model, split: Split, long_steps: int, needs_emissions: bool = False) -> Problems:
    """`model` comes in float32, and is left in float64. With `needs_emissions`, a silent one gets no other check."""
    clock = split.test[0].clock
    tick_steps = model.pooling_at(clock.rate_hz).steps
    videos = [
        video.read(slice((VIDEO_TICKS - SHORTER_BY_TICKS * index) * tick_steps))
        for index, video in enumerate((split.test + split.train)[:VIDEOS])
    ]
    excerpts = [Excerpt(features, clock) for features in videos]
    in_float32 = _outcome(partial(replay_problem, model, excerpts, budget_s=0))
    try:
        model.compute_in(torch.float64, model.has_int8_layers)
        checks = Checks(model, videos, clock.rate_hz, long_steps * tick_steps)
    except Exception as error:
        return {RUNS: _describe(error)}
    if needs_emissions and checks.emits() is not None:
        return {EMITS: checks.emits()}
    return {name: _outcome(check) for name, check in checks.all().items()} | {"replay is honest in float32": in_float32}


def _outcome(check: Callable[[], str | None]) -> str | None:
    try:
        return check()
    except Exception as error:  # a method that crashes has failed the check
        return _describe(error)


def _describe(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})"
