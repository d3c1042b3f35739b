"""The tables of one dataset's leaderboard."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import stdev

from ontal_bench.results.records import Submission
from ontal_bench.storage import digest
from ontal_bench.tables.entries import Basis, Entry, Kind
from ontal_bench.tables.formats import Cell, Table
from ontal_bench.tables.published import TIOUS, Published

KIND_NOTES = {
    Kind.STALE: (
        "These rows are stale: the method or its preset has changed since, so today's code gives other numbers. "
        "Do not compare them with current rows. To measure them again: ontal-bench reproduce"
    ),
    Kind.UNCHECKED: "Whether these rows are stale cannot be told without their methods.",
}


def bases_in_order(entries: Sequence[Entry]) -> list[Basis]:
    """The main one first: the latest protocol version, then the most rows that are not stale, then the most rows."""
    rows = Counter(entry.basis for entry in entries)
    current_rows = Counter(entry.basis for entry in entries if entry.kind is not Kind.STALE)
    return sorted(rows, key=lambda basis: (-basis.rules.version, -current_rows[basis], -rows[basis], basis))


def ranking_tables(entries: Sequence[Entry]) -> list[Table]:
    """One table for each basis, each kind of row, and online or offline. `entries` are best first."""
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.basis, entry.kind, entry.online].append(entry)
    bases = bases_in_order(entries)

    tables = []
    for basis in bases:
        for kind in Kind:
            for online in (True, False):
                if (basis, kind, online) in groups:
                    tables.append(_ranking_table(groups[basis, kind, online], name_basis=len(bases) > 1))
    return tables


def ranking_name(entry: Entry) -> str:
    """What `entry.rank_score` is."""
    name = "Budgeted mAP" if entry.overall.has_budget else "mAP"
    return f"{name} within {entry.basis.rules.ranking_deadline_s:g} s" if entry.online else name


def _ranking_table(entries: list[Entry], name_basis: bool) -> Table:
    first = entries[0]
    rules = first.basis.rules
    title = f"{first.kind.value}, {'online' if first.online else 'offline'}"
    if name_basis or not first.overall.has_budget:
        title += f" (protocol {rules.protocol} v{rules.version}, ground truth {digest(first.basis.ground_truth)[:8]})"

    notes = []
    if first.kind in KIND_NOTES:
        notes.append(KIND_NOTES[first.kind])
    if name_basis:
        notes.append("Only tables with the same protocol and ground truth can be compared.")
    if not first.overall.has_budget:
        notes.append("This protocol version had no budget. To update these rows: ontal-bench leaderboard --rescore")
    if first.overall.without_fold_1:
        notes.append(
            "Values leave out fold 1, on which presets are tuned, unless marked. "
            "SD is that of the ranking score over those folds."
        )
    else:
        notes.append("SD is that of the ranking score over seeds, for rows that have several.")

    rows = [_cells(entry) for entry in entries]
    headers = [header for header in rows[0] if any(row[header] is not None for row in rows)]
    return Table(title, headers, [[row[header] for header in headers] for row in rows], notes)


def _cells(entry: Entry) -> dict[str, Cell]:
    """By column. A column that is empty in every row is left out later."""
    scores = entry.ranked
    ranked_runs = [result.ranking_map for result in entry.results if result.fold != 1]
    cells: dict[str, Cell] = {
        "Method": entry.name,
        ranking_name(entry): entry.rank_score,
        "SD": stdev(ranked_runs) if len(ranked_runs) > 1 else None,
        "mAP": scores.average_map,
    }
    if entry.overall.without_fold_1:
        cells[f"{ranking_name(entry)}, all folds"] = entry.overall.ranking_map
        cells["mAP, all folds"] = entry.overall.average_map

    first = entry.results[0]
    run = entry.first_run
    gflop = None if run is None else run.gflop_per_step
    return cells | {
        "Delay (s)": scores.mean_delay_s,
        "F1": scores.f1,
        "Detections per instance": scores.detections_per_instance,
        "Parameters": None if run is None else run.parameters,
        "MFLOP per step": None if gflop is None else f"{1000 * gflop:.3g}",
        "Source": first.source if isinstance(first, Submission) else None,
    }


def published_tables(published: Sequence[Published], dataset: str) -> list[Table]:
    """The papers' comparisons of methods, without their ablations."""
    rows = [row for row in published if row.dataset == dataset and row.table in ("1", "other")]
    rows.sort(key=lambda row: -(row.average or 0))
    headers = ["Method", "Features", *TIOUS, "mAP", "Source", "Note"]
    tables = []
    for title, offline in (("Published, online", False), ("Published, offline", True)):
        chosen = [row for row in rows if row.offline == offline]
        cells = [[row.row, row.backbone, *row.map, row.average, row.source, row.note] for row in chosen]
        if cells:
            tables.append(Table(title, headers, cells))
    return tables
