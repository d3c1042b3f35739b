"""The ranking across datasets: its page, the cost of being online, and the README's table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from ontal_bench.registry.catalog import listings
from ontal_bench.registry.tuned import NEVER_TUNED, TAKES_SETTINGS_OF, TUNED_PRESET
from ontal_bench.tables.effort import TRIALS, UNTUNED_NOTE
from ontal_bench.tables.entries import Board, Entry
from ontal_bench.tables.formats import Cell, Table
from ontal_bench.tables.plans import FLAGSHIP
from ontal_bench.tables.rankings import current_entries, shortest_deadline
from ontal_bench.tables.uncertainty import (
    AGAINST_LEADER,
    BEHIND,
    INTERVAL,
    INTERVAL_NOTE,
    LEADER,
    LEVEL_NOTE,
    RESCORE_NOTE,
    Estimate,
    mean_over_datasets,
    verdict,
    verdicts,
)

# The features of thumos14-actionness look ahead, and those of demo are synthetic.
RANKED_DATASETS = (FLAGSHIP, "multithumos-captions", "50salads", "gtea", "hapt")
TUNED_DATASETS = tuple(name for name in RANKED_DATASETS if name not in (*NEVER_TUNED, *TAKES_SETTINGS_OF))
OVERALL = "Overall"
LEVEL_MARK = "≈"
TRIALS_NOTE = f"Tuning trials are those on {', '.join(TUNED_DATASETS)}."


@dataclass(frozen=True)
class Contender:
    """A method's current results on the ranked datasets. It may lack some."""

    method: str
    online: bool
    entries: dict[str, Entry]  # by dataset

    @property
    def is_complete(self) -> bool:
        return len(self.entries) == len(RANKED_DATASETS)

    @property
    def score(self) -> Estimate:
        return mean_over_datasets({dataset: entry.measured.score for dataset, entry in self.entries.items()})

    def less(self, other: "Contender") -> Estimate:
        differences = {name: entry.measured.less(other.entries[name].measured) for name, entry in self.entries.items()}
        return mean_over_datasets(differences)

    @property
    def trials(self) -> list[int | None]:
        """On each tuned dataset; None where it has no result."""
        return [self.entries[name].trials if name in self.entries else None for name in TUNED_DATASETS]


def contenders(boards: Mapping[str, Board]) -> list[Contender]:
    """Those with every dataset come first, best first. The others follow by their score on each dataset in turn."""
    ablations = {listing.name for listing in listings() if listing.ablation_of}
    by_method: dict[tuple[str, bool], dict[str, Entry]] = {}
    for dataset in RANKED_DATASETS:
        for entry in current_entries(boards.get(dataset, Board()).entries):
            first = entry.results[0]
            if first.preset == TUNED_PRESET and first.method not in ablations:
                by_method.setdefault((first.method, entry.online), {})[dataset] = entry

    def standing(one: Contender) -> list[float]:
        scores = [one.entries[name].rank_score if name in one.entries else -1 for name in RANKED_DATASETS]
        return [one.score.value if one.is_complete else -1, *scores]

    found = [Contender(*identity, entries) for identity, entries in sorted(by_method.items())]
    return sorted(found, key=standing, reverse=True)


def overall_tables(everyone: Sequence[Contender]) -> list[Table]:
    groups = {kind: [one for one in everyone if one.online == (kind == "Online")] for kind in ("Online", "Offline")}
    tables = [_ranking_table(f"{kind} methods", group) for kind, group in groups.items() if group]
    cost = _cost_table(everyone)
    return [*tables, cost] if cost.rows else tables


def _ranking_table(title: str, group: list[Contender]) -> Table:
    complete = [one for one in group if one.is_complete]
    rows = []
    for one in group:
        cells: dict[str, Cell] = {"Method": one.method}
        if one.is_complete:
            cells[OVERALL] = one.score.value
            cells[INTERVAL] = one.score.interval_text()
            cells[AGAINST_LEADER] = _overall_verdict(one, complete) if len(complete) > 1 else None
            cells |= _mean_within_shortest_deadline(one)
        for dataset in RANKED_DATASETS:
            cells[dataset] = one.entries[dataset].rank_score if dataset in one.entries else ""
        rows.append(cells | {TRIALS: _trials_text(one)})

    notes = [_missing_note(group), _tuning_note(group), _uncertainty_note(complete)]
    return Table.of_filled_columns(title, rows, notes)


def _uncertainty_note(complete: list[Contender]) -> str:
    if any(one.score.margin is None for one in complete):
        return RESCORE_NOTE
    if not complete:
        return ""
    return f"{INTERVAL_NOTE} {LEVEL_NOTE} Both combine the margins of the five datasets."


def _overall_verdict(one: Contender, complete: list[Contender]) -> str | None:
    return LEADER if one is complete[0] else verdict(one.less(complete[0]))


