"""How much tuning the rows of a table had."""

from collections.abc import Iterable

from ontal_bench.registry.entries import Entry

TRIALS = "Tuning trials"  # a column
UNTUNED_NOTE = "A row with 0 trials has its method's default settings, which were not chosen with equal effort."


def tuning_trials(method: Entry, preset: str, dataset: str) -> int:
    """Of the search whose winner is in today's preset. That says nothing about a stale result."""
    tuned = method.tuned(preset, dataset)
    return 0 if tuned is None else tuned.trials


def tuning_note(trials: Iterable[int | None]) -> str:
    """`trials` has None for a row whose tuning is not known. Empty if there is nothing to say."""
    known = {count for count in trials if count is not None}
    if not known:
        return ""
    if known == {0}:
        return "No row is tuned here. Each has its method's defaults, which were not chosen with equal effort."
    if len(known) == 1:
        return f"Tuning is equal: each method had {known.pop()} trials."
    unequal = f"Tuning is unequal: the methods had from {min(known)} to {max(known)} trials, so a gap may reflect that."
    return f"{unequal} {UNTUNED_NOTE}" if 0 in known else unequal
