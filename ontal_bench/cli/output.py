"""Results as JSON or as tables on standard output."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ontal_bench.progress import note


def report(value: Any, as_json: bool, describe: Callable[[Any], str]) -> None:
    for warning in value.get("warnings", ()) if isinstance(value, dict) else ():
        note(f"Warning: {printable(warning)}")
    print(json.dumps(value, indent=2, allow_nan=False) if as_json else describe(value))


def printable(text: str) -> str:
    """Names from users' files stay text: control characters are shown, not sent to the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def table(rows: Iterable[Sequence[object]], headers: Sequence[str] = ()) -> str:
    from tabulate import tabulate

    cells = [
        [f"{x:.2f}" if isinstance(x, float) else "-" if x is None else printable(str(x)) for x in row] for row in rows
    ]
    return tabulate(cells, headers, tablefmt="simple" if headers else "plain", disable_numparse=True)


def score_table(named_scores: Sequence[tuple[str, dict[str, Any]]], tious: Sequence[float]) -> str:
    deadlines = next((list(scores["map_within"]) for _, scores in named_scores if scores["map_within"]), [])
    headers = [
        "",
        *(f"@{tiou:g}" for tiou in tious),
        "avg mAP",
        *(f"in {seconds} s" for seconds in deadlines),
    ]
    rows = [
        [
            name,
            *scores["map"],
            scores["average_map"],
            *((scores["map_within"] or {}).get(seconds) for seconds in deadlines),
            *([scores["mean_delay_s"]] if deadlines else []),
            scores["f1"],
            scores["detections_per_instance"],
        ]
        for name, scores in named_scores
    ]
    return table(rows, [*headers, *(["delay s"] if deadlines else []), "F1", "det/inst"])
