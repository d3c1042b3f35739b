"""A table of the paper, with measured values beside the published ones, or a user's table, which has none."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import stdev
from typing import Any

from ontal_bench.metrics.scores import deadline_key
from ontal_bench.results.records import RunResult
from ontal_bench.results.summary import summarize
from ontal_bench.tables import captions, layouts
from ontal_bench.tables.definitions import Row
from ontal_bench.tables.effort import tuning_trials
from ontal_bench.tables.formats import Table
from ontal_bench.tables.layouts import (
    AVERAGE,
    INTERVAL_ENDS,
    PUBLISHED_ONLY,
    RANKING,
    RANKING_SD,
    SEEDS,
    STALE,
    STALE_TIMING,
    STATUS,
    TRIALS,
    VERDICT,
    Cells,
)
from ontal_bench.tables.plans import Plan, PlannedRun
from ontal_bench.tables.published import TIOUS, Published, read_published
from ontal_bench.tables.uncertainty import Measured, uncertainty_note, verdicts
from ontal_bench.tables.yardstick import Found, Yardstick

Timing = dict[str, Any]  # what `speed` reports
ResultLookup = Callable[[PlannedRun], RunResult | None]
TimingLookup = Callable[[PlannedRun], Timing | None]
PAPER_DATASETS = ("thumos14", "muses")


def paper_table(
    plan: Plan, result_of: ResultLookup, timing_of: TimingLookup, published: Sequence[Published] | None = None
) -> Table:
    """A row shows the seeds that have all their folds, if they were scored like the other rows'.

    A missing seed, or a stale result or timing, marks its row. `published` defaults to the numbers that ship.
    """
    paper_rows = _paper_rows(plan, read_published() if published is None else published)
    results_by_row = [_results(runs, result_of) for _, runs in plan.rows]
    yardstick = Yardstick([found for results in results_by_row for found in results])

    rows = []
    measured_rows = []
    machines = set()
    row_notes = []
    for (row, runs), found in zip(plan.rows, results_by_row, strict=True):
        paper = paper_rows.get(row.name)
        if paper is None and row.method is None:
            continue
        cells: Cells = {"Row": row.name}
        if paper is not None:
            cells |= _published_cells(paper)
            if paper.note:
                row_notes.append(f"{row.name}: {paper.note}.")

        if runs and runs[0].protocol is not None:
            row_notes.append(f"{row.name} is scored under the protocol {row.protocol}, unlike the other rows.")

        obstacle = _obstacle(row, runs, found) or yardstick.misfit(found)
        if obstacle:
            cells[AVERAGE] = obstacle
        else:
            cells |= _measured_cells(found, runs, paper if _is_papers_setting(plan) else None)
            measured_rows.append((cells, found))

        speed = timing_of(runs[0]) if plan.table.timed and runs else None
        if speed is not None:
            cells |= _timing_cells(speed, plan.table.parameters_of)
            machines.add(describe_machine(speed))
            if speed.get("stale"):
                cells.setdefault(STATUS, STALE_TIMING)
        rows.append(cells)

    shown = [result for _, found in measured_rows for _, result in found]
    tious = [f"{tiou:g}" for tiou in sorted({tiou for result in shown for tiou in result.tiou})]
    if plan.table.is_users:
        headers = layouts.own_headers(rows, tious)
        printed = layouts.own_layout(rows, headers)
        notes = [captions.own_caption(shown, machines)]
    else:
        uncertainty = _add_rankings(measured_rows)
        headers = layouts.paper_headers(rows, tious or TIOUS, plan.table.timed, _is_papers_setting(plan))
        printed = layouts.paper_layout(rows, tious, plan.table.timed)
        published_on = _paper_dataset(plan) if paper_rows else None
        caption = captions.paper_caption(shown, machines, published_on, _is_papers_setting(plan))
        notes = [caption, captions.describe_effort(rows), uncertainty]
    notes = list(filter(None, [*notes, *captions.explanations(rows), " ".join(row_notes)]))
    return Table(_title(plan), headers, [[cells.get(header) for header in headers] for cells in rows], notes, printed)


def describe_machine(speed: Timing) -> str:
    hardware = speed["hardware"]
    device = hardware["gpu"] or f"{hardware['cpu']}, {hardware['threads']} threads"
    return f"{device}, {speed['precision']}"


def _results(runs: list[PlannedRun], result_of: ResultLookup) -> list[Found]:
    """Under their row's protocol, of the seeds that have every fold. Stale seeds count only if all are stale."""
    by_seed = defaultdict(list)
    for run in runs:
        record = result_of(run)
        result = None if record is None else record.under(run.protocol)
        if result is not None:
            by_seed[run.seed].append(Found(run, result))
    folds = {run.fold for run in runs}
    whole_seeds = [found for found in by_seed.values() if len(found) == len(folds)]
    current_seeds = [found for found in whole_seeds if all(one.is_current for one in found)]
    return [one for found in current_seeds or whole_seeds for one in found]


