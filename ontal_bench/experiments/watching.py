"""Watching a training: validation scores, TensorBoard, and keeping the best weights. Test videos never come here."""

import csv
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from safetensors.torch import load_file

from ontal_bench.datasets.dataset import Split
from ontal_bench.datasets.files import DatasetFiles
from ontal_bench.datasets.holdout import hold_out
from ontal_bench.datasets.layouts import LAYOUTS
from ontal_bench.datasets.splits import load_split
from ontal_bench.errors import UserError
from ontal_bench.experiments.scoring import scorer_of
from ontal_bench.experiments.weights import save_state
from ontal_bench.harness.detection import detect
from ontal_bench.harness.model import Model
from ontal_bench.methods.interface import Stage
from ontal_bench.progress import note
from ontal_bench.storage import atomic, digest
from ontal_bench.training.loop import LOG_EVERY_UPDATES, Observer

COLUMNS = ("update", "average_map", "ranking_map")


@dataclass(frozen=True)
class Watching:
    validate_every: int | None = None  # updates
    keep_best: bool = False
    tensorboard: bool = False

    def check(self, processes: int) -> None:
        if self.validate_every is not None and (self.validate_every < 1 or self.validate_every % LOG_EVERY_UPDATES):
            raise UserError(f"--validate-every must be a positive multiple of {LOG_EVERY_UPDATES} updates.")
        if self.keep_best and self.validate_every is None:
            raise UserError("--keep-best chooses among validated weights, so it needs --validate-every N.")
        if self.keep_best and processes > 1:
            raise UserError("--keep-best works in one process only. Leave it out under torchrun.")
        if self.tensorboard:
            _summary_writer()


def set_validation_aside(split: Split, data_root: Path | None, max_videos: int | None) -> tuple[Split, Split]:
    """The split to train and test on, and one whose `test` videos are for validation.

    These are the videos of `--split validation`. Unless the dataset has its own, training loses them.
    """
    if split.name == "validation":
        return split, split
    _, names = hold_out(LAYOUTS[split.dataset.layout](DatasetFiles(split.dataset, data_root), split.fold))
    held_out = [video for video in split.train if video.name in names]
    if not held_out:
        return split, load_split(split.dataset, split.fold, "validation", data_root, max_videos)
    kept = [video for video in split.train if video.name not in names]
    note(f"{len(held_out)} of {len(split.train)} training videos are held out for validation, and not trained on.")
    rest = replace(split, train=kept, train_hash=digest([split.train_hash, names]))
    return rest, replace(rest, name="validation", test=held_out, test_hash=rest.train_hash)


class Watcher(Observer):
    """All that it knows is in the run's folder, so a resumed training goes on as one left alone."""

    def __init__(self, watching: Watching, model: Model, validation: Split | None, folder: Path) -> None:
        self.watching = watching
        self.model = model
        self.validation = validation
        self.scorer = None if validation is None else scorer_of(validation)
        self.folder = folder
        self.board = _summary_writer()(str(folder / "tensorboard")) if watching.tensorboard else None

    def after_updates(self, stage: Stage, updates_done: int, losses: dict[str, float]) -> None:
        if self.board is not None:
            self._plot({f"{stage.name}/{name}": value for name, value in losses.items()}, updates_done)
        every = self.watching.validate_every
        if every is not None and updates_done % every == 0 and updates_done < stage.updates:
            self._validate(stage, updates_done)
            stage.module.train()

    def after_stage(self, stage: Stage) -> None:
        if self.watching.validate_every is None:
            return
        best = self._validate(stage, stage.updates)
        if self.watching.keep_best:
            note(f"Keeping the weights of update {best['update']:.0f} of {stage.name}.")
            self.model.load_state_dict(load_file(self._best_file(stage)))

    def close(self) -> None:
        if self.board is not None:
            self.board.close()

    def _validate(self, stage: Stage, update: int) -> dict[str, float]:
        """Score the present weights, and return the best row of this stage so far. Of equal ones, the latest."""
        assert self.validation is not None and self.scorer is not None
        scores = self.scorer.score(detect(self.model.eval(), self.validation.test)).result
        row = {"update": update, "average_map": scores.average_map, "ranking_map": scores.ranking_map}
        note(
            f"Validation after {update} updates of {stage.name}: average mAP {row['average_map']:.1f}, "
            f"ranking mAP {row['ranking_map']:.1f}"
        )
        self._plot({f"{stage.name}/validation_{name}": row[name] for name in COLUMNS[1:]}, update)

        path = self.folder / f"validation-{stage.name}.csv"
        by_update = {earlier["update"]: earlier for earlier in _read_rows(path)} | {update: row}
        best = max(by_update.values(), key=lambda one: (one["ranking_map"], one["update"]))
        if self.watching.keep_best and best is row:
            save_state(self.model, self._best_file(stage))
        with atomic(path) as scratch, scratch.open("w", newline="") as file:
            writer = csv.DictWriter(file, COLUMNS)
            writer.writeheader()
            writer.writerows(one | {"update": int(one["update"])} for one in by_update.values())
        return best

    def _best_file(self, stage: Stage) -> Path:
        return self.folder / f"best-{stage.name}.safetensors"

    def _plot(self, values: dict[str, float], update: int) -> None:
        if self.board is not None:
            for name, value in values.items():
                self.board.add_scalar(name, value, update)


def _read_rows(path: Path) -> list[dict[str, float]]:
    if not path.exists():
        return []
    with path.open(newline="") as file:
        return [{name: float(value) for name, value in row.items()} for row in csv.DictReader(file)]


def _summary_writer() -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        raise UserError("--tensorboard needs TensorBoard. Install the extra: pip install '.[tensorboard]'.") from None
    return SummaryWriter
