"""Time intervals in groups, and how to sort and search them quickly."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ontal_bench.files.segments import Floats, Names
from ontal_bench.overlap import signed_iou

Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]


class Intervals(NamedTuple):
    """Intervals meet only within a group, such as one class in one video."""

    group: Indices
    start_s: Floats
    end_s: Floats

    @property
    def length_s(self) -> Floats:
        return self.end_s - self.start_s

    def take(self, rows: Indices | Mask) -> "Intervals":
        return Intervals(self.group[rows], self.start_s[rows], self.end_s[rows])

    def iou(self, other: "Intervals") -> Floats:
        """Row by row. It is negative for intervals that lie apart."""
        return signed_iou(self.start_s, self.end_s, other.start_s, other.end_s)

    def rows_by_start(self) -> Indices:
        """The rows in order of group and start, less the reversed and empty ones, which overlap nothing."""
        order = order_by(self.group, self.start_s)
        has_length = self.end_s > self.start_s
        return order[has_length[order]]


def positions(names: Names, order: Sequence[str]) -> Indices:
    """Where each name stands in `order`."""
    position_of = {name: index for index, name in enumerate(order)}
    return np.fromiter(map(position_of.__getitem__, names), int, len(names))


def sort_key(group: Indices, time_s: Floats) -> NDArray[np.complex128]:
    """NumPy orders complex numbers by real part and then imaginary part: two exact keys in one array."""
    key = group.astype(np.complex128)
    key.imag = time_s
    return key


def order_by(group: Indices, value: Floats, *tie_breakers: NDArray[Any]) -> Indices:
    """Like np.lexsort with the main key first, but several times faster: only ties need the slow stable sort."""
    order = value.argsort()
    # NumPy sorts 16-bit keys in linear time, so the groups are sorted 16 bits at a time.
    for shift in range(0, int(group.max(initial=0)).bit_length(), 16):
        digits = (group[order] >> shift).astype(np.uint16)
        order = order[digits.argsort(kind="stable")]
    if not tie_breakers:
        return order

    sorted_value = value[order]
    equals_next = (np.diff(group[order]) == 0) & (sorted_value[1:] == sorted_value[:-1])
    is_tied = np.zeros(len(order), bool)
    is_tied[:-1] = equals_next
    is_tied[1:] |= equals_next
    tied_rows = np.sort(order[is_tied])
    keys = [key[tied_rows] for key in (group, value, *tie_breakers)]
    order[is_tied] = tied_rows[np.lexsort(keys[::-1])]
    return order


def ranks(order: Indices) -> Indices:
    """The inverse of a sorting order: at which place each row stands."""
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places
