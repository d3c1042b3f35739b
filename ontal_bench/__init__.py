"""Benchmark suite and baseline library for online temporal action localization.

The public names load on first use, so that scoring a file never imports torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ontal_bench.errors import UserError

if TYPE_CHECKING:
    from ontal_bench.auditing.audit import audit as audit
    from ontal_bench.experiments.overview import list_runs as list_runs
    from ontal_bench.experiments.run import run as run
    from ontal_bench.experiments.tuning import tune as tune
    from ontal_bench.experiments.weights import load_model as load_model
    from ontal_bench.harness.stream import Emission as Emission
    from ontal_bench.harness.stream import push_many as push_many
    from ontal_bench.harness.video import stream_video as stream_video
    from ontal_bench.harness.wrapper import Detection as Detection
    from ontal_bench.methods.interface import Instance as Instance
    from ontal_bench.methods.interface import Method as Method
    from ontal_bench.methods.interface import OfflineMethod as OfflineMethod
    from ontal_bench.methods.interface import Stage as Stage
    from ontal_bench.methods.interface import Stream as Stream
    from ontal_bench.models.wrapped import from_instances as from_instances
    from ontal_bench.models.wrapped import from_step_scores as from_step_scores
    from ontal_bench.registry.entries import register as register
    from ontal_bench.report.page import write_report as write_report
    from ontal_bench.results.evaluation import evaluate as evaluate
    from ontal_bench.speed.measure import measure_speed as measure_speed
    from ontal_bench.tables.commands import leaderboard as leaderboard
    from ontal_bench.tables.commands import reproduce as reproduce
    from ontal_bench.tables.comparing.comparison import compare as compare
    from ontal_bench.tables.rendering import format_table as format_table
    from ontal_bench.video.extraction import extract as extract

__version__ = "0.2.0"

_MODULES = {
    **dict.fromkeys(["Instance", "Method", "OfflineMethod", "Stage", "Stream"], "methods.interface"),
    "audit": "auditing.audit",
    "compare": "tables.comparing.comparison",
    "list_runs": "experiments.overview",
    "evaluate": "results.evaluation",
    "load_model": "experiments.weights",
    "measure_speed": "speed.measure",
    "Detection": "harness.wrapper",
    "Emission": "harness.stream",
    "extract": "video.extraction",
    "from_instances": "models.wrapped",
    "from_step_scores": "models.wrapped",
    "tune": "experiments.tuning",
    "stream_video": "harness.video",
    "write_report": "report.page",
    "push_many": "harness.stream",
    "register": "registry.entries",
    "leaderboard": "tables.commands",
    "reproduce": "tables.commands",
    "format_table": "tables.rendering",
    "run": "experiments.run",
}
__all__ = ["UserError"]
__all__ += _MODULES


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
