"""Non-maximum suppression on streams."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontal_bench import Instance
from ontal_bench.methods.parts.nms import NmsSettings, OnlineNms


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(-50, 600), st.integers(1, 300), st.floats(0, 1)), max_size=40))
def test_nms_over_a_video_equals_plain_nms(rows):
    nms = OnlineNms(NmsSettings(), rate_hz=1)
    proposals = [Instance(label, start, start + length, score) for label, start, length, score in rows]
    assert nms.suppress_video(proposals) == nms.suppress(proposals)


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 60), st.integers(-2, 40)), max_size=30))
def test_a_commit_is_compared_with_all_earlier_ones_in_any_order_of_ends(rows):
    nms = OnlineNms(NmsSettings(), rate_hz=1)
    proposals = [Instance(label, start, start + length, 1) for label, start, length in rows]
    expected = []
    for proposal in proposals:
        if all(len(nms.suppress([other, proposal])) == 2 for other in expected):
            expected.append(proposal)
    assert nms.commit(proposals, step=0) == expected


@pytest.mark.parametrize(
    ("first", "second", "survivors"),
    [
        ((0, 10), (7, 10), 2),  # an IoU of exactly 0.3
        ((0, 10), (6.9, 10), 1),
        ((0, 1), (0, 1), 2),  # the union counts as one second, which is 5 steps
        ((0, 2), (0, 2), 1),
    ],
)
def test_only_an_iou_above_the_threshold_suppresses(first, second, survivors):
    nms = OnlineNms(NmsSettings(nms_iou=0.3, min_union_s=1), rate_hz=5)
    assert len(nms.suppress([Instance(0, *first, 0.9), Instance(0, *second, 0.8)])) == survivors
