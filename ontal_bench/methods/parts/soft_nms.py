"""Gaussian soft-NMS (Bodla et al. 2017) over a whole video."""

import numpy as np
from numpy.typing import NDArray

from ontal_bench.methods.interface import Instance
from ontal_bench.overlap import signed_iou

BLOCK = 512  # the best score is tracked per block of proposals, so that finding it does not read them all


def soft_nms(proposals: NDArray[np.float64], sigma: float, min_score: float, limit: int | None) -> list[Instance]:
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
    slice_firsts = np.maximum.accumulate(ends).searchsorted(starts)
    slice_stops = starts.searchsorted(ends, side="right")

    scores = np.pad(proposals[:, 3], (0, -len(proposals) % BLOCK))
    blocks = scores.reshape(-1, BLOCK)  # a view of `scores`
    best_of_block = blocks.max(1)

    kept: list[Instance] = []
    while len(kept) != limit:
        block = int(best_of_block.argmax())
        score = best_of_block.item(block)
        if not score > min_score:
            break
        best = block * BLOCK + int(blocks[block].argmax())
        label, start_step, end_step, _ = proposals[best].tolist()
        kept.append(Instance(int(label), start_step, end_step, score))

        near = slice(slice_firsts.item(best), slice_stops.item(best))
        iou = np.maximum(signed_iou(starts[near], ends[near], starts[best], ends[best]), 0)
        scores[near] *= np.exp(iou * iou / -sigma)
        scores[best] = 0
        changed = slice(near.start // BLOCK, near.stop // BLOCK + 1)
        best_of_block[changed] = blocks[changed].max(1)
    return kept
