"""Scoring the results of a leaderboards folder again, from their stored predictions, under today's protocols."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from ontal_bench.datasets.catalog import Definition, dataset_names, find_dataset
from ontal_bench.datasets.splits import load_test_annotations
from ontal_bench.errors import UserError
from ontal_bench.files.annotations import Annotations
from ontal_bench.results import store
from ontal_bench.results.protocols import protocol_of_dataset
from ontal_bench.results.records import KeptResult, RunResult
from ontal_bench.results.scoring import Scorer
from ontal_bench.tables.entries import SOURCES, datasets_in


def rescore_folder(folder: Path, dataset: str | None = None, data_root: Path | None = None) -> dict[str, Any]:
    """Rescore every result, or those of one dataset. Only the annotations are needed, and nothing is trained.

    Returns how many were `rescored`, and for each one `skipped` its cause. Those stay as they were.
    """
    chosen = None if dataset is None else find_dataset(dataset)
    names = sorted(datasets_in(folder)) if chosen is None else [chosen.name]
    by_fold = defaultdict(list)
    for name in names:
        for source in SOURCES:
            for path, record in store.results_in(folder / source / name):
                by_fold[name, record.fold].append((path, record))

    skipped: dict[str, str] = {}
    for (name, fold), records in by_fold.items():
        try:
            definition = chosen or _named_dataset(name)
            annotations = load_test_annotations(definition, fold, data_root)
            scorer = Scorer(annotations, protocol_of_dataset(definition))
        except UserError as error:
            skipped |= {str(path): str(error) for path, _ in records}
            continue
        for path, record in records:
            try:
                _rescore(path, _under_other_protocols(path, record, definition, annotations), scorer)
            except UserError as error:
                skipped[str(path)] = str(error)
    return {"rescored": sum(map(len, by_fold.values())) - len(skipped), "skipped": skipped}


def _named_dataset(name: str) -> Definition:
    if name not in dataset_names():
        raise UserError(f"{name} is a dataset folder. Say where it is with --dataset.")
    return find_dataset(name)


def _under_other_protocols(path: Path, record: KeptResult, dataset: Definition, annotations: Annotations) -> KeptResult:
    """Renews the scores that a table's row has asked for, such as those of SimOn*."""
    if isinstance(record, RunResult):
        for name in record.other_protocols:
            record = store.with_other_protocol(path, record, Scorer(annotations, protocol_of_dataset(dataset, name)))
    return record


def _rescore(path: Path, record: KeptResult, scorer: Scorer) -> None:
    # The predictions may be of other videos, and would then get a score that means nothing.
    if record.annotations_hash != scorer.annotations_hash:
        raise UserError(f"The ground truth was not that of {scorer.annotations.path}. Run or add the result again.")
    store.write_rescored(path, record, scorer)
