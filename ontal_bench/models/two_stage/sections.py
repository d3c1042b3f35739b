"""Cuts a long video into overlapping sections, so that time and memory grow only in step with its length."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ontal_bench.models.two_stage.common import Array


class Section(NamedTuple):
    """The steps from `first` up to `stop`. The cores of a video's sections cover it without overlapping."""

    first: int
    stop: int
    core_start: float
    core_end: float

    @property
    def num_steps(self) -> int:
        return self.stop - self.first

    def owns(self, intervals: Array) -> NDArray[np.bool_]:
        """Which of its intervals, counted from `first`, have their centre in its core.

        The others may be cut short here, and a neighbouring section sees them with more context.
        """
        centres = self.first + intervals.mean(1)
        return (self.core_start <= centres) & (centres < self.core_end)


def cut_into_sections(num_steps: int, section_steps: int) -> list[Section]:
    """Sections overlap by half, and the last ends with the video.

    An interval of up to half a section therefore lies wholly inside the section that owns it.
    """
    length = min(section_steps, num_steps)
    last = num_steps - length
    firsts = [*range(0, last, section_steps // 2), last]
    borders = [(earlier + later + length) / 2 for earlier, later in pairwise(firsts)]
    cores = pairwise([-np.inf, *borders, np.inf])
    return [Section(first, first + length, *core) for first, core in zip(firsts, cores, strict=True)]
