"""Progress and warnings. Both go to standard error, which leaves standard output to results."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

LOG_INTERVAL_S = 20


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished work: a bar on a terminal, occasional lines in a log."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
            task = bar.add_task(escape(title), total=total, completed=done)
            yield lambda amount: bar.advance(task, amount)
        return

    started = time.monotonic()
    first = done
    next_line = started + LOG_INTERVAL_S / 4

    def advance(amount: int) -> None:
        nonlocal done, next_line
        done += amount
        now = time.monotonic()
        if now >= next_line and done > first:
            left = timedelta(seconds=round((now - started) * (total - done) / (done - first)))
            note(f"{title}: {done}/{total}, about {left} left")
            next_line = now + LOG_INTERVAL_S

    yield advance
