"""Gaussian soft-NMS (Bodla et al. 2017) over a whole video."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ontal_bench.methods.interface import Instance
from ontal_bench.overlap import signed_iou

BLOCK = 512  # the best score is tracked per block of proposals, so that finding it does not read them all
PART = 2**13  # proposals that are settled before the next: jumping all over a long video would miss the CPU's caches

Floats = NDArray[np.float64]


def soft_nms(proposals: Floats, sigma: float, min_score: float, limit: int | None) -> list[Instance]:
    """Keep the best proposal, multiply the scores of its class by exp(-IoU^2 / sigma), and repeat.

    proposals: (count, [label, start, end, score]), with start < end
    Returns at most `limit` instances that score above `min_score`, best first.
    """
    if not len(proposals):
        return []
    by_label_then_start = np.lexsort((proposals[:, 1], proposals[:, 0]))
    proposals = proposals[by_label_then_start]

    # Each class gets a stretch of the time axis to itself. All that overlap a proposal then lie in one slice.
    stretch_steps = np.ptp(proposals[:, 1:3]) + 1
    shifts = proposals[:, 0] * stretch_steps
    starts = proposals[:, 1] + shifts
    ends = proposals[:, 2] + shifts
    scores = proposals[:, 3]

    kept_rows = []
    kept_scores = []
    parts = _independent_parts(starts, ends) if limit is None else [slice(0, len(proposals))]
    for part in parts:
        rows, final_scores = _suppress(starts[part], ends[part], scores[part], sigma, min_score, limit)
        kept_rows.append(part.start + np.array(rows, np.int64))
        kept_scores += final_scores

    kept = proposals[np.concatenate(kept_rows)]
    kept[:, 3] = kept_scores
    labels, *times_and_scores = kept[np.argsort(-kept[:, 3], kind="stable")].T.tolist()
    return list(map(Instance, map(int, labels), *times_and_scores))


def _independent_parts(starts: Floats, ends: Floats) -> list[slice]:
    """Slices of about `PART` proposals, none of which overlaps one of another slice. The starts rise."""
    is_clear = starts[1:] > np.maximum.accumulate(ends)[:-1]
    possible_cuts = np.flatnonzero(is_clear) + 1
    is_cut = np.diff(possible_cuts // PART, prepend=0) > 0
    bounds = [0, *possible_cuts[is_cut].tolist(), len(starts)]
    return [slice(first, stop) for first, stop in pairwise(bounds)]


def _suppress(
    starts: Floats, ends: Floats, scores: Floats, sigma: float, min_score: float, limit: int | None
) -> tuple[list[int], list[float]]:
    """The rows that are kept, best first, and their decayed scores. The starts rise."""
    slice_firsts = np.maximum.accumulate(ends).searchsorted(starts)
    slice_stops = starts.searchsorted(ends, side="right")

    scores = np.pad(scores, (0, -len(scores) % BLOCK))  # a copy
    blocks = scores.reshape(-1, BLOCK)  # a view of `scores`
    best_of_block = blocks.max(1)

    kept_rows: list[int] = []
    kept_scores = []
    while len(kept_rows) != limit:
        block = int(best_of_block.argmax())
        score = best_of_block.item(block)
        if not score > min_score:
            break
        best = block * BLOCK + int(blocks[block].argmax())
        kept_rows.append(best)
        kept_scores.append(score)

        near = slice(slice_firsts.item(best), slice_stops.item(best))
        iou = np.maximum(signed_iou(starts[near], ends[near], starts[best], ends[best]), 0)
        scores[near] *= np.exp(iou * iou / -sigma)
        scores[best] = 0
        changed = slice(near.start // BLOCK, near.stop // BLOCK + 1)
        best_of_block[changed] = blocks[changed].max(1)
    return kept_rows, kept_scores
