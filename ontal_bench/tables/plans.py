"""The paper's tables as lists of runs, and where the result of each run is kept."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from ontal_bench.datasets.catalog import Definition, find_dataset
from ontal_bench.datasets.splits import folds_of
from ontal_bench.errors import unknown
from ontal_bench.methods.settings import MethodConfig
from ontal_bench.registry.entries import Entry, find_method, flatten
from ontal_bench.storage import RESOURCES, digest, read_definition

FOLDER = RESOURCES / "protocols" / "tables"
# Plain MATR is the row that every ablation is read against, so there it has several seeds in every table.
BASE_METHOD, ABLATION_DATASET, BASE_SEEDS = "matr", "thumos14-actionness", 3


@dataclass(frozen=True)
class Row:
    name: str  # as in leaderboards/published.csv
    method: str | None = None  # None for a row that is only published
    changes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class TableDefinition:
    name: str
    title: str
    rows: list[Row]
    measured_on: dict[str, dict[str, Any]]  # dataset -> optionally the one `fold`, the `rows`, and a count of `seeds`
    timed: bool = False
    parameters_of: list[str] | None = None  # the modules that the parameter column counts; by default all


@dataclass(frozen=True)
class Variant:
    """A method with the changes that really differ from its preset. Equal variants share their runs."""

    entry: Entry
    preset: str
    config: MethodConfig
    changes: dict[str, Any]

    @property
    def config_hash(self) -> str:
        """A kept result with another hash is stale."""
        return digest([self.entry.method.revision, self.config.model_dump(mode="json", exclude_defaults=True)])

    @property
    def name(self) -> str:
        parts = (f"+{key}={value}".replace(" ", "") for key, value in sorted(self.changes.items()))
        return self.entry.name + "".join(parts).translate(str.maketrans("", "", "()"))


@dataclass(frozen=True)
class PlannedRun:
    variant: Variant
    dataset: Definition
    fold: int | None
    seed: int

    @property
    def record(self) -> Path:
        """Relative to a results folder."""
        fold = "" if self.fold is None else f"fold-{self.fold}-"
        return Path(self.dataset.name, self.variant.preset, self.variant.name, f"{fold}seed-{self.seed}.json")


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
    if (found := next((known for known in table_names() if known.lower() == name.lower()), None)) is None:
        raise unknown("table", name, [*table_names(), "all"])
    values = read_definition(FOLDER / f"{found}.yaml")
    return TableDefinition(found, rows=[Row(**row) for row in values.pop("rows")], **values)


def plan(
    table: TableDefinition, dataset: str | None = None, preset: str | None = None, fold: int | None = None
) -> list[Plan]:
    """On `dataset`, or else on each dataset that the table is measured on here."""
    plans = []
    for name in [dataset] if dataset else table.measured_on:
        definition, scope = find_dataset(name), table.measured_on.get(name, {})
        chosen, folds = preset or definition.default_preset, folds_of(definition, fold or scope.get("fold"))
        rows = []
        for row in table.rows:
            runs = []
            if row.method is not None:
                if dataset is None and row.name not in scope.get("rows", [row.name]):
                    continue
                variant = variant_of(row.method, chosen, definition.name, row.changes)
                seeds = BASE_SEEDS if (variant.name, name) == (BASE_METHOD, ABLATION_DATASET) else scope.get("seeds", 1)
                runs = [PlannedRun(variant, definition, number, seed) for number in folds for seed in range(seeds)]
            rows.append((row, runs))
        plans.append(Plan(table, definition, chosen, rows))
    return plans


def variant_of(method: str, preset: str, dataset: str, changes: Mapping[str, Any]) -> Variant:
    entry, plain = _preset(method, preset, dataset)
    config = entry.changed(plain, changes)
    before, after = flatten(plain.model_dump()), flatten(config.model_dump())
    return Variant(entry, preset, config, {key: after[key] for key in changes if after[key] != before[key]})


@cache
def _preset(method: str, preset: str, dataset: str) -> tuple[Entry, MethodConfig]:
    entry = find_method(method)
    return entry, entry.preset_config(preset, dataset)
