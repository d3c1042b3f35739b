"""What is particular to OAT and HAT."""

import numpy as np
import pytest

from ontal_bench.models.oat.objective import anchor_targets


@pytest.mark.parametrize(
    ("start", "end", "matched"),
    [(92, 100, [1, 1, 1]), (90, 102, [0, 1, 1]), (50, 130, [0, 0, 1]), (98, 99, [1, 0, 0]), (60, 80, [0, 0, 0])],
)
def test_anchors_match_by_overlap_or_by_being_the_nearest_size(start, end, matched):
    classes, offsets = anchor_targets(np.array([[[start, end, 0.0]]]), np.array([100]), np.array([4, 8, 16]), 1)
    assert classes[0].tolist() == [[match, 1 - match] for match in matched]
    for (o, log_length), anchor in zip(
        offsets[0][np.flatnonzero(matched)], np.compress(matched, [4, 8, 16]), strict=True
    ):
        assert (100 + anchor * o, anchor * np.exp(log_length)) == pytest.approx((end, end - start))
