"""Benchmark suite and baseline library for online temporal action localization.

The public names load on first use, so that scoring a file never imports torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ontal_bench.errors import UserError

if TYPE_CHECKING:
    from ontal_bench.results.scoring import evaluate
    from ontal_bench.runner.run import run
    from ontal_bench.runner.weights import load_model

__version__ = "0.1.0"
__all__ = ["UserError", "evaluate", "load_model", "run"]

_MODULES = {"evaluate": "results.scoring", "load_model": "runner.weights", "run": "runner.run"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
