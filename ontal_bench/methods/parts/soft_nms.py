"""Gaussian soft-NMS (Bodla et al. 2017) over a whole video."""

import numpy as np
from numpy.typing import NDArray

from ontal_bench.methods.interface import Instance

BLOCK = 512  # the best score is tracked per block of proposals, so that finding it does not read them all


def soft_nms(proposals: NDArray[np.float64], sigma: float, min_score: float, limit: int | None) -> list[Instance]:
    """Keep the best proposal, multiply the scores of its class by exp(-IoU^2 / sigma), and repeat.

    proposals: (count, [label, start, end, score]), with start < end. The survivors come best first.
    """
    if not len(proposals):
        return []
    # Each class gets a stretch of the axis to itself. Sorted by start, all that overlap a proposal lie in one slice.
    proposals = proposals[np.lexsort((proposals[:, 1], proposals[:, 0]))]
    starts, ends = proposals[:, 1:3].T + proposals[:, 0] * (np.ptp(proposals[:, 1:3]) + 1)
    firsts, stops = np.maximum.accumulate(ends).searchsorted(starts), starts.searchsorted(ends, side="right")

    scores = np.pad(proposals[:, 3], (0, -len(proposals) % BLOCK))
    blocks, kept = scores.reshape(-1, BLOCK), list[Instance]()
    best_of_block = blocks.max(1)
    while len(kept) != limit and (score := best_of_block[block := best_of_block.argmax()]) > min_score:
        best = block * BLOCK + blocks[block].argmax()
        label, start_step, end_step, _ = proposals[best].tolist()
        kept.append(Instance(int(label), start_step, end_step, float(score)))

        near = slice(firsts[best], stops[best])
        shared = np.minimum(ends[near], ends[best]) - np.maximum(starts[near], starts[best])
        iou = np.maximum(shared, 0) / (np.maximum(ends[near], ends[best]) - np.minimum(starts[near], starts[best]))
        scores[near] *= np.exp(iou * iou / -sigma)
        scores[best] = 0
        changed = slice(near.start // BLOCK, near.stop // BLOCK + 1)
        best_of_block[changed] = blocks[changed].max(1)
    return kept