def _mean_within_shortest_deadline(one: Contender) -> dict[str, float]:
    by_dataset = [shortest_deadline(entry) for entry in one.entries.values()]
    shared = [name for name in by_dataset[0] if all(name in scores for scores in by_dataset)]
    return {name: fmean(scores[name] for scores in by_dataset) for name in shared}


def _trials_text(one: Contender) -> str:
    return "/".join("-" if count is None else str(count) for count in one.trials)


def _missing_note(group: Sequence[Contender]) -> str:
    if all(one.is_complete for one in group):
        return ""
    return "An empty cell has no current result yet. A method gets an overall score and a rank once it has all five."


def _tuning_note(group: Sequence[Contender]) -> str:
    """Methods are tuned equally if they are so on each dataset."""
    counts = [set(column) - {None} for column in zip(*(one.trials for one in group), strict=True)]
    sentences = [TRIALS_NOTE]
    if any(len(on_dataset) > 1 for on_dataset in counts):
        sentences.append("Tuning is unequal, so a gap may reflect that.")
    if any(0 in on_dataset for on_dataset in counts):
        sentences.append(UNTUNED_NOTE)
    return " ".join(sentences)


def _cost_table(everyone: Sequence[Contender]) -> Table:
    rows = []
    complete = [one for one in everyone if one.is_complete]
    online = [one for one in complete if one.online]
    offline = [one for one in complete if not one.online]
    if online and offline:
        names = (online[0].method, offline[0].method)
        rows.append(_cost_cells(OVERALL, *names, online[0].score.value, offline[0].less(online[0])))

    for dataset in RANKED_DATASETS:
        pair = best_online_and_offline([one.entries[dataset] for one in everyone if dataset in one.entries])
        if pair is not None:
            best_online, best_offline = pair
            names = (best_online.results[0].method, best_offline.results[0].method)
            cost = best_offline.measured.less(best_online.measured)
            rows.append(_cost_cells(dataset, *names, best_online.rank_score, cost))
    note = (
        "The cost is the best offline score less the best online one, among the methods above. Both have the same "
        "budget of detections, and the online one must also meet the deadline. The interval is that of the paired test."
    )
    return Table.of_filled_columns("The cost of being online", rows, [note])


def _cost_cells(dataset: str, online: str, offline: str, online_score: float, cost: Estimate) -> dict[str, Cell]:
    return {
        "Dataset": dataset,
        "Best online": f"{online}, {online_score:.1f}",
        "Best offline": f"{offline}, {online_score + cost.value:.1f}",
        "Cost": cost.value,
        INTERVAL: cost.interval_text(lowest=-100),
    }


def best_online_and_offline(entries: Sequence[Entry]) -> tuple[Entry, Entry] | None:
    """Of one dataset's entries, if it has both kinds."""
    online = [entry for entry in entries if entry.online]
    offline = [entry for entry in entries if not entry.online]
    if not online or not offline:
        return None
    return max(online, key=lambda entry: entry.rank_score), max(offline, key=lambda entry: entry.rank_score)


def readme_table(everyone: Sequence[Contender]) -> Table:
    """Every method that has a current result on the flagship. A leader is the best of all, shown here or not."""
    rows = []
    shown = []
    for online in (True, False):
        group = [one for one in everyone if one.online == online]
        complete = [one for one in group if one.is_complete]
        cells_by_dataset = {dataset: _dataset_cells(group, dataset) for dataset in RANKED_DATASETS}
        for one in group:
            if FLAGSHIP not in one.entries:
                continue
            cells: dict[str, Cell] = {"Method": one.method if online else f"{one.method}, offline", OVERALL: None}
            if one.is_complete:
                cells[OVERALL] = _marked(one.score, _overall_verdict(one, complete) if len(complete) > 1 else None)
            cells |= {dataset: column.get(one.method) for dataset, column in cells_by_dataset.items()}
            rows.append(cells | {TRIALS: _trials_text(one)})
            shown.append(one)

    reading = (
        f"Each score has its 95% interval for one more seed. {LEVEL_MARK} marks the online and the offline leader of a "
        "column, and the methods that a paired bootstrap cannot tell from it."
    )
    notes = [reading, _missing_note(shown), _tuning_note(shown) if shown else ""]
    return Table.of_filled_columns("Results", rows, [" ".join(filter(None, notes))])


def _dataset_cells(group: Sequence[Contender], dataset: str) -> dict[str, str]:
    """By method."""
    measured = {one.method: one.entries[dataset].measured for one in group if dataset in one.entries}
    standings = verdicts(list(measured.values())) if len(measured) > 1 else [None for _ in measured]
    pairs = zip(measured.items(), standings, strict=True)
    return {method: _marked(row.score, standing) for (method, row), standing in pairs}


def _marked(score: Estimate, standing: str | None) -> str:
    margin = "" if score.margin is None else f" ± {score.margin:.1f}"
    mark = "" if standing in (None, BEHIND) else f" {LEVEL_MARK}"
    return f"{score.value:.1f}{margin}{mark}"
