"""The command line. Commands import what they need when they run, so that `--help` and `list` are quick."""

import sys

import typer

from ontal_bench import __version__
from ontal_bench.cli import (
    comparing,
    data,
    evaluating,
    extending,
    leaderboards,
    listing,
    running,
    streaming,
    tables,
    timing,
    tuning,
)
from ontal_bench.errors import UserError
from ontal_bench.progress import note

INTERRUPTED = 130  # typer's exit status after Ctrl-C
app = typer.Typer(
    help="Benchmark suite and baseline library for online temporal action localization.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("run")(running.run)
app.command("eval", context_settings={"allow_extra_args": True})(evaluating.evaluate)
app.command("stream")(streaming.stream)
app.command("extract")(streaming.extract)
app.command("report")(evaluating.report_runs)
app.command("compare")(comparing.compare)
app.command("list")(listing.list_things)
app.add_typer(data.app, name="data")
app.command("audit")(extending.audit)
app.command("new-method")(extending.new_method)
app.command("tune")(tuning.tune)
app.command("speed")(timing.speed)
app.command("reproduce")(tables.reproduce)
app.add_typer(leaderboards.leaderboard, name="leaderboard")
app.command("gpu-check")(timing.gpu_check)


@app.callback(invoke_without_command=True)
def _options(version: bool = typer.Option(False, "--version", help="Print the version and exit.")) -> None:
    if version:
        print(__version__)
        raise typer.Exit


def main() -> None:
    try:
        app(prog_name="ontal-bench")
    except SystemExit as stop:
        if stop.code == INTERRUPTED:
            note("Interrupted. Finished work is kept, and the same command goes on from there.")
        raise
    except UserError as error:
        note(f"Error: {error}")
        sys.exit(2)
    except OSError as error:  # a full disk, a read-only folder
        place = f": {error.filename}" if error.filename else ""
        note(f"Error: {error.strerror or error}{place}. Finished work is kept.")
        sys.exit(2)
