"""From a pyramid's points to the instances of a whole video."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ontal_bench.methods.interface import Instance, OfflineMethod, Stage
from ontal_bench.methods.parts.soft_nms import soft_nms
from ontal_bench.methods.training_set import Indices, TrainingSet
from ontal_bench.models.offline import pieces
from ontal_bench.models.offline.config import PyramidConfig
from ontal_bench.models.offline.grid import Grid, Picks
from ontal_bench.models.offline.objective import PyramidObjective
from ontal_bench.models.offline.pyramid import HEAD_REACH_ROWS, Pyramid, Rows

MIN_LENGTH_STEPS = 0.05
MAX_STEPS_TIMES_WIDTH = 2**26  # each takes 4 bytes on a CPU, and 50 to 100 on a GPU
PICKS_PER_BATCH = 2**16  # TriDet's head takes about 1 KB for each, and a long video can have millions


class Candidates(NamedTuple):
    """Classes of points, in the order of their rows. All are (count,)."""

    rows: Indices
    labels: Indices
    scores: NDArray[np.floating]

    def only(self, chosen: Indices | slice) -> "Candidates":
        return Candidates(self.rows[chosen], self.labels[chosen], self.scores[chosen])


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
        parts: Iterable[Rows]
        if features.is_cpu and len(features) > pieces.PIECE_STEPS:
            parts = self.network.level_by_level(features, grid)
        else:
            parts = [self.network.at_once(features, grid)]

        batches = []
        for part in parts:
            candidates = self._candidates(part, features.device)
            if np.isnan(candidates.scores).any():
                return [Instance(0, np.nan, np.nan, np.nan)]  # for the harness to report
            candidates = self._best_of_each_level(candidates, grid)
            for batch in _batches(candidates, part.span, features.device):
                batches.append(self._propose(part, batch, grid, features.device))
        if not batches:
            return []
        decoding = self.config.decoding
        return soft_nms(np.concatenate(batches), decoding.nms_sigma, decoding.score_threshold, decoding.max_detections)

    def _candidates(self, part: Rows, device: torch.device) -> Candidates:
        """The scores above the threshold, and any that are NaN."""
        rows = []
        labels = []
        scores = []
        for piece in pieces.cut(part.span, HEAD_REACH_ROWS, device):
            points = part.read(torch.arange(piece.read.start, piece.read.stop, device=device))
            all_scores = self.network.classes(*points).sigmoid() * points.inside
            own_scores = piece.trimmed(all_scores)[0].cpu().numpy()  # (rows, classes)
            is_too_low = own_scores <= self.config.decoding.score_threshold
            own_rows, own_labels = np.nonzero(~is_too_low)
            rows.append(piece.own.start + own_rows)
            labels.append(own_labels)
            scores.append(own_scores[own_rows, own_labels])
        return Candidates(np.concatenate(rows), np.concatenate(labels), np.concatenate(scores))

    def _best_of_each_level(self, candidates: Candidates, grid: Grid) -> Candidates:
        limit = self.config.decoding.candidates_per_level
        if limit is None:
            return candidates
        level_firsts = candidates.rows.searchsorted(grid.first_rows[1:])
        kept = []
        for of_level in np.split(np.arange(len(candidates.rows)), level_firsts):
            if len(of_level) > limit:
                best = candidates.scores[of_level].argpartition(-limit)[-limit:]
                of_level = of_level[np.sort(best)]
            kept.append(of_level)
        return candidates.only(np.concatenate(kept))

    def _propose(self, part: Rows, candidates: Candidates, grid: Grid, device: torch.device) -> NDArray[np.float64]:
        """Give the candidates their boundaries: (count, [label, start, end, score]), in steps."""
        rows, labels, scores = candidates
        level, point = grid.locate(rows)

        # The head runs only on the rows around this batch, so all batches together cost one pass over the video.
        near_rows = self.network.boundaries.rows_read(rows, part.span)
        near_points = part.read(torch.as_tensor(near_rows, device=device))
        picks = Picks(*torch.as_tensor(grid.picks(0, level, point, labels), device=device))
        picks = picks._replace(row=torch.as_tensor(near_rows.searchsorted(rows), device=device))
        distances = self.network.boundaries(*near_points, picks).cpu().numpy()  # (count, 2), in strides

        positions = grid.position(level, point)
        starts = positions - distances[:, 0] * grid.strides[level]
        ends = positions + distances[:, 1] * grid.strides[level]
        proposals = np.column_stack([labels, starts, ends, scores])
        return proposals[ends - starts > MIN_LENGTH_STEPS]


def _batches(candidates: Candidates, span: range, device: torch.device) -> Iterator[Candidates]:
    """Batches that are neither too many candidates nor spread over too many rows."""
    for piece in pieces.cut(span, 0, device):
        piece_first, piece_stop = candidates.rows.searchsorted([piece.own.start, piece.own.stop])
        for first in range(piece_first, piece_stop, PICKS_PER_BATCH):
            yield candidates.only(slice(first, min(first + PICKS_PER_BATCH, piece_stop)))
