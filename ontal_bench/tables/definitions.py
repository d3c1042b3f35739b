"""What a table's rows are: ours in `protocols/tables/`, or a user's in a file of the same format."""

import math
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import Field

from ontal_bench.errors import UserError, some
from ontal_bench.files.text import read_text
from ontal_bench.methods.settings import Settings
from ontal_bench.registry.configs import validated
from ontal_bench.results.protocols import protocol_names
from ontal_bench.storage import flatten

MAX_ROWS = 1000
Seeds = Annotated[int, Field(ge=1, le=100)]


class Row(Settings):
    name: str  # in our tables, as in leaderboards/published.csv
    method: str | None = None  # None for a row that is only published
    changes: dict[str, Any] = Field(default_factory=dict)
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)  # a row per combination
    protocol: str | None = None  # scores the row's predictions under another protocol than the dataset's
    only_on: list[str] | None = None  # the datasets to which the row applies; by default all


class Scope(Settings):
    """What is measured on one dataset."""

    fold: int | None = None  # by default all
    rows: list[str] | None = None  # by default all
    seeds: Seeds | None = None  # by default the table's


class TableDefinition(Settings):
    name: str
    title: str
    rows: Annotated[list[Row], Field(min_length=1)]
    measured_on: dict[str, Scope] = Field(default_factory=dict)
    seeds: Seeds = 1
    timed: bool = False
    parameters_of: list[str] | None = None  # the modules that the parameter column counts; by default all
    is_users: bool = False  # it has no published values


def read_table(path: Path, is_users: bool) -> TableDefinition:
    try:
        values = yaml.safe_load(read_text(path))
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(values, dict):
        raise UserError(f"{path} must have a `title` and `rows`, like the tables in protocols/tables/.")
    name = path.name if is_users else path.stem
    table = validated(TableDefinition, {"title": path.stem, **values, "name": name, "is_users": is_users}, str(path))
    if sum(math.prod(map(len, row.grid.values())) for row in table.rows) > MAX_ROWS:
        raise UserError(f"{path} has over {MAX_ROWS:,} rows, counting each combination of a grid.")
    if is_users and any(row.method is None for row in table.rows):
        raise UserError(f"{path}: every row needs a `method`.")
    for row in table.rows:
        if row.protocol is not None and row.protocol not in protocol_names():
            raise UserError(f"{path}: {row.protocol!r} is no protocol. Choose from {some(protocol_names(), 20)}.")
    return table.model_copy(update={"rows": [one for row in table.rows for one in _expanded(row)]})


def _expanded(row: Row) -> list[Row]:
    rows = []
    for values in product(*row.grid.values()):
        chosen = dict(zip(row.grid, values, strict=True))
        name = "; ".join([row.name, *(f"{key} {value}" for key, value in chosen.items())])
        rows.append(row.model_copy(update={"name": name, "changes": flatten(row.changes) | chosen, "grid": {}}))
    return rows
