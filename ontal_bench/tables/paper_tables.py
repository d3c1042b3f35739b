"""A table of the paper, with measured values beside the published ones."""

from collections import Counter
from collections.abc import Callable, Sequence
from statistics import stdev
from typing import Any

from ontal_bench.metrics.scores import deadline_key
from ontal_bench.results.records import RunResult
from ontal_bench.results.summary import summarize
from ontal_bench.tables.entries import Rules
from ontal_bench.tables.formats import Cell, Table
from ontal_bench.tables.plans import Plan, PlannedRun
from ontal_bench.tables.published import TIOUS, Published, read_published

Timing = dict[str, Any]  # what `speed` reports
ResultLookup = Callable[[PlannedRun], RunResult | None]
TimingLookup = Callable[[PlannedRun], Timing | None]
Cells = dict[str, Cell]  # by column
PAPER_DATASETS = ("thumos14", "muses")
STATUS = "measured status"
AVERAGE = "measured average"
OTHER_RULES = "other protocol"
OTHER_TRUTH = "other ground truth"


def paper_table(
    plan: Plan, result_of: ResultLookup, timing_of: TimingLookup, published: Sequence[Published] | None = None
) -> Table:
    """A row is shown as measured only when all of its runs are there, and were scored like the other rows'.

    A stale result or timing marks its row. `published` defaults to the numbers that ship.
    """
    paper_rows = _paper_rows(plan, read_published() if published is None else published)
    results_by_row = [[result for result in map(result_of, runs) if result] for _, runs in plan.rows]
    current = {
        result.key
        for (_, runs), results in zip(plan.rows, results_by_row, strict=True)
        for result in results
        if runs[0].variant.is_config_of(result)
    }
    yardstick = _Yardstick([result for results in results_by_row for result in results], current)

    rows = []
    machines = set()
    paper_notes = []
    for (row, runs), results in zip(plan.rows, results_by_row, strict=True):
        paper = paper_rows.get(row.name)
        if paper is None and not runs:
            continue
        cells: Cells = {"Row": row.name}
        if paper is not None:
            cells |= _published_cells(paper)
            if paper.note:
                paper_notes.append(f"{row.name}: {paper.note}.")

        obstacle = _obstacle(runs, results, yardstick)
        cells |= {AVERAGE: obstacle} if obstacle else _measured_cells(runs[0], results, paper)

        speed = timing_of(runs[0]) if plan.table.timed and runs else None
        if speed is not None:
            cells |= _timing_cells(speed, plan.table.parameters_of)
            machines.add(describe_machine(speed))
            if speed.get("stale"):
                cells.setdefault(STATUS, "stale timing")
        rows.append(cells)

    headers = _headers(plan, rows)
    notes = [_caption(plan, machines), *_explanations(rows), *paper_notes]
    return Table(_title(plan), headers, [[cells.get(header) for header in headers] for cells in rows], notes)


def describe_machine(speed: Timing) -> str:
    hardware = speed["hardware"]
    device = hardware["gpu"] or f"{hardware['cpu']}, {hardware['threads']} threads"
    return f"{device}, {speed['precision']}"


class _Yardstick:
    """The rules and the ground truth of a table: those of its latest, current and most common results."""

    def __init__(self, results: list[RunResult], current_keys: set[str]) -> None:
        self._rules = None
        self._truth_by_fold: dict[int | None, str] = {}
        votes = Counter((Rules.of(result), result.fold, result.annotations_hash) for result in results)

        def authority(result: RunResult) -> tuple[int, bool, int]:
            rules = Rules.of(result)
            return rules.version, result.key in current_keys, votes[rules, result.fold, result.annotations_hash]

        for result in sorted(results, key=authority, reverse=True):
            self._rules = self._rules or Rules.of(result)
            self._truth_by_fold.setdefault(result.fold, result.annotations_hash)

    def misfit(self, results: list[RunResult]) -> str | None:
        if any(Rules.of(result) != self._rules for result in results):
            return OTHER_RULES
        if any(result.annotations_hash != self._truth_by_fold[result.fold] for result in results):
            return OTHER_TRUTH
        return None


