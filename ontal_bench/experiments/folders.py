"""The folder of one fold and seed: which weights it belongs to, and where each of their results is."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ontal_bench.errors import UserError, some
from ontal_bench.experiments.finished import (
    ANNOTATIONS_FILE,
    CONFIG_FILE,
    PREDICTIONS_FILE,
    RESULT_FILE,
    VARIANT_PREFIX,
)
from ontal_bench.files.text import read_json
from ontal_bench.registry.configs import differences
from ontal_bench.results.records import RunResult
from ontal_bench.results.store import read_run
from ontal_bench.storage import require_format, visible_files, write_json
from ontal_bench.training.loop import RESUME_FILE

FORMAT_VERSION = 2
WEIGHTS_FILE = "weights.safetensors"
PROTOCOL_FILE = "protocol.json"  # the thresholds and deadlines, if the dataset's folder states its own
LATEST_FILE = ".latest.json"
BEST_FILES = "best-*.safetensors"
# All that a run writes, in the order in which it is removed: without a result, nothing passes for finished.
OWN_FILES = (
    RESULT_FILE,
    f"{VARIANT_PREFIX}*",
    LATEST_FILE,
    WEIGHTS_FILE,
    RESUME_FILE,
    PREDICTIONS_FILE,
    ANNOTATIONS_FILE,
    PROTOCOL_FILE,
    "losses-*.csv",
    "validation-*.csv",
    BEST_FILES,
    "tensorboard",
    CONFIG_FILE,
)


@dataclass(frozen=True)
class RunFolder:
    """It belongs to one set of weights. Their first result lies beside them, and later ones in `variant-*` folders."""

    path: Path

    @property
    def weights(self) -> Path:
        return self.path / WEIGHTS_FILE

    @property
    def replacement(self) -> "RunFolder":
        """Where `--force` works, out of sight, until its files are complete."""
        return RunFolder(self.path / ".again")

    def conflict(self, weights_key: dict[str, Any]) -> str | None:
        """Why this folder cannot hold the weights that the key describes, if it cannot."""
        config = self.path / CONFIG_FILE
        if config.exists():
            stored = require_format(read_json(config), FORMAT_VERSION, config)
            if stored["format_version"] < FORMAT_VERSION:
                return f"{self.path} holds a run of an earlier release, which did not record its source code"
            changed = differences(stored["weights_key"], weights_key)
            return f"{self.path} holds a run that differs in {some(changed)}" if changed else None
        strays = [name for name in (WEIGHTS_FILE, RESUME_FILE, RESULT_FILE) if (self.path / name).exists()]
        return f"{self.path} has {some(strays)} but no {CONFIG_FILE} to say of what" if strays else None

    def claim(self, config: dict[str, Any], weights_key: dict[str, Any]) -> None:
        if not (self.path / CONFIG_FILE).exists():
            record = {"format_version": FORMAT_VERSION, "config": config, "weights_key": weights_key}
            write_json(self.path / CONFIG_FILE, record)

    def result_folder(self, result_key: str) -> Path:
        first = self.path / RESULT_FILE
        if first.exists() and read_run(first).key != result_key:
            return self.path / f"{VARIANT_PREFIX}{result_key[:8]}"
        return self.path

    def finished_result(self, result_key: str) -> RunResult | None:
        folder = self.result_folder(result_key)
        if not (folder / RESULT_FILE).exists() or not (folder / PREDICTIONS_FILE).exists():
            return None
        result = read_run(folder / RESULT_FILE)
        return result if result.key == result_key else None

    def mark_latest(self, result_folder: Path) -> None:
        variant = None if result_folder == self.path else result_folder.name
        write_json(self.path / LATEST_FILE, {"variant": variant})

    def latest(self) -> Path:
        """The folder of the result that `run` gave last. Runs of format version 1 have only the files' times."""
        results = [*self.path.glob(RESULT_FILE), *self.path.glob(f"{VARIANT_PREFIX}*/{RESULT_FILE}")]
        if (self.path / LATEST_FILE).exists():
            variant = read_json(self.path / LATEST_FILE)["variant"]
            return next((file.parent for file in results if file.parent.name == variant), self.path)
        return max(results, key=lambda file: file.stat().st_mtime_ns).parent if results else self.path

    def tidy(self) -> None:
        """Remove what only an unfinished training needs."""
        for path in [*self.path.glob(RESUME_FILE), *self.path.glob(BEST_FILES)]:
            path.unlink()

    def clear(self) -> None:
        """Remove what runs have written. A user's own files stay."""
        for path in self._own_files():
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()

    def take_replacement(self) -> None:
        """The finished files of `replacement` take the place of the old ones, the result last."""
        self.clear()
        for path in reversed(list(self.replacement._own_files())):
            path.rename(self.path / path.name)
        shutil.rmtree(self.replacement.path)

    def _own_files(self) -> Iterator[Path]:
        for pattern in OWN_FILES:
            yield from self.path.glob(pattern)


def locate_weights(path: Path) -> tuple[Path, Path | None]:
    """The weights file that `path` stands for, and the result whose decoding settings go with it, if any.

    A folder that `run` printed stands for its own result. A folder above it stands for the latest one.
    """
    if not path.is_dir():
        return path, None
    resolved = path.resolve()
    if resolved.name.startswith(VARIANT_PREFIX) and (resolved.parent / WEIGHTS_FILE).exists():
        weights = resolved.parent / WEIGHTS_FILE
        result_folder = path
    else:
        found = visible_files(path, WEIGHTS_FILE)
        if len(found) != 1:
            raise UserError(f"{path} holds {len(found)} files named {WEIGHTS_FILE}. Name one. {some(found)}".strip())
        [weights] = found
        result_folder = path if weights.parent == path else RunFolder(weights.parent).latest()
    result = result_folder / RESULT_FILE
    return weights, result if result.exists() else None
