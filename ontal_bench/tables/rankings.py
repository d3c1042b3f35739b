"""The tables of one dataset's leaderboard."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import product
from statistics import stdev

from ontal_bench.results.records import Submission
from ontal_bench.storage import digest
from ontal_bench.tables.effort import TRIALS, tuning_note
from ontal_bench.tables.entries import Basis, Entry, Kind
from ontal_bench.tables.formats import Cell, Table
from ontal_bench.tables.published import TIOUS, Published
from ontal_bench.tables.uncertainty import AGAINST_LEADER, INTERVAL, uncertainty_note, verdicts

DETAILS = "More scores, and cost."  # begins the title of a ranking's second table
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
    """For each basis, each kind of row, and online or offline: a ranking, and after all of those, its details.

    `entries` are best first.
    """
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.basis, entry.kind, entry.online].append(entry)
    bases = bases_in_order(entries)

    rankings = []
    details = []
    for key in product(bases, Kind, (True, False)):
        if key in groups:
            title = _title(groups[key][0], name_basis=len(bases) > 1)
            rankings.append(_ranking_table(groups[key], title, name_basis=len(bases) > 1))
            details.append(_details_table(groups[key], title))
    return rankings + details


def current_entries(entries: Sequence[Entry]) -> list[Entry]:
    """Those that were measured with today's presets, on the main basis."""
    measured = [entry for entry in entries if entry.kind is Kind.MEASURED and entry.overall.has_budget]
    main_basis = bases_in_order(measured)[:1]
    return [entry for entry in measured if entry.basis in main_basis]


def ranking_name(entry: Entry) -> str:
    """What `entry.rank_score` is."""
    name = "Budgeted mAP" if entry.overall.has_budget else "mAP"
    return f"{name} within {entry.basis.rules.ranking_deadline_s:g} s" if entry.online else name


def shortest_deadline(entry: Entry) -> dict[str, float]:
    """The budgeted mAP within it, under its column's name. Empty if none is shorter than the ranking deadline."""
    scores = entry.ranked.budgeted_map_within or {}
    shortest = min(scores, key=float, default=None)
    if shortest is None or float(shortest) >= entry.basis.rules.ranking_deadline_s:
        return {}
    return {f"Within {shortest} s": scores[shortest]}


def _title(entry: Entry, name_basis: bool) -> str:
    rules = entry.basis.rules
    title = f"{entry.kind.value}, {'online' if entry.online else 'offline'}"
    if name_basis or not entry.overall.has_budget:
        title += f" (protocol {rules.protocol} v{rules.version}, ground truth {digest(entry.basis.ground_truth)[:8]})"
    return title


def _ranking_table(entries: list[Entry], title: str, name_basis: bool) -> Table:
    first = entries[0]
    measured = [entry.measured for entry in entries]
    notes = []
    if first.kind in KIND_NOTES:
        notes.append(KIND_NOTES[first.kind])
    if name_basis:
        notes.append("Only tables with the same protocol and ground truth can be compared.")
    if not first.overall.has_budget:
        notes.append("This protocol version had no budget. To update these rows: ontal-bench leaderboard --rescore")
    if first.overall.without_fold_1:
        notes.append("Values leave out fold 1, on which presets are tuned.")
    notes += [tuning_note(entry.trials for entry in entries), uncertainty_note(measured)]

    rows: list[dict[str, Cell]] = []
    for entry, verdict in zip(entries, verdicts(measured), strict=True):
        result = entry.results[0]
        rows.append(
            {
                "Method": entry.name,
                ranking_name(entry): entry.rank_score,
                INTERVAL: entry.measured.score.interval_text(),
                AGAINST_LEADER: verdict if len(entries) > 1 else None,
                **shortest_deadline(entry),
                "mAP": entry.ranked.average_map,
                "Seeds": None if entry.first_run is None else entry.measured.seeds,
                TRIALS: entry.trials,
                "Source": result.source if isinstance(result, Submission) else None,
            }
        )
    return Table.of_filled_columns(title, rows, notes)


def _details_table(entries: list[Entry], title: str) -> Table:
    rows = list(map(_detail_cells, entries))
    notes = []
    if entries[0].overall.without_fold_1:
        notes.append("Values leave out fold 1 unless marked. SD is that of the ranking score over the other folds.")
    elif any(row["SD"] is not None for row in rows):
        notes.append("SD is that of the ranking score over seeds.")
    return Table.of_filled_columns(f"{DETAILS} {title}", rows, notes)


def _detail_cells(entry: Entry) -> dict[str, Cell]:
    ranked_runs = [result.ranking_map for result in entry.ranked.folds]
    cells: dict[str, Cell] = {"Method": entry.name, "SD": stdev(ranked_runs) if len(ranked_runs) > 1 else None}
    if entry.overall.without_fold_1:
        cells["Ranking mAP, all folds"] = entry.overall.ranking_map
        cells["mAP, all folds"] = entry.overall.average_map

    run = entry.first_run
    gflop = None if run is None else run.gflop_per_step
    return cells | {
        "Delay (s)": entry.ranked.mean_delay_s,
        "F1": entry.ranked.f1,
        "Detections per instance": entry.ranked.detections_per_instance,
        "Parameters": None if run is None else run.parameters,
        "MFLOP per step": None if gflop is None else f"{1000 * gflop:.3g}",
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
