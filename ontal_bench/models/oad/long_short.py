"""The inputs that TeSTra and MAT share: a dense work memory, and sparse samples of the time before it."""

import numpy as np
from pydantic import PositiveInt

from ontal_bench.methods.settings import TransformerSettings
from ontal_bench.methods.training_set import Indices


class LongShortShape(TransformerSettings):
    work_steps: PositiveInt
    long_samples: PositiveInt
    long_stride: PositiveInt
    xavier: bool

    @property
    def offsets(self) -> Indices:
        """The long samples and then the work steps, counted from the newest step."""
        work = np.arange(1 - self.work_steps, 1)
        return np.concatenate([work[0] + self.long_stride * np.arange(-self.long_samples, 0), work])
