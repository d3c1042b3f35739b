"""Features that arrive one line at a time, as from a pipe."""

import codecs
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from ontal_bench.errors import UserError
from ontal_bench.files.features import finite_float32

MAX_BYTES_PER_VALUE = 64
SPARE_BYTES = 256  # for brackets and the line's end


def read_feature_lines(source: BinaryIO, width: int) -> Iterator[NDArray[np.float32]]:
    """Each line is a JSON array, or numbers separated by commas or spaces. Blank lines are passed over."""
    max_bytes = MAX_BYTES_PER_VALUE * width + SPARE_BYTES
    lines = iter(partial(source.readline, max_bytes), b"")
    step = 0
    for number, line in enumerate(lines, 1):
        place = f"Standard input, line {number}"
        if len(line) == max_bytes:
            raise UserError(f"{place}: the model takes {width} numbers a line, in less than {max_bytes:,} bytes.")
        text = line.removeprefix(codecs.BOM_UTF8).strip().strip(b"[]")
        values = text.replace(b",", b" ").split()
        if not values:
            continue
        try:
            feature = np.array([float(value) for value in values])
        except ValueError:
            raise UserError(
                f"{place}: expected {width} numbers as text, separated by commas or spaces, found {line[:40]!r}."
            ) from None
        if len(feature) != width:
            raise UserError(f"{place}: the model takes {width} numbers a line, not {len(feature)}.")
        yield finite_float32(feature[None], place, first_step=step)[0]
        step += 1
