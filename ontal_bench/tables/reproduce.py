"""`ontal-bench reproduce`: carry out the runs that tables need, here or on a cluster, and keep their results."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from ontal_bench.datasets.dataset import Split
from ontal_bench.datasets.splits import load_split
from ontal_bench.errors import UserError
from ontal_bench.experiments.fitting import untrained_model
from ontal_bench.experiments.job import Job, Recipe, scorer_of
from ontal_bench.files.predictions import read_predictions
from ontal_bench.hardware import choose_device
from ontal_bench.progress import note
from ontal_bench.results import store
from ontal_bench.speed.measure import count_gflop_per_step, measure_speed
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
        self._splits: dict[tuple[str, int | None], Split | UserError] = {}

    def job(self, run: PlannedRun) -> Job:
        if (key := (run.dataset.name, run.fold)) not in self._splits:
            try:
                self._splits[key] = load_split(run.dataset, run.fold, data_root=self.data_root)
            except UserError as error:
                self._splits[key] = error
        if isinstance(split := self._splits[key], UserError):
            raise split
        variant, cpu = run.variant, torch.device("cpu")
        recipe = Recipe(
            variant.entry, variant.preset, variant.config, bool(variant.changes), None, cpu, self.precision, None
        )
        return Job(recipe, split, run.seed, self.out / recipe.default_folder(run.dataset.name))

    def finished(self, run: PlannedRun) -> dict[str, Any] | None:
        """A kept result whose hash of config, data and revision is this run's.

        Where the data is absent there is none to compare, and the config and revision decide.
        """
        try:
            key = self.job(run).result_key
        except UserError:
            key = None
        return find_record(run, [self.results, store.LEADERBOARDS / "results"], key)

    def pending(self, plans: Sequence[Plan]) -> list[list[Work]]:
        """The unfinished runs, grouped by the weights that they share."""
        groups: dict[Path, list[Work]] = {}
        for run in {run.record: run for plan in plans for _, runs in plan.rows for run in runs}.values():
            if self.finished(run) is None:
                try:
                    job = self.job(run)
                    groups.setdefault(job.folder, []).append(Work(run, job, self.results / run.record, self.device))
                except UserError as error:
                    self.failures[run.record] = str(error)
        return list(groups.values())

    def carry_out(self, groups: list[list[Work]], workers: int = 1, slurm: dict[str, Any] | None = None) -> None:
        with redirect_stdout(sys.stderr):  # submitit logs to standard output, which is kept for the tables
            for failures in _locally(groups, workers) if slurm is None else _on_slurm(groups, slurm, self.out):
                self.failures |= failures

    def timing(self, run: PlannedRun, measure: bool) -> dict[str, Any] | None:
        """The kept `speed` report of a row's model, measured first if there is none."""
        name = timing_record(run)
        if (found := find_timing(run, [self.results, store.LEADERBOARDS / "results"])) is not None or not measure:
            return found
        variant = run.variant
        dataset = run.dataset.folder or run.dataset.name
        speed = measure_speed(
            variant.entry.name,
            dataset,
            preset=variant.preset,
            changes=variant.changes,
            device=self.device,
            training=False,
        )
        write_json(self.results / name, speed | {"config_hash": run.variant.config_hash})
        return self.timing(run, measure=False)


def perform(group: Sequence[Work]) -> dict[Path, str]:
    """Do runs that share weights, one after another. Returns those that failed, with the cause."""
    failures = {}
    for work in group:
        try:
            job = replace(work.job, recipe=replace(work.job.recipe, device=choose_device(work.device)))
            result = job()
            detections = read_predictions(Path(result.pop("folder")) / "predictions.json")
            model = untrained_model(job.recipe.entry, job.recipe.config, job.split, seed=0)
            cost = count_gflop_per_step(model, job.split.test[0].clock.rate_hz)
            facts = {"config_hash": work.run.variant.config_hash, "gflop_per_step": cost}
            store.keep(work.record, result | facts, detections, scorer_of(job.split))
            note(f"Finished {work.run.record}: {result['average_map']:.1f} average mAP")
        except Exception as error:  # one row must not cost the others
            failures[work.run.record] = _cause(error)
            note(f"Failed {work.run.record}: {_cause(error)}")
    return failures


def _cause(error: BaseException) -> str:
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"


def _locally(groups: list[list[Work]], workers: int) -> Iterator[dict[Path, str]]:
    if workers == 1:
        yield from map(perform, groups)
        return
    threads = max(1, torch.get_num_threads() // workers)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker, (threads,)) as pool:
        try:
            yield from _collect(groups, [pool.submit(perform, group) for group in groups])
        finally:
            pool.shutdown(cancel_futures=True)


def _start_worker(threads: int) -> None:
    """A worker ends with its parent, so that a killed `reproduce` leaves no run holding its folder."""

    def watch() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    torch.set_num_threads(threads)


def _on_slurm(groups: list[list[Work]], parameters: dict[str, Any], out: Path) -> Iterator[dict[Path, str]]:
    try:
        import submitit
    except ImportError:
        raise UserError("--slurm needs submitit. Install the extra: pip install '.[slurm]'.") from None
    try:
        executor = submitit.SlurmExecutor(out / "slurm")
        executor.update_parameters(**{"job_name": "ontal-bench", "time": 24 * 60} | parameters)
        jobs = executor.map_array(perform, groups) if groups else []
    except (RuntimeError, ValueError) as error:
        raise UserError(f"Slurm did not take the jobs: {error}") from error
    yield from _collect(groups, jobs)


def _collect(groups: list[list[Work]], futures: Sequence[Any]) -> Iterator[dict[Path, str]]:
    for group, future in zip(groups, futures, strict=True):
        try:
            yield future.result()
        except Exception as error:  # the worker itself died
            yield {work.run.record: _cause(error) for work in group}
