"""Features that arrive one line at a time, as from a pipe."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from ontal_bench.errors import UserError
from ontal_bench.files.features import finite_float32

MAX_BYTES_PER_VALUE = 64


def read_feature_lines(source: BinaryIO, width: int) -> Iterator[NDArray[np.float32]]:
    """Each line is a JSON array, or numbers separated by commas or spaces. Blank lines are passed over."""
    limit, step = MAX_BYTES_PER_VALUE * (width + 4), 0
    for number, line in enumerate(iter(lambda: source.readline(limit), b""), 1):
        place = f"Standard input, line {number}"
        if not (values := line.removeprefix(b"\xef\xbb\xbf").strip().strip(b"[]").replace(b",", b" ").split()):
            continue
        try:
            feature = np.array(list(map(float, values)))
        except ValueError:
            raise UserError(f"{place}: expected {width} numbers as text, found {line[:40]!r}.") from None
        if len(feature) != width or len(line) == limit:
            raise UserError(f"{place}: the model takes {width} numbers a line, not {len(feature)}.")
        yield finite_float32(feature[None], place, first_step=step)[0]
        step += 1
