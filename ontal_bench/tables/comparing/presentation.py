"""What a comparison holds, and how it reads as a table and as a plot."""

from pathlib import Path
from typing import Any, NamedTuple

from ontal_bench.errors import UserError
from ontal_bench.files.segments import Floats
from ontal_bench.metrics.significance import Difference, Sample
from ontal_bench.record import Record
from ontal_bench.storage import atomic
from ontal_bench.tables.comparing.alignment import DEVELOPMENT_FOLD, describe_folds
from ontal_bench.tables.comparing.rows import Row
from ontal_bench.tables.formats import Cell, Table

SMALLEST_P = 0.001  # that is printed
FEW_VIDEOS = 10
PLOT_METADATA: dict[str, dict[str, Any]] = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}}
LINE_STYLES = ("-", "-.", ":")
COLORS = 10  # in matplotlib's cycle


class ComparedRow(Record):
    name: str
    folder: str
    origin: str
    stale: bool
    seeds: list[int | None]
    scores: list[float]  # by seed, and within a seed by fold
    mean: float
    sd: float | None  # None for a single score
    difference: float | None  # None in the first row, like all below
    interval: list[float] | None
    p_value: float | None
    noise: list[str] | None  # what the interval and the p-value account for

    @classmethod
    def of(cls, row: Row, name: str, sample: Sample, test: Difference | None) -> "ComparedRow":
        scores = sample.scores.ravel()
        return cls(
            name=name,
            folder=str(row.folder),
            origin=row.origin,
            stale=row.origin == "leaderboard, stale",
            seeds=row.seeds,
            scores=scores.tolist(),
            mean=float(scores.mean()),
            sd=float(scores.std(ddof=1)) if len(scores) > 1 else None,
            difference=None if test is None else test.value,
            interval=None if test is None or test.interval is None else list(test.interval),
            p_value=None if test is None else test.p_value,
            noise=None if test is None else list(test.noise),
        )


class Comparison(Record):
    metric: str
    metric_name: str
    dataset: str
    synthetic: bool
    split: str
    folds: list[int]
    includes_fold_1: bool
    videos: int
    rows: list[ComparedRow]
    notes: list[str]  # how to read the table
    warnings: list[str]  # what was left out or changed to make the rows comparable

    @property
    def subject(self) -> str:
        synthetic = " (synthetic data)" if self.synthetic else ""
        part = describe_folds(set(self.folds)) if self.folds else f"{self.split} videos"
        return f"{self.dataset}{synthetic}, {part}"

    def table(self, exact: bool = False) -> Table:
        """With `exact`, numbers stay numbers, under the keys of the JSON."""
        title = f"{self.metric_name} on {self.subject}"
        if exact:
            headers = ["name", "seeds", "mean", "sd", "difference", "interval_low", "interval_high", "p_value", "noise"]
            return Table(title, headers, list(map(_exact_cells, self.rows)))
        headers = ["Run", "Seeds", self.metric_name, "SD", "Difference", "95% interval", "p", "Noise counted"]
        return Table(title, headers, list(map(_rounded_cells, self.rows)), self.notes)


def notes(rows: list[ComparedRow], folds: set[int | None], videos: int) -> list[str]:
    """All that a reader needs in order not to make too much of the table."""
    found = [f"SD is over {'seeds' if len(folds) == 1 else 'seeds and folds'}. Differences are from the first row."]
    if folds == {DEVELOPMENT_FOLD}:
        found.append("This is fold 1, the development fold: choose on it, and report the others.")
    elif DEVELOPMENT_FOLD in folds:
        found.append("Fold 1, the development fold, is included. Rankings leave it out, as --without-fold-1 does.")
    elif None not in folds:
        found.append("Fold 1, the development fold, is not included.")

    base, *others = rows
    if any(row.noise == ["videos"] for row in others):
        found.append(
            "One seed cannot show how much a training varies. Where only the videos' noise is counted, a small p says "
            "that these two models differ, not that their methods do. Run three seeds or more."
        )
    if any("folds" in (row.noise or []) for row in others):
        found.append("Where both rows have one seed, the scatter of their difference over folds stands in for seeds.")
    if any((len(row.seeds) == 1) != (len(base.seeds) == 1) for row in others):
        found.append("A row with one seed is assumed to vary between seeds as much as the row it is compared with.")
    if any("videos" not in (row.noise or []) for row in others):
        found.append("The videos' noise cannot be measured here, so the result holds for these videos only.")
    elif others and videos < FEW_VIDEOS:
        found.append(f"There are only {videos} videos, so their noise is known roughly.")
    if len(others) > 1:
        found.append(f"The p-values are not corrected for making {len(others)} comparisons.")
    if any(row.stale for row in rows):
        found.append("A stale row's method or preset has changed since it was measured: today's gives other numbers.")
    return found


