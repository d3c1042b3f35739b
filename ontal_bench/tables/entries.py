"""From a folder of stored results to the rows of a leaderboard, and which rows may share a table."""

from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ontal_bench.datasets.catalog import dataset_names, find_dataset
from ontal_bench.errors import UserError
from ontal_bench.files.segments import Floats
from ontal_bench.registry.catalog import listings
from ontal_bench.registry.entries import find_method
from ontal_bench.results.evidence import evidence_of
from ontal_bench.results.records import KeptResult, Result, RunResult
from ontal_bench.results.store import results_in
from ontal_bench.results.summary import Summary, summarize
from ontal_bench.tables.effort import tuning_trials
from ontal_bench.tables.plans import variant_of
from ontal_bench.tables.uncertainty import Measured

SOURCES = ("results", "submitted")  # the subfolders of a leaderboards folder that hold results


class Kind(Enum):
    """Each kind of row has tables of its own, in this order. The values begin their titles."""

    MEASURED = "Measured here"
    SUBMITTED = "Submitted, and rescored from their predictions"
    UNCHECKED = "Measured with a method that is not installed"
    STALE = "Stale, measured with earlier settings"


class Rules(NamedTuple):
    """How a result was scored, apart from the ground truth. A later version sorts higher."""

    version: int
    protocol: str
    ranking_deadline_s: float
    tiou: tuple[float, ...]
    ambiguous_ignored: bool
    stated_deadlines_s: tuple[float, ...]  # by a dataset folder

    @classmethod
    def of(cls, record: Result) -> "Rules":
        protocol = record.protocol
        return cls(
            version=protocol.version,
            protocol=protocol.name,
            ranking_deadline_s=protocol.ranking_deadline_s,
            tiou=tuple(record.tiou),
            ambiguous_ignored=protocol.ambiguous_ignored,
            stated_deadlines_s=tuple(protocol.deadlines_s or ()),
        )


class Basis(NamedTuple):
    """Scores can be compared only if this is equal."""

    rules: Rules
    ground_truth: tuple[str, ...]  # the hash of each fold's instances


@dataclass(frozen=True)
class Entry:
    """A method's results on all folds of one dataset, with one seed or several."""

    name: str
    kind: Kind
    basis: Basis
    online: bool
    results: list[KeptResult]

    @cached_property
    def overall(self) -> Summary:
        return summarize(self.results)

    @cached_property
    def ranked(self) -> Summary:
        """Without the development fold, where there are folds."""
        return self.overall.held_out

    @cached_property
    def measured(self) -> Measured:
        return Measured.of(self.results)

    @cached_property
    def curve(self) -> Floats | None:
        """(points, [deadline in seconds, budgeted mAP]), as a mean over the ranked results, if they all have one."""
        curves = [evidence.curve for evidence in map(evidence_of, self.ranked.folds) if evidence and evidence.curve]
        return np.mean(curves, axis=0) if len(curves) == len(self.ranked.folds) else None

    @property
    def trials(self) -> int | None:
        """How many trials its method was tuned with. That is known only for today's presets."""
        first = self.results[0]
        if self.kind is not Kind.MEASURED:
            return None
        return tuning_trials(find_method(first.method), first.preset or "", first.dataset)

    @property
    def rank_score(self) -> float:
        return self.ranked.ranking_map

    @property
    def first_run(self) -> RunResult | None:
        """It tells the model's size and cost. A submission has none."""
        first = self.results[0]
        return first if isinstance(first, RunResult) else None


@dataclass
class Board:
    """All that a folder holds about one dataset."""

    entries: list[Entry] = field(default_factory=list)  # best first
    lacking_folds: set[str] = field(default_factory=set)  # names
    modified: int = 0  # how many results have changed settings, as ablations do


class _Series(NamedTuple):
    """What the folds of one run have in common."""

    name: str
    seed: int | None
    submitted: bool
    online: bool
    rules: Rules


def datasets_in(folder: Path) -> set[str]:
    return {path.name for source in SOURCES for path in (folder / source).glob("*") if path.is_dir()}


def read_board(folder: Path, dataset: str) -> Board:
    board = Board()
    by_series = defaultdict(list)
    for source in SOURCES:
        submitted = source == "submitted"
        for _, record in results_in(folder / source / dataset):
            if record.modified:
                board.modified += 1
                continue
            name = record.method if submitted else f"{record.method} ({record.preset})"
            seed = record.seed if isinstance(record, RunResult) else None
            series = _Series(name, seed, submitted, record.is_online, Rules.of(record))
            by_series[series].append(record)

    folds = _all_folds(dataset, [record for records in by_series.values() for record in records])
    installed = {listing.name for listing in listings()}
    by_entry: dict[tuple[str, Kind, Basis, bool], list[KeptResult]] = defaultdict(list)
    for series, records in by_series.items():
        if {record.fold for record in records} != folds:
            board.lacking_folds.add(series.name)
            continue
        records.sort(key=lambda record: record.fold or 0)
        kind = Kind.SUBMITTED if series.submitted else _measured_kind(records, installed)
        basis = Basis(series.rules, tuple(record.annotations_hash for record in records))
        by_entry[series.name, kind, basis, series.online] += records

    board.entries = [Entry(*identity, records) for identity, records in by_entry.items()]
    board.entries.sort(key=lambda entry: (-entry.rank_score, entry.name))
    return board


def _all_folds(dataset: str, records: list[KeptResult]) -> set[int | None]:
    """A user's dataset folder may be on another machine, so its folds are those that any result has."""
    if dataset not in dataset_names():
        return {record.fold for record in records if record.fold is not None} or {None}
    count = find_dataset(dataset).folds
    return set(range(1, count + 1)) if count else {None}


def _measured_kind(records: list[KeptResult], installed: set[str]) -> Kind:
    """A run is stale if any of its folds has another config than its preset gives today."""
    first = records[0]
    if first.method not in installed:
        return Kind.UNCHECKED
    try:
        variant = variant_of(first.method, first.preset or "", first.dataset, {})
    except UserError:  # the preset is gone, or the plugin no longer loads
        return Kind.STALE
    is_current = all(variant.is_config_of(record) for record in records)
    return Kind.MEASURED if is_current else Kind.STALE
