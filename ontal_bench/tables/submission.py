"""Someone else's result. Only its predictions are taken; every score is computed here."""

from pathlib import Path
from typing import Any

from ontal_bench.datasets.catalog import find_dataset
from ontal_bench.datasets.splits import folds_of, load_test_annotations
from ontal_bench.errors import UserError
from ontal_bench.files.predictions import read_prediction_file
from ontal_bench.results import store, time_units
from ontal_bench.results.alignment import align
from ontal_bench.results.protocols import protocol_of_dataset
from ontal_bench.results.records import Submission
from ontal_bench.results.scoring import Scorer
from ontal_bench.storage import digest

MAX_TEXT_LENGTH = 200
LABEL_COLUMNS = {"epic-kitchens-verbs": "verb"}  # where prediction files have several labels, by dataset


def submit(
    name: str,
    dataset: str,
    predictions: Path,
    folder: Path,
    fold: int | None = None,
    source: str | None = None,
    class_ids: str | None = None,
    data_root: Path | None = None,
    label_column: str | None = None,
) -> dict[str, Any]:
    """Score predictions on a named dataset or a dataset folder, and keep them in a leaderboards folder."""
    if not name.strip() or max(len(name), len(source or "")) > MAX_TEXT_LENGTH:
        raise UserError(f"--name must not be empty, and it and --source may have {MAX_TEXT_LENGTH} characters.")
    definition = find_dataset(dataset)
    folds = folds_of(definition, fold)
    if len(folds) > 1:
        raise UserError(f"Dataset {dataset} has {len(folds)} folds. Add each one's predictions with --fold.")
    [fold] = folds

    # The name is any text, so only its hash goes into the path.
    file_name = "test.json" if fold is None else f"fold-{fold}.json"
    path = folder / "submitted" / definition.name / digest(name) / file_name
    if path.exists():
        raise UserError(f"{path} already holds a result named {name!r}. Delete it first, or choose another --name.")

    annotations = load_test_annotations(definition, fold, data_root)
    scorer = Scorer(annotations, protocol_of_dataset(definition))
    mismatch = scorer.protocol.mismatch(scorer.annotations)
    if mismatch is not None:
        raise UserError(f"{annotations.path}: {mismatch}")
    file = read_prediction_file(predictions, label_column or LABEL_COLUMNS.get(definition.name))
    if label_column is not None and not file.used_label_column:
        raise UserError(f"{predictions} has no column {label_column!r}. Correct --label-column, or leave it out.")
    detections, _ = align(file.detections, annotations, class_ids, predictions)

    submission = Submission(
        method=name,
        source=source,
        dataset=definition.name,
        synthetic=definition.synthetic,
        fold=fold,
        preset=None,
        split="test",
        modified=False,
        **scorer.score(detections, predictions).result.to_json(),  # it refuses bad ones before anything is written
    )
    kept = store.keep(path, submission, detections, scorer)
    # These name the user's own file, so they are shown and not stored.
    warnings = [*time_units.unit_warnings(detections, scorer.annotations, predictions), *file.warnings]
    return kept.with_warnings(*warnings).to_json() | {"path": str(path)}
