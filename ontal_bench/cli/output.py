"""Results as JSON or as tables on standard output."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from ontal_bench.progress import note

if TYPE_CHECKING:
    from ontal_bench.metrics.scores import Means
    from ontal_bench.metrics.steps import StepMeans
    from ontal_bench.results.records import Ranked


def report(value: Any, as_json: bool, describe: Callable[[Any], str]) -> None:
    """Print a command's outcome, with its warnings on standard error."""
    if isinstance(value, dict):
        for warning in value.get("warnings", ()):
            note(f"Warning: {printable(warning)}")
    print(json.dumps(value, indent=2, allow_nan=False) if as_json else describe(value))


def printable(text: str) -> str:
    """Names from users' files stay text: control characters are shown, not sent to the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def table(rows: Iterable[Sequence[object]], headers: Sequence[str] = ()) -> str:
    from tabulate import tabulate

    cells = [[_cell_text(value) for value in row] for row in rows]
    return tabulate(cells, headers, tablefmt="simple" if headers else "plain", disable_numparse=True)


def score_table(named_scores: Sequence[tuple[str, "Means"]], first: "Ranked") -> str:
    """A row for each result or summary, under the rules of `first`. Deadlines appear if any of them is online."""
    online = [scores for _, scores in named_scores if scores.is_online]
    deadlines = list(online[0].map_within or {}) if online else []
    ranking_deadline = f"{first.protocol.ranking_deadline_s:g}"

    headers = ["", *(f"@{tiou:g}" for tiou in first.tiou), "avg mAP"]
    headers += [f"in {deadline} s" for deadline in deadlines]
    headers.append("budgeted")
    if online:
        headers += [f"budgeted in {ranking_deadline} s", "delay s"]
    headers += ["F1", "det/inst"]

    rows = []
    for name, scores in named_scores:
        within = scores.map_within or {}
        budgeted_within = scores.budgeted_map_within or {}  # version 1 of a protocol has no budget
        row: list[object] = [name, *scores.map, scores.average_map]
        row += [within.get(deadline) for deadline in deadlines]
        row.append(scores.budgeted_map)
        if online:
            row += [budgeted_within.get(ranking_deadline), scores.mean_delay_s]
        row += [scores.f1, scores.detections_per_instance]
        rows.append(row)
    return table(rows, headers)


def step_tables(named_scores: Sequence[tuple[str, "StepMeans"]]) -> list[str]:
    """The metrics of step scores as one table, or no table if there are none."""
    rows = []
    for name, scores in named_scores:
        within_1_s = (scores.start_map or {}).get("1")
        values = [scores.frame_map, scores.calibrated_map, within_1_s, scores.average_start_map]
        if any(value is not None for value in values):
            rows.append([name, *values])
    headers = ["", "per-frame mAP", "calibrated mAP", "start mAP in 1 s", "start mAP, mean of 1 to 10 s"]
    return [table(rows, headers)] if rows else []


def _cell_text(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.2f}"
    return printable(str(value))
