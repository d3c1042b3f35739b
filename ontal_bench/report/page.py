"""`ontal-bench report`: one self-contained HTML page that shows where runs go wrong."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ontal_bench.errors import UserError
from ontal_bench.metrics.diagnosis import FATES, KINDS
from ontal_bench.report.runs import Run, result_files, saved_runs, scored_file
from ontal_bench.report.sections import section_of
from ontal_bench.results.evaluation import FileScorer
from ontal_bench.storage import PathLike, atomic

MAX_RUNS = 50
BARS_ON_A_PAGE = 20_000  # under 3 MB of timelines


def write_report(
    runs: Sequence[PathLike],
    out: PathLike = "report.html",
    *,
    annotations: PathLike | None = None,
    subset: str | None = None,
    protocol: str | None = None,
    class_ids: str | None = None,
    label_column: str | None = None,
    fps: float | None = None,
) -> dict[str, Any]:
    """`runs` are folders that `run` wrote; with `annotations`, they are any detector's prediction files."""
    if Path(out).suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out must name an .html file, not {out}.")
    files = list(map(Path, runs))
    if annotations is None:
        files = [file for run in files for file in result_files(run)]
    files = list(dict.fromkeys(files))
    if not 1 <= len(files) <= MAX_RUNS:
        raise UserError(f"A report takes 1 to {MAX_RUNS} runs, and these are {len(files)}.")

    if annotations is None:
        loaded = saved_runs(files)
    else:
        scorer = FileScorer(Path(annotations), subset, protocol, label_column=label_column, fps=fps)
        loaded = [scored_file(file, scorer, class_ids, Path(annotations).name) for file in files]
    page = _render(loaded)
    with atomic(Path(out)) as scratch:
        scratch.write_text(page, encoding="utf-8")
    return {"path": str(out), "runs": [run.name for run in loaded]}


def _render(runs: list[Run]) -> str:
    comparable = defaultdict(list)
    for run in runs:
        result = run.result
        comparable[result.annotations_hash, tuple(result.tiou), result.protocol.ranking_deadline_s].append(run)
    sections = [section_of(peers, BARS_ON_A_PAGE // len(comparable)) for peers in comparable.values()]

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(sections=sections, kinds=KINDS, fates=FATES)
