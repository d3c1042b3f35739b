"""From features to three curves, from the curves to pairs of boundaries, and from those to scored proposals."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench.models.two_stage.common import Array, best_first, to_array
from ontal_bench.models.two_stage.proposals.config import CurveSettings, ProposalSettings

ACTION, START, END = range(3)  # the curves. A start lies at its step's left edge, and an end at its right edge.
CURVES = 3
# The ranker reads the curves in 8 cells around the start, 16 across the proposal and 8 around the end.
# These are the cells' edges, in proposal lengths after its start.
CELL_EDGES = [np.linspace(-0.2, 0.2, 9), np.linspace(0, 1, 17), np.linspace(0.8, 1.2, 9)]
PROFILE_WIDTH = CURVES * sum(len(edges) - 1 for edges in CELL_EDGES)
MIN_PROBABILITY = 1e-30  # so that every section has a pair with a score above 0
RANKER_SCALE = 0.1  # BSN multiplies both of the ranker's pre-activations by this


class Proposals(NamedTuple):
    intervals: Array
    scores: Array


class CurveNetwork(nn.Module):
    """How likely each step is to lie in an action, to start one and to end one."""

    def __init__(self, feature_width: int, settings: CurveSettings) -> None:
        super().__init__()
        self.logit_scale = settings.logit_scale
        self.reach_steps = sum(settings.dilations)
        self.layers = nn.Sequential()
        inputs = feature_width
        for dilation in settings.dilations:
            self.layers.append(nn.Conv1d(inputs, settings.width, 3, dilation=dilation))
            self.layers.append(nn.ReLU())
            inputs = settings.width
        self.layers.append(nn.Conv1d(inputs, CURVES, 1))

    def forward(self, clips: Tensor) -> Tensor:
        """Logits, (batch, curves, steps), for clips that have `reach_steps` more on each side, (batch, any, width).

        The layers do not pad, so the edge of a training clip never looks like the edge of a video.
        """
        return self.logit_scale * self.layers(clips.transpose(1, 2))

    def read_video(self, features: Tensor) -> Array:
        """Probabilities, (curves, steps), for a whole video, (steps, width)."""
        padded = F.pad(features, (0, 0, self.reach_steps, self.reach_steps))
        return to_array(self(padded[None])[0].float().sigmoid()).clip(min=MIN_PROBABILITY)


def peaks(curve: Array) -> Array:
    """The curve at its peaks and at its two ends. Elsewhere it is zero.

    BSN also takes every step above half the maximum. Near copies of the clearest actions then crowd out the others.
    """
    chosen = np.ones(len(curve), bool)
    chosen[1:-1] = (curve[1:-1] > curve[:-2]) & (curve[1:-1] >= curve[2:])  # a saturated peak is flat
    return np.where(chosen, curve, 0)


def pair_boundaries(curves: Array, settings: ProposalSettings) -> Proposals:
    """The best pairs of a start and a later end, scored by the product of their probabilities."""
    start_scores = peaks(curves[START])
    end_scores = peaks(curves[END])
    longest = min(settings.max_length_steps, len(end_scores))
    starts = np.flatnonzero(start_scores)
    # (starts, longest): the scores of the ends that lie 1, 2, ... steps after each start
    later_ends = np.lib.stride_tricks.sliding_window_view(np.pad(end_scores, (0, longest - 1)), longest)[starts]
    scores = start_scores[starts, None] * later_ends
    rows, columns = scores.nonzero()
    best = best_first(scores[rows, columns], settings.pairs)
    rows, columns = rows[best], columns[best]
    intervals = np.column_stack([starts[rows], starts[rows] + columns + 1])
    return Proposals(intervals.astype(float), scores[rows, columns])


def profiles(curves: Array, intervals: Array) -> Array:
    """What the ranker reads, (intervals, PROFILE_WIDTH): each curve's mean in each cell, with zero outside."""
    positions = np.arange(curves.shape[1] + 1)
    areas = np.pad(curves.cumsum(1), [(0, 0), (1, 0)])  # under each curve, up to each position
    means = []
    for relative_edges in CELL_EDGES:
        edges = intervals[:, :1] + np.diff(intervals) * relative_edges
        for area in areas:
            means.append(np.diff(np.interp(edges, positions, area)) / np.diff(edges))
    return np.concatenate(means, axis=1)


class Ranker(nn.Module):
    """Predicts a proposal's IoU from its profile."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(PROFILE_WIDTH, width)
        self.output = nn.Linear(width, 1)

    def forward(self, profiles: Tensor) -> Tensor:
        hidden = F.relu(RANKER_SCALE * self.hidden(profiles))
        return torch.sigmoid(RANKER_SCALE * self.output(hidden)[:, 0].float())


class Proposer(nn.Module):
    def __init__(self, feature_width: int, settings: ProposalSettings) -> None:
        super().__init__()
        self.settings = settings
        # The first trains on all videos and proposes on new ones. Each of the others leaves out one fold.
        count = 1 + settings.curves.folds
        self.curve_networks = nn.ModuleList(CurveNetwork(feature_width, settings.curves) for _ in range(count))
        self.ranker = Ranker(settings.ranker.width)

    def curves(self, features: Tensor, network: int = 0) -> Array:
        """Probabilities, (curves, steps), for a whole video, (steps, width)."""
        chosen = self.curve_networks[network]
        assert isinstance(chosen, CurveNetwork)
        return chosen.read_video(features)

    def propose(self, curves: Array) -> Proposals:
        """The best proposals of one section, given its curves. There is no NMS: a graph needs the overlaps."""
        pairs = pair_boundaries(curves, self.settings)
        inputs = torch.from_numpy(profiles(curves, pairs.intervals)).to(self.ranker.hidden.weight)
        scores = pairs.scores * to_array(self.ranker(inputs))
        best = best_first(scores, self.settings.kept)
        return Proposals(pairs.intervals[best], scores[best])
