"""A table of the paper, with measured values beside the published ones."""

from collections.abc import Callable
from statistics import stdev
from typing import Any

from ontal_bench.results.scoring import ranking_map
from ontal_bench.results.summary import summarize
from ontal_bench.tables.formats import Cell, Table
from ontal_bench.tables.plans import Plan, PlannedRun
from ontal_bench.tables.published import TIOUS, read_published

Lookup = Callable[[PlannedRun], dict[str, Any] | None]
PAPER_DATASETS = ("thumos14", "muses")


def paper_table(plan: Plan, result_of: Lookup, timing_of: Lookup) -> Table:
    """A row is shown as measured only when all of its runs are there."""
    table, dataset = plan.table, plan.dataset.name
    paper_dataset = dataset if dataset in PAPER_DATASETS else "thumos14"
    tables = (table.name, "other") if table.name == "1" else (table.name,)
    published = {row.row: row for row in read_published() if row.table in tables and row.dataset == paper_dataset}
    comparable = dataset in PAPER_DATASETS and plan.preset == "paper"

    rows, hardware, notes = list[list[Cell]](), set[str](), list[str]()
    for row, runs in plan.rows:
        paper, results = published.get(row.name), [result for result in map(result_of, runs) if result]
        cells: list[Cell] = [row.name, *(paper.map if paper else [None] * 5), paper.average if paper else None]
        if table.timed:
            cells += [paper.inference_ms, paper.parameters_m] if paper else [None, None]
        if runs and len(results) == len(runs):
            summary, averages = summarize(results), [result["average_map"] for result in results]
            cells += [
                *summary["map"],
                summary["average_map"],
                stdev(averages) if runs[1:] else None,
                None if summary["map_within"] is None else ranking_map(summary),
            ]
            standard = all(result["protocol"]["standard_ground_truth"] for result in results)
            difference = summary["average_map"] - paper.average if standard and paper and paper.average else None
        else:
            cells, difference = [*cells, *[None] * 5, "not measured" if runs else "published only", None, None], None
        cells += [difference] * comparable
        if table.timed:
            speed = timing_of(runs[0])
            cells += (
                [None, None]
                if speed is None
                else [f"{speed['live_step_ms']['median']:.2f}", _millions(speed, table.parameters_of)]
            )
            hardware |= {describe_machine(speed)} if speed else set()
        if paper or runs:
            rows.append(cells)
        notes += [f"{row.name}: {paper.note}."] if paper and paper.note else []

    timed = ["ms", "parameters (M)"] * table.timed
    headers = [
        "Row",
        *(f"published {column}" for column in (*TIOUS, "average", *timed)),
        *(f"measured {column}" for column in (*TIOUS, "average", "SD", "within deadline")),
        *["difference"] * comparable,
        *(f"measured {column}" for column in timed),
    ]
    return Table(_title(plan), headers, rows, [_caption(plan, paper_dataset, comparable, hardware), *notes])


def describe_machine(speed: dict[str, Any]) -> str:
    hardware = speed["hardware"]
    return f"{hardware['gpu'] or '{cpu}, {threads} threads'.format(**hardware)}, {speed['precision']}"


def _millions(speed: dict[str, Any], modules: list[str] | None) -> str:
    counts = speed["parameters_by_module"]
    return f"{sum(counts.get(module, 0) for module in modules or counts) / 1e6:.3g}"


def _title(plan: Plan) -> str:
    name = "Figure 4" if plan.table.name == "fig4" else f"Table {plan.table.name}"
    folds = {run.fold for _, runs in plan.rows for run in runs}
    scope = "" if folds == {None} else f", fold {folds.pop()}" if len(folds) == 1 else f", mean of {len(folds)} folds"
    dataset = plan.dataset.name + " (synthetic)" * plan.dataset.synthetic
    return f"{name}. {plan.table.title}: {dataset}{scope}, {plan.preset} preset"


def _caption(plan: Plan, paper_dataset: str, comparable: bool, hardware: set[str]) -> str:
    caption = (
        f"Published values are mAP on the paper's {paper_dataset} features. SD is over the folds or seeds of a row."
    )
    if not comparable:
        caption += " The measured ones use other data or another preset, so compare the order of rows, not the values."
    if not all(runs for _, runs in plan.rows):
        caption += (
            " A row marked published only has no implementation here;"
            " its prediction file can be added to a leaderboard."
        )
    if hardware:
        caption += (
            f" Measured times are live steps without a backbone ({'; '.join(sorted(hardware))}); "
            "the published ones appear to include a backbone."
        )
    return caption