def _obstacle(runs: list[PlannedRun], results: list[RunResult], yardstick: _Yardstick) -> str | None:
    """Why a row has no measured values."""
    if not runs:
        return "published only"
    if len(results) < len(runs):
        return "not measured"
    return yardstick.misfit(results)


def _paper_dataset(plan: Plan) -> str:
    return plan.dataset.name if plan.dataset.name in PAPER_DATASETS else "thumos14"


def _is_papers_setting(plan: Plan) -> bool:
    return plan.dataset.name in PAPER_DATASETS and plan.preset == "paper"


def _paper_rows(plan: Plan, published: Sequence[Published]) -> dict[str, Published]:
    """By name. The comparison of methods also takes those that other papers report."""
    tables = ("1", "other") if plan.table.name == "1" else (plan.table.name,)
    return {row.row: row for row in published if row.table in tables and row.dataset == _paper_dataset(plan)}


def _published_cells(paper: Published) -> Cells:
    cells: Cells = {f"published {tiou}": value for tiou, value in zip(TIOUS, paper.map, strict=True)}
    cells["published average"] = paper.average
    cells["published ms"] = paper.inference_ms
    cells["published parameters (M)"] = paper.parameters_m
    return cells


def _measured_cells(run: PlannedRun, results: list[RunResult], paper: Published | None) -> Cells:
    summary = summarize(results)
    cells: Cells = {f"measured {tiou:g}": value for tiou, value in zip(summary.tiou, summary.map, strict=True)}
    cells[AVERAGE] = summary.average_map
    if len(results) > 1:
        cells["measured SD"] = stdev(result.average_map for result in results)
    deadline = deadline_key(summary.protocol.ranking_deadline_s)
    if summary.map_within is not None:
        cells["measured within deadline"] = summary.map_within[deadline]
    if summary.budgeted_map_within is not None:
        cells["measured budgeted within deadline"] = summary.budgeted_map_within[deadline]

    is_standard = all(result.protocol.standard_ground_truth for result in results)
    if not all(map(run.variant.is_config_of, results)):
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


def _headers(plan: Plan, rows: list[Cells]) -> list[str]:
    costs = ["ms", "parameters (M)"] if plan.table.timed else []
    headers = ["Row"]
    headers += [f"published {column}" for column in (*TIOUS, "average", *costs)]
    if any(STATUS in cells for cells in rows):
        headers.append(STATUS)
    headers += [f"measured {column}" for column in (*TIOUS, "average", "SD")]
    headers += ["measured within deadline", "measured budgeted within deadline"]
    if _is_papers_setting(plan):
        headers.append("difference")
    headers += [f"measured {column}" for column in costs]
    return headers


def _title(plan: Plan) -> str:
    name = "Figure 4" if plan.table.name == "fig4" else f"Table {plan.table.name}"
    setting = plan.dataset.name
    if plan.dataset.synthetic:
        setting += " (synthetic)"
    folds = {run.fold for _, runs in plan.rows for run in runs} - {None}
    if len(folds) == 1:
        setting += f", fold {folds.pop()}"
    elif folds:
        setting += f", mean of {len(folds)} folds"
    return f"{name}. {plan.table.title}: {setting}, {plan.preset} preset"


def _caption(plan: Plan, machines: set[str]) -> str:
    sentences = [
        f"Published values are mAP on the paper's {_paper_dataset(plan)} features.",
        "SD is over the folds or seeds of a row.",
    ]
    if not _is_papers_setting(plan):
        sentences.append(
            "The measured ones use other data or another preset, so compare the order of rows, not the values."
        )
    if not all(runs for _, runs in plan.rows):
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
