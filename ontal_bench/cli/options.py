"""Options that several commands share."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ontal_bench.errors import UserError

CHECKPOINT_HELP = "A weights.safetensors file, a run folder with one, or the authors' .pth file."
PRECISION_HELP = "bf16 and int8 round more, and speed large models up. int8 is for the CPU, and trains in fp32."
Json = Annotated[bool, Option("--json", help="Print one JSON value instead of a table.")]
Method = Annotated[str, Option(metavar="NAME", help="See `list methods`.")]
Dataset = Annotated[str, Option(metavar="NAME|DIR", help="See `list datasets`, or give your own dataset folder.")]
Preset = Annotated[str | None, Option(metavar="paper|small", help="Default: paper on THUMOS14 and MUSES, else small.")]
Fold = Annotated[int | None, Option(help="One fold, counted from 1. Default: all.")]
Changes = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")]
Device = Annotated[str, Option(metavar="auto|cpu|cuda[:N]", help="auto takes a GPU if there is one.")]
Precision = Annotated[str, Option(metavar="fp32|bf16|int8", help=PRECISION_HELP)]
Workers = Annotated[int, Option(min=1, max=256, help="Runs at a time on this machine.")]
Slurm = Annotated[
    list[str] | None, Option(metavar="KEY=VALUE", help="Send the runs to Slurm, as in partition=gpu. Repeatable.")
]
DataRoot = Annotated[Path | None, Option(help="Folder with one subfolder per dataset. Default: $ONTAL_DATA.")]


def parse_changes(assignments: list[str] | None) -> dict[str, Any]:
    """Values are JSON, or else text, which the config then converts."""
    changes = {}
    for assignment in assignments or ():
        key, equals, value = map(str.strip, assignment.partition("="))
        if not equals:
            raise UserError(f"--set takes KEY=VALUE, such as decoding.nms_iou=0.5, not {assignment!r}.")
        try:
            changes[key] = json.loads(value)
        except (ValueError, RecursionError):
            changes[key] = value
    return changes
