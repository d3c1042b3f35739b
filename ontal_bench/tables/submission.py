"""Someone else's result. Only its predictions are taken; every score is computed here."""

from pathlib import Path
from typing import Any

from ontal_bench.datasets.catalog import dataset_names, find_dataset
from ontal_bench.datasets.splits import folds_of, load_test_annotations
from ontal_bench.errors import UserError, unknown
from ontal_bench.files.predictions import read_predictions
from ontal_bench.results import store
from ontal_bench.results.alignment import align
from ontal_bench.results.protocols import load_protocol
from ontal_bench.results.scoring import Scorer
from ontal_bench.storage import digest

MAX_TEXT_LENGTH = 200


def submit(
    name: str,
    dataset: str,
    predictions: Path,
    folder: Path,
    fold: int | None = None,
    source: str | None = None,
    class_ids: str | None = None,
    data_root: Path | None = None,
) -> dict[str, Any]:
    if dataset not in dataset_names():
        raise unknown("dataset", dataset, dataset_names())
    if not name.strip() or max(len(name), len(source or "")) > MAX_TEXT_LENGTH:
        raise UserError(f"--name must not be empty, and it and --source may have {MAX_TEXT_LENGTH} characters.")
    definition = find_dataset(dataset)
    if len(folds := folds_of(definition, fold)) > 1:
        raise UserError(f"Dataset {dataset} has {len(folds)} folds. Add each one's predictions with --fold.")
    path = folder / "submitted" / dataset / digest(name) / ("test.json" if folds == [None] else f"fold-{fold}.json")
    if path.exists():
        raise UserError(f"{path} already holds a result named {name!r}. Delete it first, or choose another --name.")
    annotations = load_test_annotations(definition, folds[0], data_root)
    scorer = Scorer(annotations, load_protocol(definition.protocol))
    if problem := scorer.protocol.mismatch(scorer.annotations):
        raise UserError(f"{annotations.path}: {problem}")
    detections, _ = align(read_predictions(predictions), annotations, class_ids, predictions)
    facts = {"method": name, "source": source, "dataset": dataset, "synthetic": definition.synthetic, "fold": folds[0]}
    store.keep(path, facts | {"preset": None, "split": "test", "modified": False}, detections, scorer)
    return store.read_record(path) | {"path": str(path)}
