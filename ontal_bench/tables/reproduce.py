"""`ontal-bench reproduce`: find the runs that tables still need, carry them out, and keep their results."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ontal_bench.datasets.catalog import Definition
from ontal_bench.datasets.dataset import Split
from ontal_bench.datasets.files import MissingFiles
from ontal_bench.datasets.splits import load_split, load_test_annotations
from ontal_bench.errors import UserError
from ontal_bench.experiments.finished import PREDICTIONS_FILE
from ontal_bench.experiments.fitting import untrained_model
from ontal_bench.experiments.job import Job, in_default_folder
from ontal_bench.experiments.recipe import Recipe
from ontal_bench.experiments.scoring import scorer_of
from ontal_bench.experiments.workers import Failure, cause_of, run_all
from ontal_bench.files.predictions import read_predictions
from ontal_bench.hardware import choose_device
from ontal_bench.progress import note
from ontal_bench.results import store
from ontal_bench.results.protocols import protocol_of_dataset
from ontal_bench.results.records import RunResult
from ontal_bench.results.scoring import Scorer
from ontal_bench.speed.measure import measure_speed
from ontal_bench.speed.timing import count_gflop_per_step
from ontal_bench.storage import write_json
from ontal_bench.tables.plans import Plan, PlannedRun
from ontal_bench.tables.records import find_record, find_timing, timing_record


@dataclass(frozen=True)
class Work:
    """A run that is still to be done. It names its device, since a worker may sit on another machine."""

    run: PlannedRun
    job: Job
    record: Path
    device: str


@dataclass
class Reproduction:
    out: Path  # for weights and logs
    results: Path  # for results and their predictions; the committed ones are read too
    device: str = "auto"
    precision: str = "fp32"
    data_root: Path | None = None
    failures: dict[Path, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._splits: dict[tuple[str | Path, int | None], Split | UserError] = {}
        self._source_hashes: dict[str, str] = {}

    def finished(self, run: PlannedRun) -> RunResult | None:
        """The run's kept result. If its row names a protocol, those scores are added when they are first asked for."""
        found = self._find(run)
        if found is None:
            return None
        path, record = found
        if record.under(run.protocol) is not None:
            return record
        try:
            annotations = load_test_annotations(run.dataset, run.fold, self.data_root)
            scorer = Scorer(annotations, protocol_of_dataset(run.dataset, run.protocol))
            record = store.with_other_protocol(path, record, scorer)
        except UserError as error:
            self.failures[run.record] = str(error)
            return record
        if path == self.results / run.record:  # the committed results are only read
            write_json(path, record.to_json(), indent=None)
        return record

    def _find(self, run: PlannedRun) -> tuple[Path, RunResult] | None:
        """A kept result of this very config, source code and data.

        Where a named dataset is absent there is nothing to compare or to run, so its config alone decides.
        """
        try:
            key = self._job(run).result_key
        except MissingFiles:
            return find_record(run, self._result_folders) if run.dataset.folder is None else None
        except UserError:
            return None
        return find_record(run, self._result_folders, key)

    def pending(self, plans: Sequence[Plan]) -> list[list[Work]]:
        """The unfinished runs, grouped by the weights that they share."""
        planned = [self._plain_if_equal(run) for plan in plans for _, runs in plan.rows for run in runs]
        distinct = {run.record: run for run in planned}
        groups: dict[Path, list[Work]] = {}
        for run in distinct.values():
            if self._find(run) is not None:
                continue
            try:
                [job] = in_default_folder([self._job(run)])
            except UserError as error:
                self.failures[run.record] = str(error)
                continue
            groups.setdefault(job.folder.path, []).append(Work(run, job, self.results / run.record, self.device))
        return list(groups.values())

    def _plain_if_equal(self, run: PlannedRun) -> PlannedRun:
        """A row whose changes only state what the preset fits to this data shares the plain preset's result."""
        if not run.variant.changes:
            return run
        plain = run.unchanged
        try:
            return plain if self._job(run).config == self._job(plain).config else run
        except UserError:  # it is reported when the run's job is made
            return run

    def carry_out(self, groups: list[list[Work]], workers: int = 1, slurm: dict[str, Any] | None = None) -> None:
        with redirect_stdout(sys.stderr):  # submitit logs to standard output, which is kept for the tables
            outcomes = run_all(perform, groups, workers, slurm, self.out / "slurm")
            for group, outcome in zip(groups, outcomes, strict=True):
                if isinstance(outcome, Failure):
                    self.failures |= {work.run.record: outcome.cause for work in group}
                else:
                    self.failures |= outcome

    def timing(self, run: PlannedRun, measure: bool) -> dict[str, Any] | None:
        """The kept `speed` report of a row's model, measured first if there is none."""
        variant = run.variant
        try:
            # Two folders may have one name, and a folder's data decides the sizes of the model.
            data_hash = None if run.dataset.folder is None else self._split(run.dataset, run.fold).train_hash
        except UserError:
            return None
        found = find_timing(run, self._result_folders)
        if found is not None and found.get("data_hash") == data_hash:
            return found
        if not measure:
            return None
        speed = measure_speed(
            variant.entry.name,
            run.dataset.folder or run.dataset.name,
            preset=variant.preset,
            changes=variant.changes,
            device=self.device,
            training=False,
        )
        speed |= {"config_hash": variant.config_hash, "data_hash": data_hash}
        write_json(self.results / timing_record(run), speed)
        return speed

    @property
    def _result_folders(self) -> list[Path]:
        return [self.results, store.LEADERBOARDS / "results"]

    def _split(self, dataset: Definition, fold: int | None) -> Split:
        key = (dataset.folder or dataset.name, fold)
        if key not in self._splits:
            try:
                self._splits[key] = load_split(dataset, fold, data_root=self.data_root)
            except UserError as error:
                self._splits[key] = error
        split = self._splits[key]
        if isinstance(split, UserError):
            raise split
        return split

    def _job(self, run: PlannedRun) -> Job:
        entry = run.variant.entry
        split = self._split(run.dataset, run.fold)
        if entry.name not in self._source_hashes:
            self._source_hashes[entry.name] = entry.source_hash()
        modified = bool(run.variant.changes)
        recipe = Recipe(entry, run.variant.settings, modified, self._source_hashes[entry.name], self.precision)
        return Job(recipe, split, run.seed, self.out)


def perform(group: Sequence[Work]) -> dict[Path, str]:
    """Do runs that share weights, one after another. Returns those that failed, with the cause."""
    failures = {}
    for work in group:
        try:
            _run_and_keep(work)
        except Exception as error:  # one row must not cost the others
            failures[work.run.record] = cause_of(error)
            note(f"Failed {work.run.record}: {cause_of(error)}")
    return failures


def _run_and_keep(work: Work) -> None:
    job = replace(work.job, recipe=replace(work.job.recipe, device=choose_device(work.device)))
    if not job.recipe.entry.has_source_hash(job.recipe.source_hash):  # a worker imports the code when it starts
        raise UserError(f"The code of {job.recipe.entry.name} has changed since this command began. Run it again.")
    result = job.carry_out()
    detections = read_predictions(job.folder.result_folder(result.key) / PREDICTIONS_FILE)
    model = untrained_model(job.recipe.entry, job.config, job.split, seed=0)
    kept = RunResult(
        **result.model_dump(exclude_unset=True, exclude={"folder"}),
        config_hash=work.run.variant.config_hash,
        gflop_per_step=count_gflop_per_step(model, job.measures.rate_hz),
    )
    store.keep(work.record, kept, detections, scorer_of(job.split))
    note(f"Finished {work.run.record}: {result.average_map:.1f} average mAP")