def _exact_cells(row: ComparedRow) -> list[Cell]:
    low, high = row.interval or (None, None)
    noise = " ".join(row.noise or [])
    return [row.name, len(row.seeds), row.mean, row.sd, row.difference, low, high, row.p_value, noise]


def _rounded_cells(row: ComparedRow) -> list[Cell]:
    sd = "" if row.sd is None else f"{row.sd:.2f}"
    difference = "" if row.difference is None else f"{row.difference:+.2f}"
    interval = " to ".join(f"{end:+.2f}" for end in row.interval or [])
    noise = ", ".join(row.noise or [])
    if row.noise is not None and len(row.noise) == 1:
        noise += " only"
    return [row.name, len(row.seeds), f"{row.mean:.2f}", sd, difference, interval, _p_text(row.p_value), noise]


def _p_text(p_value: float | None) -> str:
    if p_value is None:
        return ""
    return f"<{SMALLEST_P}" if p_value < SMALLEST_P else f"{p_value:.3f}"


class Curve(NamedTuple):
    name: str
    is_online: bool
    scores: Floats  # (trials, deadlines)


def check_plot_path(path: Path) -> None:
    if path.suffix.lower() not in PLOT_METADATA:
        raise UserError(f"--plot must name a .pdf or .svg file, not {path}.")


def plot_curves(curves: list[Curve], deadlines_s: Floats, title: str, path: Path) -> None:
    """Each row's mean, with a band of one SD either way. An offline row is a dashed level."""
    import matplotlib
    from matplotlib.figure import Figure

    # Names stay text, the same numbers give the same file, and publishers refuse Type 3 fonts.
    settings: dict[Any, Any] = {
        "text.parse_math": False,
        "svg.hashsalt": "",
        "svg.fonttype": "none",
        "pdf.fonttype": 42,
    }
    with matplotlib.rc_context(settings):
        figure = Figure(figsize=(5.5, 3.4))
        axes = figure.subplots()
        lines = []
        for index, curve in enumerate(curves):
            color_round, color_index = divmod(index, COLORS)
            color = f"C{color_index}"
            style = LINE_STYLES[color_round % len(LINE_STYLES)] if curve.is_online else "--"
            mean = curve.scores.mean(axis=0)
            lines += axes.plot(deadlines_s, mean, color=color, linestyle=style)
            if len(curve.scores) > 1:
                sd = curve.scores.std(axis=0, ddof=1)
                axes.fill_between(deadlines_s, (mean - sd).clip(min=0), mean + sd, color=color, alpha=0.12, linewidth=0)
        axes.set(xlabel="Deadline (s)", ylabel="Budgeted mAP", title=title, xlim=(0, deadlines_s[-1]))
        axes.grid(alpha=0.3)
        labels = [curve.name if curve.is_online else f"{curve.name}, offline" for curve in curves]
        axes.legend(lines, labels, loc="upper left", bbox_to_anchor=(0, -0.17), frameon=False, fontsize="small")
        with atomic(path) as scratch:
            figure.savefig(scratch, metadata=PLOT_METADATA[path.suffix.lower()], bbox_inches="tight")
