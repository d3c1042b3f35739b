"""Independent pieces of work: in this process, in several, or on a Slurm cluster."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch

from ontal_bench.errors import UserError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
SLURM_DEFAULTS = {"job_name": "ontal-bench", "time": 24 * 60}  # minutes
MAX_REQUEUES = 100


@dataclass(frozen=True)
class Failure:
    """The worker itself died."""

    cause: str


def cause_of(error: BaseException) -> str:
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"


def run_all(
    function: Callable[[Item], Outcome],
    items: Sequence[Item],
    workers: int,
    slurm: dict[str, Any] | None,
    log_folder: Path,
) -> Iterator[Outcome | Failure]:
    """The outcome of each item, in order. `function` must go on from where a killed call of it stopped."""
    if slurm is not None:
        yield from _outcomes(_submit(function, items, slurm, log_folder))
    elif workers == 1:
        yield from map(function, items)
    else:
        threads = max(1, torch.get_num_threads() // workers)
        with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker, (threads,)) as pool:
            try:
                yield from _outcomes([pool.submit(function, item) for item in items])
            finally:
                pool.shutdown(cancel_futures=True)


def _outcomes(futures: Sequence[Any]) -> Iterator[Any]:
    for future in futures:
        try:
            yield future.result()
        except Exception as error:
            yield Failure(cause_of(error))


def _start_worker(threads: int) -> None:
    """A worker ends with its parent, so that a killed command leaves no run holding its folder."""
    parent = multiprocessing.parent_process()
    assert parent is not None

    def end_with_parent() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    torch.set_num_threads(threads)


@dataclass(frozen=True)
class Requeued:
    """A function that submitit submits again when Slurm stops it for time, as it does a `Checkpointable`."""

    function: Callable[..., Any]

    def __call__(self, item: Any) -> Any:
        return self.function(item)

    def checkpoint(self, item: Any) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, item)


def _submit(function: Callable[..., Any], items: Sequence[Any], parameters: dict[str, Any], folder: Path) -> list[Any]:
    try:
        import submitit
    except ImportError:
        raise UserError("--slurm needs submitit. Install the extra: pip install '.[slurm]'.") from None
    try:
        executor = submitit.SlurmExecutor(folder, max_num_timeout=MAX_REQUEUES)
        executor.update_parameters(**SLURM_DEFAULTS | parameters)
        return list(executor.map_array(Requeued(function), items)) if items else []
    except (RuntimeError, ValueError) as error:
        raise UserError(f"Slurm did not take the jobs: {error}") from error
