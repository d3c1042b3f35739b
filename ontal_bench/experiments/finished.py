"""Finding the finished results under a folder, and which of them may be averaged. This imports no torch."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from ontal_bench.errors import UserError
from ontal_bench.files.annotations import read_annotations
from ontal_bench.files.text import read_json
from ontal_bench.results.protocols import protocol_of_result
from ontal_bench.results.records import Ranked, RunResult
from ontal_bench.results.scoring import Scorer
from ontal_bench.results.store import read_run
from ontal_bench.storage import flatten, visible_files

RESULT_FILE = "result.json"
PREDICTIONS_FILE = "predictions.json"
ANNOTATIONS_FILE = "annotations.json"
CONFIG_FILE = "config.json"
VARIANT_PREFIX = "variant-"
FITTED = "fitted"  # stands for a value that the preset chose for each fold's data


@dataclass(frozen=True)
class Finished:
    """One fold and seed, decoded in one way."""

    folder: Path
    result: RunResult

    @property
    def is_variant(self) -> bool:
        return weights_folder(self.folder) != self.folder

    @cached_property
    def source_code(self) -> str | None:
        """A hash of the code that trained the weights. Release 0.1.0 recorded none."""
        path = weights_folder(self.folder) / CONFIG_FILE
        stored = read_json(path) if path.exists() else {}
        weights_key = stored.get("weights_key") if isinstance(stored, dict) else None
        return weights_key.get("source_code") if isinstance(weights_key, dict) else None

    @cached_property
    def identity(self) -> list[Any]:
        """Equal for the folds and seeds of one experiment."""
        result = self.result
        settings = settings_of(result) | dict.fromkeys(result.fitted, FITTED)
        rules = [result.tiou, result.protocol.name, result.protocol.ranking_deadline_s]
        return [result.method, result.preset, result.split, settings, rules, self.source_code]


@dataclass
class Series:
    """Results that differ only in fold and seed, so that they may be averaged."""

    members: list[Finished] = field(default_factory=list)

    @property
    def first(self) -> Finished:
        return self.members[0]

    @property
    def results(self) -> list[RunResult]:
        return [member.result for member in self.members]

    def accepts(self, new: Finished) -> bool:
        """Within a fold, each seed comes once, and all have the same data."""
        if new.identity != self.first.identity:
            return False
        same_fold = [result for result in self.results if result.fold == new.result.fold]
        return all(result.seed != new.result.seed and result.data == new.result.data for result in same_fold)

    def mean(self, score: str) -> float:
        """Of an attribute of the results. Each fold counts once, however many seeds it has."""
        by_fold = defaultdict(list)
        for result in self.results:
            by_fold[result.fold].append(getattr(result, score))
        return fmean(map(fmean, by_fold.values()))


def weights_folder(result_folder: Path) -> Path:
    """Where a result's weights, config and losses are."""
    resolved = result_folder.resolve()
    if not resolved.name.startswith(VARIANT_PREFIX):
        return result_folder
    return result_folder.parent if result_folder.name == resolved.name else resolved.parent


def stored_scorer(folder: Path, result: Ranked) -> Scorer:
    """For the ground truth beside a result. All its videos were scored, whatever release 0.1.0 called their subset."""
    return Scorer(read_annotations(folder / ANNOTATIONS_FILE), protocol_of_result(result))


def run_folders(path: Path, file_name: str = RESULT_FILE) -> dict[Path, list[Path]]:
    """The files of this name under `path`, by the `--out` of their run. A part of one run counts as a run."""
    by_run = defaultdict(list)
    for file in visible_files(path, file_name):
        parts = list(file.parent.relative_to(path).parts)
        if parts and parts[-1].startswith(VARIANT_PREFIX):
            parts.pop()
        if parts and (parts[-1].startswith("seed-") or parts[-1] == "checkpoint"):
            parts = parts[:-2]  # the seed, and the fold or split
        by_run[path.joinpath(*parts)].append(file)
    return by_run


def read_series(result_files: list[Path]) -> list[Series]:
    """The results of one run folder. The main series is first: that of the test split, beside the most weights."""
    found = [Finished(file.parent, read_run(file)) for file in result_files]
    found.sort(key=lambda one: (one.is_variant, one.result.fold or 0, one.result.seed or 0))
    all_series: list[Series] = []
    for finished in found:
        series = next((one for one in all_series if one.accepts(finished)), None)
        if series is None:
            all_series.append(Series([finished]))
        else:
            series.members.append(finished)
    return sorted(all_series, key=_standing, reverse=True)


def find_series(path: Path) -> dict[Path, list[Series]]:
    """For each run folder at or under `path`. A `seed-*` folder has variants below it, and a `variant-*` has none."""
    if path.name == RESULT_FILE:
        return {path.parent: read_series([path])}
    by_run = run_folders(path)
    if not by_run:
        raise UserError(f"{path} holds no finished run. `ontal-bench list runs` shows those under ./runs.")
    return {folder: read_series(files) for folder, files in by_run.items()}


def settings_of(result: RunResult) -> dict[str, Any]:
    """The config under dotted keys, and all else that a user chose apart from method, preset, fold and seed."""
    training = result.training
    return flatten(result.config) | {
        "dataset": result.dataset,
        "trained_on": None if result.trained_on == result.dataset else result.trained_on,
        "max_videos": result.max_videos,
        "precision": result.streaming.precision,
        "init_from": training is not None and training.started_from is not None,
        "weights": "last" if training is None else training.weights,
    }


def _standing(series: Series) -> tuple[bool, int]:
    beside_weights = sum(not member.is_variant for member in series.members)
    return series.first.result.split == "test", beside_weights
