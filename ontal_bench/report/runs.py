"""Reading and scoring what a report shows: run folders, or any detector's prediction files."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ontal_bench.errors import UserError
from ontal_bench.experiments.finished import PREDICTIONS_FILE, RESULT_FILE, stored_scorer, weights_folder
from ontal_bench.experiments.naming import describe_settings, differing_settings, told_apart
from ontal_bench.files.predictions import read_predictions
from ontal_bench.metrics.diagnosis import Diagnosis, diagnose
from ontal_bench.metrics.matching import Matcher
from ontal_bench.results.evaluation import FileScorer
from ontal_bench.results.records import Result, RunResult
from ontal_bench.results.scoring import Scorer
from ontal_bench.results.store import read_run
from ontal_bench.storage import visible_files


@dataclass(frozen=True)
class Run:
    name: str
    setting: str  # runs with the same ground truth and rules share a section, which this names
    result: Result
    matcher: Matcher
    durations_s: dict[str, float]  # of every scored video; 0 where it is not known
    training_folder: Path | None = None  # it has the losses

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return diagnose(self.matcher)


def result_files(run: Path) -> list[Path]:
    files = [run] if run.name == RESULT_FILE else visible_files(run, RESULT_FILE)
    if not files:
        raise UserError(f"{run} holds no finished run. For a prediction file, add --annotations.")
    return files


def saved_runs(files: list[Path]) -> list[Run]:
    """Runs of one setting that would have the same name are told apart by their settings, or else their folders."""
    by_setting = defaultdict(list)
    for file in files:
        record = read_run(file)
        by_setting[_setting(record)].append((file, record))

    run_of = {}
    for peers in by_setting.values():
        records = [record for _, record in peers]
        names = told_apart(list(map(_name, records)), list(map(describe_settings, differing_settings(records))))
        names = told_apart(names, [f"in {file.parent}" for file, _ in peers])
        for (file, record), name in zip(peers, names, strict=True):
            run_of[file] = _saved_run(file.parent, record, name)
    return [run_of[file] for file in files]


def scored_file(file: Path, scorer: FileScorer, class_ids: str | None, setting: str) -> Run:
    scored = scorer.score_file(file, class_ids)
    return Run(str(file), setting, scored.result, scored.matcher, _durations_s(scorer))


def _saved_run(folder: Path, record: RunResult, name: str) -> Run:
    scorer = stored_scorer(folder, record)
    predictions = folder / PREDICTIONS_FILE
    scored = scorer.score(read_predictions(predictions), predictions)
    result = scored.result.with_warnings(*record.warnings)
    return Run(name, _setting(record), result, scored.matcher, _durations_s(scorer), weights_folder(folder))


def _durations_s(scorer: Scorer) -> dict[str, float]:
    return {name: facts.duration_s or 0 for name, facts in scorer.annotations.videos.items()}


def _name(record: RunResult) -> str:
    facts = [record.preset]
    if record.modified:
        facts.append("modified")
    if record.seed is not None:
        facts.append(f"seed {record.seed}")
    return f"{record.method} ({', '.join(facts)})"


def _setting(record: RunResult) -> str:
    synthetic = " (synthetic data)" if record.synthetic else ""
    part = f"{record.split} videos" if record.fold is None else f"fold {record.fold}"
    return f"{record.dataset}{synthetic}, {part}"
