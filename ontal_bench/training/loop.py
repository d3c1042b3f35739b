"""Trains a method's stages in order, and resumes exactly where a killed run stopped."""

import csv
import io
import math
import time
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ontal_bench.errors import UserError
from ontal_bench.methods.interface import Trainable
from ontal_bench.methods.training_set import TrainingSet
from ontal_bench.progress import note, progress
from ontal_bench.storage import atomic, require_format
from ontal_bench.training import processes
from ontal_bench.training.schedule import learning_rate
from ontal_bench.training.updater import Updater, repeatable, seed_everything

FORMAT_VERSION = 1
RESUME_FILE = "resume.pt"
LOG_EVERY_UPDATES = 20
MIN_SAVE_INTERVAL_S = 5
MAX_SHARE_SPENT_SAVING = 0.02


class LossLog:
    """A CSV file with the mean of each term over every few updates. Of several processes, the first writes it."""

    def __init__(self, path: Path, keep_bytes: int, writes: bool) -> None:
        self.path, self._writes, self._pending = path, writes, list[dict[str, Tensor]]()
        if writes:
            with path.open("ab") as file:
                file.truncate(min(keep_bytes, file.tell()))  # rows after the last checkpoint will be redone

    def add(self, terms: dict[str, Tensor]) -> None:
        self._pending.append(terms)

    def write(self, updates_done: int, learning_rate: float) -> None:
        names = list(self._pending[0])
        means = torch.stack([terms[name] for terms in self._pending for name in names]).view(-1, len(names)).mean(0)
        self._pending.clear()
        processes.average([means])
        if self._writes:
            with self.path.open("a", newline="") as file:
                header = [] if file.tell() else [["update", "learning_rate", *names]]
                csv.writer(file).writerows(
                    [*header, [updates_done, *(f"{x:.6g}" for x in [learning_rate, *means.tolist()])]]
                )
        if not math.isfinite(means[0]):
            raise UserError(
                f"Training diverged: the loss is {float(means[0])} by update {updates_done} (see {self.path}). "
                "Lower the learning rate, or use --set data.standardize=true."
            )


def train(
    method: Trainable,
    data: TrainingSet,
    folder: Path,
    seed: int,
    bfloat16: bool = False,
    max_updates: int | None = None,
) -> float:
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
            if max_updates is not None and stage.updates > max_updates:
                stage = replace(stage, optimization=stage.optimization.model_copy(update={"updates": max_updates}))
            if index >= saved.get("stage", 0):
                _train_stage(method, Updater(stage, bfloat16), (seed, index), folder, saved, started)
                saved = {}
    method.zero_grad()
    return time.monotonic() - started


def _train_stage(
    method: Trainable,
    updater: Updater,
    key: tuple[int, int],
    folder: Path,
    saved: dict[str, Any],
    started: float,
) -> None:
    stage, (seed, index) = updater.stage, key
    if saved:
        updater.load_state_dict(saved["updater"])
    first = saved.get("update", 0)
    log = LossLog(folder / f"losses-{stage.name}.csv", saved.get("log_bytes", 0), is_leader := not processes.rank())
    saved.clear()  # it is as large as three copies of the weights
    next_save = time.monotonic() + MIN_SAVE_INTERVAL_S
    stage.module.train()
    with progress(f"Training {stage.name}", stage.updates, done=first) as advance:
        for update in range(first, stage.updates):
            log.add(updater(update, seed_everything(seed, 2 + processes.rank(), index, update)))
            advance(1)
            if (done := update + 1) % LOG_EVERY_UPDATES and done < stage.updates:
                continue
            log.write(done, learning_rate(stage, update))
            if processes.from_each((now := time.monotonic()) >= next_save)[0]:
                state = {
                    "format_version": FORMAT_VERSION,
                    "stage": index,
                    "update": done,
                    "seconds": now - started,
                    "log_bytes": log.path.stat().st_size if is_leader else 0,
                    "method": method.state_dict(),
                    "updater": updater.state_dict(),  # tensors shared with the method are stored once
                }
                if is_leader:
                    torch.save(state, buffer := io.BytesIO())  # torch would hide a full disk behind an error of its own
                    with atomic(folder / RESUME_FILE) as scratch:
                        scratch.write_bytes(buffer.getbuffer())
                    buffer.close()
                next_save = now + max(MIN_SAVE_INTERVAL_S, (time.monotonic() - now) / MAX_SHARE_SPENT_SAVING)
    updater.finish()


def _read_resume_file(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # torch raises many types for a damaged file
        raise UserError(f"{path} is damaged. Delete it to train this run from the start.") from error
    return require_format(state, FORMAT_VERSION, path)