def _obstacle(row: Row, runs: list[PlannedRun], found: list[Found]) -> str | None:
    """Why a row lacks results."""
    if row.method is None:
        return PUBLISHED_ONLY
    if not runs:
        return "does not apply"
    if not found:
        return "not measured"
    return None


def _paper_dataset(plan: Plan) -> str:
    return plan.dataset.name if plan.dataset.name in PAPER_DATASETS else "thumos14"


def _is_papers_setting(plan: Plan) -> bool:
    return plan.dataset.name in PAPER_DATASETS and plan.preset == "paper"


def _paper_rows(plan: Plan, published: Sequence[Published]) -> dict[str, Published]:
    """By name. The comparison of methods also takes those that other papers report."""
    if plan.table.is_users:
        return {}
    tables = ("1", "other") if plan.table.name == "1" else (plan.table.name,)
    return {row.row: row for row in published if row.table in tables and row.dataset == _paper_dataset(plan)}


def _published_cells(paper: Published) -> Cells:
    cells: Cells = {f"published {tiou}": value for tiou, value in zip(TIOUS, paper.map, strict=True)}
    cells["published average"] = paper.average
    cells["published ms"] = paper.inference_ms
    cells["published parameters (M)"] = paper.parameters_m
    return cells


def _measured_cells(found: list[Found], runs: list[PlannedRun], paper: Published | None) -> Cells:
    results = [one.result for one in found]
    summary = summarize(results)
    cells: Cells = {f"measured {tiou:g}": value for tiou, value in zip(summary.tiou, summary.map, strict=True)}
    cells[AVERAGE] = summary.average_map
    cells[RANKING] = summary.ranking_map
    if len(results) > 1:
        cells[RANKING_SD] = stdev(result.ranking_map for result in results)
        cells["measured SD"] = stdev(result.average_map for result in results)
    deadline = deadline_key(summary.protocol.ranking_deadline_s)
    if summary.map_within is not None:
        cells["measured within deadline"] = summary.map_within[deadline]
    if summary.budgeted_map_within is not None:
        cells["measured budgeted within deadline"] = summary.budgeted_map_within[deadline]

    cells[SEEDS] = len({run.seed for run, _ in found})
    if not all(one.is_current for one in found):
        return cells | {STATUS: STALE}
    if len(found) < len(runs):
        cells[STATUS] = f"{cells[SEEDS]} of {len({run.seed for run in runs})} seeds"
    cells[TRIALS] = tuning_trials(runs[0].variant.entry, runs[0].variant.preset, runs[0].dataset.name)
    is_standard = all(result.protocol.standard_ground_truth for result in results)
    if is_standard and paper is not None and paper.average is not None:
        cells["difference"] = summary.average_map - paper.average
    return cells


def _add_rankings(rows: list[tuple[Cells, list[Found]]]) -> str:
    """Give each row its ranking score as the leaderboards have it, with its interval. Returns how to read them.

    Online and offline rows each have a leader. Stale rows, and those with a protocol of their own, do not compete.
    """
    measured = []
    rivals: dict[bool, list[tuple[Cells, Measured]]] = defaultdict(list)  # by being online
    for cells, found in rows:
        row = Measured.of([result for _, result in found])
        measured.append(row)
        cells[RANKING] = row.score.value
        cells.update(zip(INTERVAL_ENDS, row.score.interval() or (), strict=False))
        if cells.get(STATUS) != STALE and found[0].run.protocol is None:
            rivals[found[0].result.is_online].append((cells, row))
    for group in rivals.values():
        if len(group) > 1:
            for (cells, _), verdict in zip(group, verdicts([row for _, row in group]), strict=True):
                cells[VERDICT] = verdict
    return uncertainty_note(measured)


def _timing_cells(speed: Timing, modules: list[str] | None) -> Cells:
    by_module = speed["parameters_by_module"]
    parameters = sum(by_module.get(module, 0) for module in modules or by_module)
    return {
        "measured ms": f"{speed['live_step_ms']['median']:.2f}",
        "measured parameters (M)": f"{parameters / 1e6:.3g}",
    }


def _title(plan: Plan) -> str:
    setting = plan.dataset.name
    if plan.dataset.synthetic:
        setting += " (synthetic)"
    folds = {run.fold for _, runs in plan.rows for run in runs} - {None}
    if len(folds) == 1:
        setting += f", fold {folds.pop()}"
    elif folds:
        setting += f", mean of {len(folds)} folds"
    title = f"{plan.table.title}: {setting}, {plan.preset} preset"
    if plan.table.is_users:
        return title
    number = "Figure 4" if plan.table.name == "fig4" else f"Table {plan.table.name}"
    return f"{number}. {title}"
