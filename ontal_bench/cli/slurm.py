"""The option `--slurm`, which `reproduce` and `tune` share."""

from typing import Any

from ontal_bench.cli.options import parse_changes
from ontal_bench.errors import UserError


def parse_slurm(assignments: list[str] | None) -> dict[str, Any] | None:
    """The parameters of the jobs, or None to run on this machine."""
    if not assignments:
        return None
    for assignment in assignments:
        if "=" not in assignment:
            raise UserError(f"--slurm takes KEY=VALUE, such as partition=gpu, not {assignment!r}.")
    return parse_changes(assignments)
