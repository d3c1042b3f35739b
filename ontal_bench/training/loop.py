"""Trains a method's stages in order, and resumes exactly where a killed run stopped."""

import io
import time
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import torch

from ontal_bench.errors import UserError
from ontal_bench.methods.interface import Stage, Trainable
from ontal_bench.methods.training_set import TrainingSet
from ontal_bench.progress import note, progress
from ontal_bench.storage import atomic, require_format
from ontal_bench.training import processes
from ontal_bench.training.loss_log import LossLog
from ontal_bench.training.schedule import learning_rate
from ontal_bench.training.updater import Updater, repeatable, seed_everything

FORMAT_VERSION = 1
RESUME_FILE = "resume.pt"
LOG_EVERY_UPDATES = 20
MIN_SAVE_INTERVAL_S = 5
MAX_SHARE_SPENT_SAVING = 0.02

# The second part of a random key says what is drawn. The initial weights have 0.
SETUP_KEY = 1
UPDATE_KEY = 2  # plus the process's rank


class Observer:
    """Is told how a training goes. It may use the method, and must leave the stage's module in training mode."""

    def after_updates(self, stage: Stage, updates_done: int, losses: dict[str, float]) -> None:
        """Called every `LOG_EVERY_UPDATES`, with the mean of each loss term over them."""

    def after_stage(self, stage: Stage) -> None:
        """Called once the stage has its final weights."""


def train(
    method: Trainable,
    data: TrainingSet,
    folder: Path,
    seed: int,
    bfloat16: bool = False,
    max_updates: int | None = None,
    observer: Observer | None = None,
) -> float:
    """Train in place, keeping losses and the resume file in `folder`. Returns the seconds spent in all.

    `max_updates` shortens each stage that is longer.
    """
    saved = _read_resume_file(folder / RESUME_FILE)
    if saved:
        note(f"Resuming from update {saved['update']} of stage {saved['stage'] + 1}.")
        method.load_state_dict(saved["method"])
    first_stage = saved.get("stage", 0)
    started = time.monotonic() - saved.get("seconds", 0)
    training = _Training(method, folder, seed, observer or Observer(), started)

    stages = method.stages(data)
    with repeatable(data.device):
        for index in count():
            method.eval()  # what a stage derives from earlier ones must see them as a stream would
            seed_everything(seed, SETUP_KEY, index)
            stage = next(stages, None)
            if stage is None:
                break
            if index >= first_stage:
                training.train_stage(index, Updater(_shortened(stage, max_updates), bfloat16), saved)
    method.zero_grad()
    return training.seconds


def _shortened(stage: Stage, max_updates: int | None) -> Stage:
    if max_updates is None or stage.updates <= max_updates:
        return stage
    return replace(stage, optimization=stage.optimization.model_copy(update={"updates": max_updates}))


@dataclass(frozen=True)
class _Training:
    """What the stages of one training share."""

    method: Trainable
    folder: Path
    seed: int
    observer: Observer
    started: float  # on the monotonic clock, as if the run had never been interrupted

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def train_stage(self, index: int, updater: Updater, saved: dict[str, Any]) -> None:
        """Train one stage, starting from the contents of a resume file if `saved` has any. It is emptied."""
        stage = updater.stage
        if saved:
            updater.load_state_dict(saved["updater"])
        first_update = saved.get("update", 0)
        log = LossLog(self.folder / f"losses-{stage.name}.csv", saved.get("log_bytes", 0), processes.rank() == 0)
        saved.clear()  # it is as large as three copies of the weights, and later stages start afresh

        next_save = time.monotonic() + MIN_SAVE_INTERVAL_S
        stage.module.train()
        with progress(f"Training {stage.name}", stage.updates, done=first_update) as advance:
            for update in range(first_update, stage.updates):
                rng = seed_everything(self.seed, UPDATE_KEY + processes.rank(), index, update)
                log.add(updater(update, rng))
                advance(1)

                updates_done = update + 1
                if updates_done % LOG_EVERY_UPDATES and updates_done < stage.updates:
                    continue
                losses = log.write(updates_done, learning_rate(stage, update))
                self.observer.after_updates(stage, updates_done, losses)

                now = time.monotonic()
                if processes.from_each(now >= next_save)[0]:  # all go by the first one's clock
                    self._write_resume_file(index, updates_done, updater, log)
                    saving_s = time.monotonic() - now
                    next_save = now + max(MIN_SAVE_INTERVAL_S, saving_s / MAX_SHARE_SPENT_SAVING)
        updater.finish()
        self.observer.after_stage(stage)

    def _write_resume_file(self, stage_index: int, updates_done: int, updater: Updater, log: LossLog) -> None:
        """Every process must call this, since the updater collects their buffers."""
        state = {
            "format_version": FORMAT_VERSION,
            "stage": stage_index,
            "update": updates_done,
            "seconds": self.seconds,
            "log_bytes": log.size_bytes,
            "method": self.method.state_dict(),
            "updater": updater.state_dict(),  # tensors shared with the method are stored once
        }
        if processes.rank() != 0:
            return
        buffer = io.BytesIO()
        torch.save(state, buffer)  # given a file, torch would hide a full disk behind an error of its own
        with atomic(self.folder / RESUME_FILE) as scratch:
            scratch.write_bytes(buffer.getbuffer())


def _read_resume_file(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # torch raises many types for a damaged file
        raise UserError(f"{path} is damaged. Delete it to train this run from the start.") from error
    return require_format(state, FORMAT_VERSION, path)
