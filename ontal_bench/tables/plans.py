"""The paper's tables as lists of runs, and where the result of each run is kept."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from ontal_bench.datasets.catalog import Definition, find_dataset
from ontal_bench.datasets.splits import folds_of
from ontal_bench.errors import UserError, unknown
from ontal_bench.methods.settings import MethodConfig
from ontal_bench.registry.entries import Entry, find_method
from ontal_bench.registry.presets import Preset
from ontal_bench.results.records import KeptResult, RunResult
from ontal_bench.storage import RESOURCES, digest, flatten
from ontal_bench.tables.definitions import Row, Scope, TableDefinition, read_table

FOLDER = RESOURCES / "protocols" / "tables"
FLAGSHIP = "thumos14-captions"
# Plain MATR is the row that every ablation is read against, so on the flagship it has several seeds in every table.
BASE_METHOD = "matr"
BASE_SEEDS = 3
MAX_NAME_LENGTH = 255  # of a folder, on most file systems
UNFIT_FOR_A_FOLDER = re.compile(r"[^\w+=.,-]", re.ASCII)


@dataclass(frozen=True)
class Variant:
    """A method with the changes that really differ from its preset. Equal variants share their runs."""

    entry: Entry
    settings: Preset  # with the changes
    changes: dict[str, Any]

    @property
    def preset(self) -> str:
        return self.settings.name

    @property
    def config(self) -> MethodConfig:
        """Before it is fitted to any data."""
        return self.settings.config

    @property
    def config_hash(self) -> str:
        """A kept result with another hash is stale."""
        return digest([self.entry.method.revision, self.settings.identity()])

    def is_config_of(self, result: KeptResult) -> bool:
        return isinstance(result, RunResult) and result.config_hash == self.config_hash

    @property
    def name(self) -> str:
        """A folder's name: the method and its changes. Where they do not fit, as much as does, and then a hash."""
        parts = (f"+{key}={value}" for key, value in sorted(self.changes.items()))
        whole = self.entry.name + "".join(parts).translate(str.maketrans("", "", " ()"))
        readable = UNFIT_FOR_A_FOLDER.sub("_", whole)
        if readable == whole and len(whole) <= MAX_NAME_LENGTH:
            return whole
        suffix = f"+{digest(whole)}"
        return readable[: MAX_NAME_LENGTH - len(suffix)] + suffix


@dataclass(frozen=True)
class PlannedRun:
    variant: Variant
    dataset: Definition
    fold: int | None
    seed: int
    protocol: str | None = None  # its row's, if that is not the dataset's. It changes nothing about the run itself.

    @property
    def record(self) -> Path:
        """Relative to a results folder."""
        fold = "" if self.fold is None else f"fold-{self.fold}-"
        return Path(self.dataset.name, self.variant.preset, self.variant.name, f"{fold}seed-{self.seed}.json")

    @property
    def unchanged(self) -> "PlannedRun":
        """The same run of the plain preset. It is this very run if the preset fits what the changes state."""
        return replace(self, variant=variant_of(self.variant.entry.name, self.variant.preset, self.dataset.name, {}))


@dataclass(frozen=True)
class Plan:
    """One table on one dataset."""

    table: TableDefinition
    dataset: Definition
    preset: str
    rows: list[tuple[Row, list[PlannedRun]]]


def table_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.yaml"))


def load_table(name: str) -> TableDefinition:
    """One of the paper's tables by its number, or a user's YAML file."""
    if name.lower().endswith((".yaml", ".yml")):
        return read_table(Path(name), is_users=True)
    by_lower_case = {known.lower(): known for known in table_names()}
    if name.lower() not in by_lower_case:
        raise unknown("table", name, [*table_names(), "all", "FILE.yaml"])
    return read_table(FOLDER / f"{by_lower_case[name.lower()]}.yaml", is_users=False)


def plan(
    table: TableDefinition, dataset: str | None = None, preset: str | None = None, fold: int | None = None
) -> list[Plan]:
    """On `dataset`, or else on each dataset that the table is measured on here."""
    if dataset:
        return [_plan_on(table, dataset, preset, fold, table.rows)]
    if not table.measured_on:
        raise UserError(f"Table {table.name} names no dataset under `measured_on`. Give --dataset.")
    plans = []
    for name, scope in table.measured_on.items():
        rows = [row for row in table.rows if row.method is None or scope.rows is None or row.name in scope.rows]
        plans.append(_plan_on(table, name, preset, fold, rows))
    return plans


def _plan_on(table: TableDefinition, dataset: str, preset: str | None, fold: int | None, rows: list[Row]) -> Plan:
    definition = find_dataset(dataset)
    scope = table.measured_on.get(dataset, Scope())
    preset = preset or definition.default_preset
    folds = folds_of(definition, fold or scope.fold)

    def runs_of(row: Row) -> list[PlannedRun]:
        if row.method is None or (row.only_on is not None and definition.name not in row.only_on):
            return []
        variant = variant_of(row.method, preset, definition.name, row.changes)
        is_base_row = variant.name == BASE_METHOD and dataset == FLAGSHIP and not table.is_users
        seeds = BASE_SEEDS if is_base_row else scope.seeds or table.seeds
        protocol = None if row.protocol == definition.protocol else row.protocol
        return [PlannedRun(variant, definition, number, seed, protocol) for number in folds for seed in range(seeds)]

    return Plan(table, definition, preset, [(row, runs_of(row)) for row in rows])


def variant_of(method: str, preset: str, dataset: str, changes: Mapping[str, Any]) -> Variant:
    entry = find_method(method)
    plain = _preset(entry, preset, dataset)
    settings = plain.changed(changes)
    before = flatten(plain.config.model_dump())
    after = flatten(settings.config.model_dump())
    real_changes = {key: after[key] for key in changes if after[key] != before[key] or plain.is_fitted(key)}
    return Variant(entry, settings, real_changes)


def _preset(entry: Entry, preset: str, dataset: str) -> Preset:
    """Tables read the same presets hundreds of times, so one is read again only after an edit to some preset."""
    files = list(entry.preset_folder.parent.rglob("*.yaml")) if entry.preset_folder else []
    return _read_preset(entry, preset, dataset, hash(tuple(file.stat().st_mtime_ns for file in files)))


@cache
def _read_preset(entry: Entry, preset: str, dataset: str, files_hash: int) -> Preset:
    return entry.preset(preset, dataset)
