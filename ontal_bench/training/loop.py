"""Trains a method's stages in order, and resumes exactly where a killed run stopped."""

import csv
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ontal_bench.errors import UserError
from ontal_bench.methods.interface import Method, Stage
from ontal_bench.methods.training_set import TrainingSet
from ontal_bench.progress import note, progress
from ontal_bench.storage import atomic, require_format
from ontal_bench.training.schedule import learning_rate

FORMAT_VERSION = 1
RESUME_FILE = "resume.pt"
LOG_EVERY_UPDATES = 20
MIN_SAVE_INTERVAL_S = 5
MAX_SHARE_SPENT_SAVING = 0.02


def seed_everything(*key: int) -> np.random.Generator:
    """Seed torch from `key`, and return a NumPy generator seeded from it too."""
    rng = np.random.default_rng(key)
    torch.default_generator.manual_seed(torch_seed := int(rng.integers(2**63)))
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(torch_seed)
    return rng


class Updater:
    """One stage's optimiser, and the step that it takes."""

    def __init__(self, stage: Stage, bfloat16: bool = False) -> None:
        self.stage, self.bfloat16, settings = stage, bfloat16, stage.optimization
        self.parameters = [parameter for parameter in stage.module.parameters() if parameter.requires_grad]
        optimizer = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
        self.optimizer = optimizer(self.parameters, weight_decay=settings.weight_decay, fused=True)

    def __call__(self, update: int, rng: np.random.Generator) -> dict[str, Tensor]:
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(self.stage, update)
        with torch.autocast(self.parameters[0].device.type, torch.bfloat16, self.bfloat16, cache_enabled=False):
            terms = self.stage.losses(update, rng)
        self.optimizer.zero_grad()
        (total := torch.stack(list(terms.values())).sum()).backward()
        if (clip_norm := self.stage.optimization.clip_norm) is not None:
            torch.nn.utils.clip_grad_norm_(self.parameters, clip_norm, foreach=True)
        self.optimizer.step()
        return {name: value.detach() for name, value in ({"loss": total} | terms).items()}


class LossLog:
    """A CSV file with the mean of each term over every few updates."""

    def __init__(self, path: Path, keep_bytes: int) -> None:
        self.path, self._pending = path, list[dict[str, Tensor]]()
        with path.open("ab") as file:
            file.truncate(min(keep_bytes, file.tell()))  # rows after the last checkpoint will be redone

    def add(self, terms: dict[str, Tensor]) -> None:
        self._pending.append(terms)

    def write(self, updates_done: int, learning_rate: float) -> None:
        names = list(self._pending[0])
        means = torch.stack([terms[name] for terms in self._pending for name in names]).view(-1, len(names)).mean(0)
        self._pending.clear()
        with self.path.open("a", newline="") as file:
            if not file.tell():
                csv.writer(file).writerow(["update", "learning_rate", *names])
            csv.writer(file).writerow([updates_done, *(f"{value:.6g}" for value in [learning_rate, *means.tolist()])])
        if not math.isfinite(means[0]):
            raise UserError(
                f"Training diverged: the loss is {float(means[0])} by update {updates_done} (see {self.path}). "
                "Lower the learning rate, or use --set data.standardize=true."
            )


def train(method: Method, data: TrainingSet, folder: Path, seed: int, bfloat16: bool = False) -> float:
    """Train in place, keeping losses and the resume file in `folder`. Returns the seconds spent in all."""
    saved = _read_resume_file(folder / RESUME_FILE)
    if saved:
        note(f"Resuming from update {saved['update']} of stage {saved['stage'] + 1}.")
        method.load_state_dict(saved["method"])
    started = time.monotonic() - saved.get("seconds", 0)
    stages = method.stages(data)
    with repeatable(data.device):
        for index in count():
            method.eval()  # what a stage derives from earlier ones must see them as a stream would
            seed_everything(seed, 1, index)
            if (stage := next(stages, None)) is None:
                break
            if index >= saved.get("stage", 0):
                _train_stage(method, Updater(stage, bfloat16), (seed, index), folder, saved, started)
                saved = {}
    method.zero_grad()
    return time.monotonic() - started


def _train_stage(
    method: Method,
    updater: Updater,
    key: tuple[int, int],
    folder: Path,
    saved: dict[str, Any],
    started: float,
) -> None:
    stage, (seed, index) = updater.stage, key
    if saved:
        stage.module.load_state_dict(saved["module"])
        updater.optimizer.load_state_dict(saved["optimizer"])
    first = saved.get("update", 0)
    log = LossLog(folder / f"losses-{stage.name}.csv", keep_bytes=saved.get("log_bytes", 0))
    saved.clear()  # it is as large as three copies of the weights
    next_save = time.monotonic() + MIN_SAVE_INTERVAL_S
    stage.module.train()
    with progress(f"Training {stage.name}", stage.updates, done=first) as advance:
        for update in range(first, stage.updates):
            log.add(updater(update, seed_everything(seed, 2, index, update)))
            advance(1)
            if (done := update + 1) % LOG_EVERY_UPDATES and done < stage.updates:
                continue
            log.write(done, learning_rate(stage, update))
            if (now := time.monotonic()) >= next_save:
                state = {
                    "format_version": FORMAT_VERSION,
                    "stage": index,
                    "update": done,
                    "seconds": now - started,
                    "log_bytes": log.path.stat().st_size,
                    "method": method.state_dict(),
                    "module": stage.module.state_dict(),  # tensors shared with the method are stored once
                    "optimizer": updater.optimizer.state_dict(),
                }
                with atomic(folder / RESUME_FILE) as scratch, scratch.open("wb") as file:
                    torch.save(state, file)
                next_save = now + max(MIN_SAVE_INTERVAL_S, (time.monotonic() - now) / MAX_SHARE_SPENT_SAVING)


def _read_resume_file(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # torch raises many types for a damaged file
        raise UserError(f"{path} is damaged. Delete it to train this run from the start.") from error
    return require_format(state, FORMAT_VERSION, path)


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """Some CUDA kernels add in any order unless told not to. The CPU's kernels here never do."""
    if device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
        torch.utils.deterministic.fill_uninitialized_memory = True  # type: ignore[attr-defined]
