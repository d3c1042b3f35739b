"""Non-maximum suppression on streams."""

from hypothesis import given
from hypothesis import strategies as st

from ontal_bench import Instance
from ontal_bench.methods.parts.nms import NmsSettings, OnlineNms


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(-50, 600), st.integers(1, 300), st.floats(0, 1)), max_size=40))
def test_nms_over_a_video_equals_plain_nms(rows):
    nms, proposals = OnlineNms(NmsSettings(), 1), [Instance(c, s, s + n, score) for c, s, n, score in rows]
    assert nms.suppress_video(proposals) == nms.suppress(proposals)


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 60), st.integers(-2, 40)), max_size=30))
def test_a_commit_is_compared_with_all_earlier_ones_in_any_order_of_ends(rows):
    nms, expected = OnlineNms(NmsSettings(), 1), []
    proposals = [Instance(label, start, start + length, 1) for label, start, length in rows]
    for proposal in proposals:
        expected += [proposal] * all(len(nms.suppress([other, proposal])) == 2 for other in expected)
    assert nms.commit(proposals, step=0) == expected
