"""A table of the paper, with measured values beside the published ones, or a user's table, which has none."""

from collections.abc import Callable, Sequence
from statistics import stdev
from typing import Any

from ontal_bench.metrics.scores import deadline_key
from ontal_bench.results.records import RunResult
from ontal_bench.results.summary import summarize
from ontal_bench.tables.definitions import Row
from ontal_bench.tables.formats import Cell, Table
from ontal_bench.tables.plans import Plan, PlannedRun
from ontal_bench.tables.published import TIOUS, Published, read_published
from ontal_bench.tables.yardstick import OTHER_RULES, OTHER_TRUTH, Found, Yardstick

Timing = dict[str, Any]  # what `speed` reports
ResultLookup = Callable[[PlannedRun], RunResult | None]
TimingLookup = Callable[[PlannedRun], Timing | None]
Cells = dict[str, Cell]  # by column
PAPER_DATASETS = ("thumos14", "muses")
STATUS = "measured status"
AVERAGE = "measured average"
RANKING = "measured ranking mAP"
RANKING_SD = "measured ranking SD"
PUBLISHED_ONLY = "published only"


def paper_table(
    plan: Plan, result_of: ResultLookup, timing_of: TimingLookup, published: Sequence[Published] | None = None
) -> Table:
    """A row is shown as measured only when all of its runs are there, and were scored like the other rows'.

    A stale result or timing marks its row. `published` defaults to the numbers that ship.
    """
    paper_rows = _paper_rows(plan, read_published() if published is None else published)
    results_by_row = [_results(runs, result_of) for _, runs in plan.rows]
    yardstick = Yardstick([found for results in results_by_row for found in results])

    rows = []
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
        cells |= {AVERAGE: obstacle} if obstacle else _measured_cells(found, paper)

        speed = timing_of(runs[0]) if plan.table.timed and runs else None
        if speed is not None:
            cells |= _timing_cells(speed, plan.table.parameters_of)
            machines.add(describe_machine(speed))
            if speed.get("stale"):
                cells.setdefault(STATUS, "stale timing")
        rows.append(cells)

    shown = [result for results in results_by_row if not yardstick.misfit(results) for _, result in results]
    tious = [f"{tiou:g}" for tiou in sorted({tiou for result in shown for tiou in result.tiou})]
    if plan.table.is_users:
        headers = _own_headers(rows, tious)
        caption = _own_caption(shown, machines)
    else:
        headers = _paper_headers(plan, rows, tious or TIOUS)
        caption = _paper_caption(plan, rows, machines)
    notes = [caption, *_explanations(rows), *row_notes]
    return Table(_title(plan), headers, [[cells.get(header) for header in headers] for cells in rows], notes)


def describe_machine(speed: Timing) -> str:
    hardware = speed["hardware"]
    device = hardware["gpu"] or f"{hardware['cpu']}, {hardware['threads']} threads"
    return f"{device}, {speed['precision']}"


def _results(runs: list[PlannedRun], result_of: ResultLookup) -> list[Found]:
    """Of those runs that have one, under their row's protocol."""
    found = []
    for run in runs:
        record = result_of(run)
        result = None if record is None else record.under(run.protocol)
        if result is not None:
            found.append(Found(run, result))
    return found


def _obstacle(row: Row, runs: list[PlannedRun], found: list[Found]) -> str | None:
    """Why a row lacks results."""
    if row.method is None:
        return PUBLISHED_ONLY
    if not runs:
        return "does not apply"
    if len(found) < len(runs):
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


def _measured_cells(found: list[Found], paper: Published | None) -> Cells:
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

    is_standard = all(result.protocol.standard_ground_truth for result in results)
    if not all(one.is_current for one in found):
        cells[STATUS] = "stale"
    elif is_standard and paper is not None and paper.average is not None:
        cells["difference"] = summary.average_map - paper.average
    return cells


def _timing_cells(speed: Timing, modules: list[str] | None) -> Cells:
    by_module = speed["parameters_by_module"]
    parameters = sum(by_module.get(module, 0) for module in modules or by_module)
    return {
        "measured ms": f"{speed['live_step_ms']['median']:.2f}",
        "measured parameters (M)": f"{parameters / 1e6:.3g}",
    }


def _own_headers(rows: list[Cells], tious: Sequence[str]) -> list[str]:
    """Only the columns that have a value."""
    headers = ["Row", STATUS, *(f"measured {tiou}" for tiou in tious), AVERAGE, "measured SD", RANKING, RANKING_SD]
    headers += ["measured ms", "measured parameters (M)"]
    return [header for header in headers if any(header in cells for cells in rows)]


def _paper_headers(plan: Plan, rows: list[Cells], tious: Sequence[str]) -> list[str]:
    costs = ["ms", "parameters (M)"] if plan.table.timed else []
    headers = ["Row"]
    headers += [f"published {column}" for column in (*TIOUS, "average", *costs)]
    if any(STATUS in cells for cells in rows):
        headers.append(STATUS)
    headers += [f"measured {column}" for column in (*tious, "average", "SD")]
    headers += ["measured within deadline", "measured budgeted within deadline"]
    if _is_papers_setting(plan):
        headers.append("difference")
    headers += [f"measured {column}" for column in costs]
    return headers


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


def _own_caption(results: list[RunResult], machines: set[str]) -> str:
    sentences = ["Values are mAP in percent, at each tIoU threshold and on average."]
    deadlines_s = sorted({result.protocol.ranking_deadline_s for result in results if result.is_online})
    if deadlines_s:
        within = " or ".join(f"{deadline_s:g}" for deadline_s in deadlines_s)
        sentences.append(f"Ranking mAP is budgeted mAP within {within} s.")
    if not all(result.is_online for result in results):
        sentences.append("For an offline method, ranking mAP is budgeted mAP without a deadline.")
    sentences.append("SD is over the folds or seeds of a row.")
    if machines:
        sentences.append(f"Times are live steps without a backbone ({'; '.join(sorted(machines))}).")
    return " ".join(sentences)


def _paper_caption(plan: Plan, rows: list[Cells], machines: set[str]) -> str:
    sentences = [
        f"Published values are mAP on the paper's {_paper_dataset(plan)} features.",
        "SD is over the folds or seeds of a row.",
    ]
    if not _is_papers_setting(plan):
        sentences.append(
            "The measured ones use other data or another preset, so compare the order of rows, not the values."
        )
    if any(cells[AVERAGE] == PUBLISHED_ONLY for cells in rows):
        sentences.append(
            "A row marked published only has no implementation here; its prediction file can be added to a leaderboard."
        )
    if machines:
        sentences.append(
            f"Measured times are live steps without a backbone ({'; '.join(sorted(machines))}); "
            "the published ones appear to include a backbone."
        )
    return " ".join(sentences)


def _explanations(rows: list[Cells]) -> list[str]:
    """Of the marks that these rows have."""
    notes = []
    if any(STATUS in cells for cells in rows):
        notes.append("A stale row was measured before its method or preset changed. Today's code gives other numbers.")
    if any(cells[AVERAGE] in (OTHER_RULES, OTHER_TRUTH) for cells in rows):
        notes.append("A row that was scored under another protocol or ground truth than the rest shows no values.")
    return notes
