"""From a pyramid's points to the instances of a whole video."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from ontal_bench.methods.interface import Instance, OfflineMethod, Stage
from ontal_bench.methods.parts.soft_nms import soft_nms
from ontal_bench.methods.training_set import Indices, TrainingSet
from ontal_bench.models.offline.config import PyramidConfig
from ontal_bench.models.offline.grid import Grid, Picks
from ontal_bench.models.offline.objective import PyramidObjective
from ontal_bench.models.offline.pyramid import Pyramid

MIN_LENGTH_STEPS = 0.05
MAX_STEPS_TIMES_WIDTH = 2**26  # each takes 50 to 100 bytes


class PyramidMethod(OfflineMethod):
    config: PyramidConfig
    network: Pyramid

    @property
    def max_steps(self) -> int:
        return MAX_STEPS_TIMES_WIDTH // self.config.model.width

    def stages(self, data: TrainingSet) -> Iterator[Stage]:
        objective = PyramidObjective(self.network, self.config, data)
        yield Stage("detector", self.network, self.config.training, len(data.videos), objective)

    def localize(self, features: Tensor, rate_hz: float) -> list[Instance]:
        decoding, grid = self.config.decoding, Grid(len(features), self.config.model.levels)
        padding = (0, 0, 0, grid.padded_steps - len(features))
        points = self.network(*(F.pad(x, padding)[None] for x in (features, torch.ones_like(features[:, :1]))))
        scores = (self.network.classes(*points).sigmoid() * points.inside[0]).cpu().numpy()  # (rows, classes)
        if np.isnan(scores).any():
            return [Instance(0, np.nan, np.nan, np.nan)]  # for the harness to report

        level, point, label = np.concatenate([self._candidates(scores, grid, i) for i in range(len(grid.strides))], 1)
        picks = grid.picks(0, level, point, label)
        distances = self.network.boundaries(*points, Picks(*torch.from_numpy(picks).to(features.device))).cpu().numpy()
        intervals = grid.position(level, point)[:, None] + distances * [-1, 1] * grid.strides[level, None]
        proposals = np.column_stack([label, intervals, scores[picks[0], label]])
        proposals = proposals[np.diff(intervals)[:, 0] > MIN_LENGTH_STEPS]
        return soft_nms(proposals, decoding.nms_sigma, decoding.score_threshold, decoding.max_detections)

    def _candidates(self, scores: NDArray[np.floating], grid: Grid, level: int) -> Indices:
        """A level's best scores above the threshold, as ([level, point, label], count)."""
        own, limit = scores[grid.first_rows[level] :][: grid.points[level]], self.config.decoding.candidates_per_level
        cells = np.flatnonzero(own > self.config.decoding.score_threshold)
        if limit is not None and len(cells) > limit:
            cells = cells[own.flat[cells].argpartition(-limit)[-limit:]]
        return np.stack([np.full_like(cells, level), *np.divmod(cells, own.shape[1])])
