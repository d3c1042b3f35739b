"""Labelled time intervals, held as columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Names = NDArray[np.object_]


@dataclass(frozen=True)
class Segments:
    """Each field is an array with one entry for each segment."""

    video: Names
    label: Names
    start_s: Floats
    end_s: Floats

    @classmethod
    def from_columns(cls, video: Sequence[str], label: Sequence[str], *numbers: Any) -> Self:
        """`numbers` are the remaining fields, in order."""
        columns = [None if column is None else np.asarray(column, dtype=float) for column in numbers]
        return cls(np.array(video, dtype=object), np.array(label, dtype=object), *columns)  # type: ignore[arg-type]

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[Any]]) -> Self:
        """Each row has a value for every field, in order."""
        columns = list(zip(*rows, strict=True))
        if not columns:
            columns = [() for _ in fields(cls)]
        return cls.from_columns(*columns)

    def __len__(self) -> int:
        return len(self.video)

    def take(self, rows: NDArray[Any]) -> Self:
        """The segments that an array of indices or a mask selects."""
        taken = {name: column[rows] for name, column in vars(self).items() if column is not None}
        return replace(self, **taken)

    def rows(self) -> list[tuple[Any, ...]]:
        """A tuple for each segment, with the fields in order. A field that is None is left out."""
        columns = [column.tolist() for column in vars(self).values() if column is not None]
        return list(zip(*columns, strict=True))

    def in_videos(self, videos: Iterable[str]) -> Self:
        return self.take(is_in(self.video, videos))


@dataclass(frozen=True)
class Detections(Segments):
    score: Floats
    emitted_s: Floats | None = None  # None for an offline detector

    def offline(self) -> Self:
        return replace(self, emitted_s=None)


def is_in(names: Names, wanted: Iterable[str]) -> NDArray[np.bool_]:
    """Like np.isin, which takes quadratic time on strings held as objects."""
    return np.fromiter(map(set(wanted).__contains__, names), bool, len(names))


def renamed(names: Names, new_names: dict[str, str]) -> Names:
    """A name that `new_names` lacks stays as it is."""
    if not new_names:
        return names
    return np.fromiter(map(new_names.get, names, names), object, len(names))
