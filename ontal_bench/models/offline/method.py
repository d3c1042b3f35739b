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
from ontal_bench.models.offline.pyramid import Points, Pyramid

MIN_LENGTH_STEPS = 0.05
MAX_STEPS_TIMES_WIDTH = 2**26  # each takes 50 to 100 bytes
PICKS_PER_BATCH = 2**16  # TriDet's head takes about 1 KB for each, and a long video can have millions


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
        """Every class of every point that scores high enough is a proposal, and soft-NMS thins them out."""
        grid = Grid(len(features), self.config.model.levels)
        padding = (0, 0, 0, grid.padded_steps - len(features))
        inside = F.pad(torch.ones_like(features[:, :1]), padding)
        points = self.network(F.pad(features, padding)[None], inside[None])
        scores = (self.network.classes(*points).sigmoid() * points.inside[0]).cpu().numpy()  # (rows, classes)
        if np.isnan(scores).any():
            return [Instance(0, np.nan, np.nan, np.nan)]  # for the harness to report

        batches = [self._propose(points, scores, grid, batch) for batch in self._candidate_batches(scores, grid)]
        if not batches:
            return []
        decoding = self.config.decoding
        return soft_nms(np.concatenate(batches), decoding.nms_sigma, decoding.score_threshold, decoding.max_detections)

    def _candidate_batches(self, scores: NDArray[np.floating], grid: Grid) -> Iterator[Indices]:
        """The scores above the threshold, or each level's best of them, as ([level, point, label], count)."""
        limit = self.config.decoding.candidates_per_level
        by_level = []
        for level, first_row in enumerate(grid.first_rows):
            level_scores = scores[first_row : first_row + grid.points[level]].ravel()
            cells = np.flatnonzero(level_scores > self.config.decoding.score_threshold)
            if limit is not None and len(cells) > limit:
                best = level_scores[cells].argpartition(-limit)[-limit:]
                cells = cells[best]
            point, label = np.divmod(cells, scores.shape[1])
            by_level.append(np.stack([np.full_like(cells, level), point, label]))

        candidates = np.concatenate(by_level, axis=1)
        for first in range(0, candidates.shape[1], PICKS_PER_BATCH):
            yield candidates[:, first : first + PICKS_PER_BATCH]

    def _propose(
        self, points: Points, scores: NDArray[np.floating], grid: Grid, candidates: Indices
    ) -> NDArray[np.float64]:
        """Give the candidates their boundaries: (count, [label, start, end, score]), in steps."""
        level, point, label = candidates
        pick_fields = grid.picks(0, level, point, label)
        rows = pick_fields[0]

        # The head runs only on the rows around this batch, so all batches together cost one pass over the video.
        device = points.tokens.device
        near_rows = self.network.boundaries.rows_read(rows, grid.rows)
        near_points = points.only(torch.as_tensor(near_rows, device=device))
        picks = Picks(*torch.as_tensor(pick_fields, device=device))
        picks = picks._replace(row=torch.as_tensor(near_rows.searchsorted(rows), device=device))
        distances = self.network.boundaries(*near_points, picks).cpu().numpy()  # (count, 2), in strides

        positions = grid.position(level, point)
        starts = positions - distances[:, 0] * grid.strides[level]
        ends = positions + distances[:, 1] * grid.strides[level]
        proposals = np.column_stack([label, starts, ends, scores[rows, label]])
        return proposals[ends - starts > MIN_LENGTH_STEPS]
