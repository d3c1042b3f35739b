"""The file in which a stage records its losses."""

import csv
import math
from pathlib import Path

import torch
from torch import Tensor

from ontal_bench.errors import UserError
from ontal_bench.training import processes


class LossLog:
    """A CSV file with the mean of each term over every few updates. Of several processes, the first writes it."""

    def __init__(self, path: Path, keep_bytes: int, writes: bool) -> None:
        """What the file holds beyond `keep_bytes` came after the last resume file, and will be redone."""
        self.path = path
        self._writes = writes
        self._pending: list[dict[str, Tensor]] = []
        if writes:
            with path.open("ab") as file:
                file.truncate(min(keep_bytes, file.tell()))

    @property
    def size_bytes(self) -> int:
        return self.path.stat().st_size if self._writes else 0

    def add(self, terms: dict[str, Tensor]) -> None:
        """Take an update's terms, with the total first. They stay on their device, so that a GPU is not held up."""
        self._pending.append(terms)

    def write(self, updates_done: int, learning_rate: float) -> dict[str, float]:
        """Write and return the means since the last row, and stop a run whose loss is no longer a number."""
        names = self._columns()
        means = self._means(names)
        self._pending.clear()
        if self._writes:
            with self.path.open("a", newline="") as file:
                writer = csv.writer(file)
                if file.tell() == 0:
                    writer.writerow(["update", "learning_rate", *names])
                writer.writerow([updates_done, *(f"{value:.6g}" for value in [learning_rate, *means])])
        total = means[0]
        if not math.isfinite(total):
            raise UserError(
                f"Training diverged: the loss is {total} by update {updates_done} (see {self.path}). "
                "Lower the learning rate, or use --set data.standardize=true."
            )
        return dict(zip(names, means, strict=True))

    def _columns(self) -> list[str]:
        """The terms of the first row. One that appears only later has no column, but is part of the total."""
        header = []
        if self.size_bytes:
            with self.path.open(newline="") as file:
                header = next(csv.reader(file))
        pending = dict.fromkeys(name for terms in self._pending for name in terms)
        return processes.from_each(header[2:] or list(pending))[0]

    def _means(self, names: list[str]) -> list[float]:
        """Over the pending updates and all processes. A term counts as 0 in an update that lacks it."""
        zero = torch.zeros_like(self._pending[0][names[0]])
        values = torch.stack([terms.get(name, zero) for terms in self._pending for name in names])
        means = values.view(-1, len(names)).mean(0)
        processes.average([means])
        return means.tolist()
