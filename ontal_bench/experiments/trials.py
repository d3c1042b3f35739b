"""One trial of `tune`: a training, and a search over decoding settings on its weights. And which trial wins."""

import csv
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ontal_bench.errors import UserError
from ontal_bench.experiments.job import Job, in_default_folder
from ontal_bench.experiments.network_cache import NetworkCache
from ontal_bench.experiments.scoring import scorer_of
from ontal_bench.experiments.weights import Checkpoint, read_checkpoint
from ontal_bench.experiments.workers import cause_of
from ontal_bench.files.text import read_json
from ontal_bench.hardware import choose_device, choose_dtype
from ontal_bench.harness.detection import detect
from ontal_bench.progress import note
from ontal_bench.results.records import Result
from ontal_bench.storage import atomic, write_json

NEAR_TIE = 0.2  # points of mAP
DECODINGS_FILE = "decodings.json"  # beside the weights: the scores of each decoding that was tried


@dataclass(frozen=True)
class Trial:
    number: int
    settings: dict[str, Any]
    ranking_map: float | None = None  # None for a trial that failed
    average_map: float | None = None
    detections_per_instance: float | None = None
    before_decoding_search: float | None = None  # the ranking mAP with the preset's own decoding
    highest_ranking_map: float | None = None  # of any decoding; it may have lost to one with fewer detections
    training_core_s: float | None = None
    failure: str | None = None


def best_of(trials: Sequence[Trial]) -> Trial:
    """Of those that nearly tie for the best score, the one with the fewest detections.

    Nearness counts from the highest score that was ever seen, so that one near tie after another cannot add up.
    """
    highest = max(trial.highest_ranking_map or trial.ranking_map or 0 for trial in trials)
    near_ties = [trial for trial in trials if (trial.ranking_map or 0) >= highest - NEAR_TIE]
    return min(near_ties, key=lambda trial: (trial.detections_per_instance or 0, -(trial.ranking_map or 0)))


def perform(untuned: Job, device: str, decoding: dict[str, list[Any]], trial: Trial) -> Trial:
    """Train with the trial's settings. Then each decoding setting in turn takes the best of its choices."""
    recipe = replace(untuned.recipe, device=choose_device(device))
    if not recipe.entry.has_source_hash(recipe.source_hash):  # a worker imports the code when it starts
        raise UserError(f"The code of {recipe.entry.name} has changed since the search began.")
    try:
        job = _changed(replace(untuned, recipe=recipe, out=untuned.out / f"trial-{trial.number}"), trial.settings)
        [job] = in_default_folder([job])
        result = job.carry_out()

        decodings = _Decodings(job, result)
        tried = [Trial(trial.number, trial.settings, **_scores_of(result))]
        for key, choices in decoding.items():
            so_far = best_of(tried).settings
            for choice in choices:
                settings = so_far | {key: choice}
                tried.append(Trial(trial.number, settings, **decodings.scores(settings)))
    except (OSError, MemoryError):  # the machine's fault, and not that of the settings
        raise
    except Exception as error:  # such as a learning rate that diverges
        note(f"Trial {trial.number} failed: {cause_of(error)}")
        return replace(trial, failure=cause_of(error))

    best = best_of(tried)  # of equals the first, so a setting that changes nothing is left out
    note(f"Trial {trial.number}: ranking mAP {best.ranking_map:.1f}")
    training = result.training
    return replace(
        best,
        before_decoding_search=result.ranking_map,
        highest_ranking_map=max(one.ranking_map or 0 for one in tried),
        training_core_s=0 if training is None else round(training.seconds * training.hardware.threads, 1),
    )


class _Decodings:
    """Scores a finished job's weights under other decoding settings, each only once, and keeps only the scores."""

    def __init__(self, job: Job, result: Result) -> None:
        self._job = job
        self._path = job.folder.path / DECODINGS_FILE
        self._known = read_json(self._path) if self._path.exists() else {}  # by result key
        self._known[job.result_key] = _scores_of(result)
        self._scorer = scorer_of(job.split)
        self._network_cache = NetworkCache()

    @cached_property
    def _checkpoint(self) -> Checkpoint:
        return read_checkpoint(self._job.folder.weights, None, {})

    def scores(self, settings: dict[str, Any]) -> dict[str, Any]:
        job = _changed(self._job, settings)
        if job.result_key not in self._known:
            checkpoint = replace(self._checkpoint, config=job.config)
            model = checkpoint.build(job.recipe.device, choose_dtype(job.recipe.precision))
            self._network_cache.serve(model)
            result = self._scorer.score(detect(model, job.split.test)).result
            self._known[job.result_key] = _scores_of(result)
            write_json(self._path, self._known)
        return dict(self._known[job.result_key])


def _changed(job: Job, settings: dict[str, Any]) -> Job:
    return replace(job, recipe=replace(job.recipe, preset=job.recipe.preset.changed(settings)))


def _scores_of(result: Result) -> dict[str, Any]:
    return {
        "ranking_map": result.ranking_map,
        "average_map": result.average_map,
        "detections_per_instance": result.detections_per_instance,
    }


def write_table(path: Path, trials: Sequence[Trial]) -> None:
    """A setting's cell is empty where the trial has the untuned preset's value."""
    rows = []
    for trial in trials:
        row = asdict(trial)
        settings = row.pop("settings")
        failure = trial.failure and f"Failed: {trial.failure}"  # so that no cell begins like a formula
        rows.append(row | {"failure": failure} | {key: str(value) for key, value in settings.items()})
    columns = list(dict.fromkeys(name for row in rows for name in row))
    with atomic(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
