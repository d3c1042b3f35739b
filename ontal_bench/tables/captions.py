"""The notes under the paper's tables and users' tables."""

from collections import defaultdict

from ontal_bench.results.records import RunResult
from ontal_bench.results.summary import DEVELOPMENT_FOLD
from ontal_bench.tables.effort import tuning_note
from ontal_bench.tables.layouts import AVERAGE, PUBLISHED_ONLY, SEEDS, STALE, STALE_TIMING, STATUS, TRIALS, Cells
from ontal_bench.tables.yardstick import OTHER_RULES, OTHER_TRUTH


def describe_values(results: list[RunResult]) -> str:
    sentences = ["Values are mAP in percent, at each tIoU threshold and on average."]
    deadlines_s = sorted({result.protocol.ranking_deadline_s for result in results if result.is_online})
    if deadlines_s:
        within = " or ".join(f"{deadline_s:g}" for deadline_s in deadlines_s)
        sentences.append(f"Ranking mAP is budgeted mAP within {within} s.")
    if not all(result.is_online for result in results):
        sentences.append("For an offline method, ranking mAP is budgeted mAP without a deadline.")
    return " ".join(sentences)


def own_caption(results: list[RunResult], machines: set[str]) -> str:
    sentences = [describe_values(results), "SD is over the folds or seeds of a row."]
    if machines:
        sentences.append(f"Times are live steps without a backbone ({'; '.join(sorted(machines))}).")
    return " ".join(sentences)


def paper_caption(results: list[RunResult], machines: set[str], published_on: str | None, is_comparable: bool) -> str:
    """`published_on` is the dataset of the published values, if the table has any."""
    sentences = [describe_values(results)]
    folds = {result.fold for result in results}
    if DEVELOPMENT_FOLD in folds and len(folds) > 1:
        sentences.append("Ranking mAP leaves out fold 1, on which presets are tuned. The other values include it.")
    if published_on is not None:
        sentences.append(f"Published values are on the paper's {published_on} features.")
    if published_on is not None and not is_comparable:
        sentences.append(
            "The measured ones use other data or another preset, so compare the order of rows, not the values."
        )
    if machines:
        sentences.append(
            f"Measured times are live steps without a backbone ({'; '.join(sorted(machines))}); "
            "the published ones appear to include a backbone."
        )
    return " ".join(sentences)


def describe_effort(rows: list[Cells]) -> str:
    """Each measured row's seeds and tuning trials, which the narrow layout has no columns for."""
    trials = [count for cells in rows if isinstance(count := cells.get(TRIALS), int)]
    sentences = [_describe_counts("Seeds", SEEDS, rows), tuning_note(trials)]
    if len(set(trials)) > 1:
        sentences.append(_describe_counts("Trials", TRIALS, rows))
    return " ".join(filter(None, sentences))


def _describe_counts(title: str, column: str, rows: list[Cells]) -> str:
    """Such as "Seeds: 3 for MATR; 1 for each other measured row"."""
    names_by_count = defaultdict(list)
    for cells in rows:
        if cells.get(column) is not None:
            names_by_count[cells[column]].append(str(cells["Row"]))
    if not names_by_count:
        return ""
    *rarer, usual = sorted(names_by_count, key=lambda count: len(names_by_count[count]))
    parts = [f"{count} for {', '.join(names_by_count[count])}" for count in rarer]
    parts.append(f"{usual} for each other measured row" if rarer else f"{usual} for each measured row")
    return f"{title}: {'; '.join(parts)}."


def explanations(rows: list[Cells]) -> list[str]:
    """Of the marks that these rows have."""
    notes = []
    if any(cells[AVERAGE] == PUBLISHED_ONLY for cells in rows):
        notes.append(
            "A row marked published only has no implementation here; its prediction file can be added to a leaderboard."
        )
    if any(cells.get(STATUS) in (STALE, STALE_TIMING) for cells in rows):
        notes.append("A stale row was measured before its method or preset changed. Today's code gives other numbers.")
    if any(cells[AVERAGE] in (OTHER_RULES, OTHER_TRUTH) for cells in rows):
        notes.append("A row that was scored under another protocol or ground truth than the rest shows no values.")
    return notes
