"""The proposal graph of P-GCN and ContextLoc: contextual edges by overlap, and surrounding edges by distance."""

import numpy as np

from ontal_bench.methods.training_set import Indices
from ontal_bench.models.two_stage.common import Array, pairwise_iou
from ontal_bench.models.two_stage.refiners.refiner import Graph

OVERLAPPING_CANDIDATES = 8
DISJOINT_CANDIDATES = 2
CANDIDATES = OVERLAPPING_CANDIDATES + DISJOINT_CANDIDATES
MIN_OVERLAP_IOU = 0.7


def find_candidates(intervals: Array, num_proposals: int) -> Indices:
    """Each interval's possible children, (intervals, CANDIDATES), among the first `num_proposals` intervals.

    Training appends intervals that were made from the annotations. They must not be children, which would give the
    answer away.
    """
    iou = pairwise_iou(intervals, intervals[:num_proposals])
    np.fill_diagonal(iou, MIN_OVERLAP_IOU)  # neither overlapping enough nor disjoint, so no proposal picks itself
    overlapping = _cheapest(np.where(iou > MIN_OVERLAP_IOU, -iou, np.inf), OVERLAPPING_CANDIDATES)
    # The paper's distance is that of the centres over the enclosing span. For disjoint intervals, this is it.
    distance = (1 - iou) / 2
    disjoint = _cheapest(np.where(iou <= 0, distance, np.inf), DISJOINT_CANDIDATES)
    return np.concatenate([overlapping, disjoint], axis=1)


def _cheapest(costs: Array, count: int) -> Indices:
    """Each row's `count` cheapest finite columns. Too few are cycled, and a row without any gets its own index."""
    rows = np.arange(len(costs))[:, None]
    columns = costs.argpartition(min(count, costs.shape[1]) - 1, axis=1)[:, :count]
    columns = columns[rows, costs[rows, columns].argsort(axis=1, kind="stable")]
    found = np.isfinite(costs[rows, columns]).sum(1, keepdims=True)
    cycled = columns[rows, np.arange(count) % found.clip(min=1)]
    return np.where(found > 0, cycled, rows)


def draw_graph(candidates: Indices, roots: Indices, count: int, rng: np.random.Generator) -> tuple[Indices, Graph]:
    """Draws `count` children for every proposal, and keeps the proposals within two edges of a root.

    Returns those proposals' indices, and the graph among them.
    """
    children = rng.permuted(candidates, axis=1)[:, :count]
    parents = np.union1d(roots, children[roots])
    kept = np.union1d(parents, children[parents])
    # A grandchild's own children may be missing. They get the number 0, which no root's output depends on.
    numbers = np.zeros(len(candidates), np.int64)
    numbers[kept] = np.arange(len(kept))
    return kept, Graph(numbers[roots], numbers[children[kept]])
