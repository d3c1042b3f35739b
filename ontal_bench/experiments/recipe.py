"""What the jobs of one run share."""

from dataclasses import dataclass, field
from typing import Any

import torch

from ontal_bench.experiments.watching import Watching
from ontal_bench.experiments.weights import Checkpoint
from ontal_bench.hardware import check_precision, training_precision
from ontal_bench.registry.entries import Entry
from ontal_bench.registry.presets import Preset
from ontal_bench.storage import digest
from ontal_bench.training import processes


@dataclass(frozen=True)
class Recipe:
    entry: Entry
    preset: Preset  # with the user's changes
    modified: bool
    source_hash: str  # taken once, when the run begins
    precision: str = "fp32"
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    max_videos: int | None = None
    checkpoint: Checkpoint | None = None  # weights to score, in place of a training
    start: Checkpoint | None = None  # weights to start the training from
    watching: Watching = field(default_factory=Watching)

    def __post_init__(self) -> None:
        check_precision(self.precision, self.device)

    @property
    def weights_key(self) -> dict[str, Any]:
        """All that decides the weights, apart from the config, the data and the seed."""
        key = {
            "method": self.entry.weights_of,
            "revision": self.entry.method.revision,
            "source_code": self.source_hash,
            "max_videos": self.max_videos,
            "processes": processes.count(),
        }
        if self.checkpoint is not None:
            return key | {"checkpoint": self.checkpoint.content_hash}
        if self.start is not None:
            key["started_from"] = self.start.content_hash
        if self.watching.keep_best:
            key["best_of_every"] = self.watching.validate_every
        return key | {"precision": training_precision(self.precision)}

    def folder_name(self, dataset: str) -> str:
        """Runs that differ only in decoding share a name, and so do the folds and seeds of a run."""
        settings = self.preset.identity()
        del settings["config"]["decoding"]
        settings["rules"] = {key: rule for key, rule in settings["rules"].items() if not key.startswith("decoding.")}
        return f"{self.entry.weights_of}-{dataset}-{self.preset.name}-{digest([self.weights_key, settings])[:6]}"
