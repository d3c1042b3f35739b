"""Per-frame AP, calibrated AP and the AP of action starts."""

from statistics import fmean

import numpy as np
import pytest

from ontal_bench import UserError
from ontal_bench.datasets.dataset import Clock
from ontal_bench.files.segments import Segments
from ontal_bench.metrics.steps import StepScores, calibrated_ap, frame_ap, start_ap

CLASSES = ["A", "B", "absent"]


def one_class(values, video="v"):
    return StepScores(video, Clock(1), np.array(values, dtype=float)[:, None])


def instances(*spans, video="v"):
    return Segments.from_rows((video, "A", *span) for span in spans)


def random_case(seed):
    rng = np.random.default_rng(seed)
    videos = [
        StepScores(name, Clock(rate_hz, clip_steps), rng.dirichlet([0.3] * 4, 60)[:, :3])
        for name, rate_hz, clip_steps in (("u", 2, 1), ("v", 3, 4), ("without instances", 1, 1))
    ]
    starts = rng.uniform(0, 24, 12)
    rows = [("uv"[index % 2], "AB"[index // 6], start, start + rng.uniform(1, 4)) for index, start in enumerate(starts)]
    return videos, rows


def covered(videos, rows):
    middles = [(one.video, one.clock.seconds(step + 0.5)) for one in videos for step in range(len(one.scores))]
    return np.array([any(row[0] == video and row[2] <= time < row[3] for row in rows) for video, time in middles])


@pytest.mark.parametrize("digits", [1, 9])
@pytest.mark.parametrize("seed", range(3))
def test_frame_ap_equals_scikit_learn(seed, digits):
    metrics = pytest.importorskip("sklearn.metrics")
    videos, rows = random_case(seed)
    videos = [StepScores(one.video, one.clock, one.scores.round(digits)) for one in videos]
    ambiguous = [("u", "Ambiguous", 3, 9)]
    kept = ~covered(videos, ambiguous)
    scores = np.concatenate([one.scores for one in videos])[kept]
    expected = {}
    for column, name in enumerate("AB"):
        labels = covered(videos, [row for row in rows if row[1] == name])[kept]
        expected[name] = 100 * metrics.average_precision_score(labels, scores[:, column])
    assert frame_ap(videos, CLASSES, Segments.from_rows(rows), Segments.from_rows(ambiguous)) == pytest.approx(expected)


def test_calibration_weighs_negatives_like_positives():
    # Ranked: hit, miss, hit, miss, miss, miss. Each of the four misses weighs a half.
    video = one_class([0.9, 0.7, 0.8, 0.1, 0.2, 0.3])
    assert frame_ap([video], ["A"], instances((0, 2)))["A"] == pytest.approx(100 * (1 + 2 / 3) / 2)
    assert calibrated_ap([video], ["A"], instances((0, 2)))["A"] == pytest.approx(100 * (1 + 2 / 2.5) / 2)


def test_equal_scores_are_calibrated_like_chance():
    assert calibrated_ap([one_class([0.5, 0.5])], ["A"], instances((0, 1)))["A"] == 75
    assert calibrated_ap([one_class([0.5] * 3000)], ["A"], instances((0, 300)))["A"] == pytest.approx(50.5, abs=0.5)


def test_a_start_may_take_only_its_nearest_true_start():
    # Starts at 2 and 4 s are both nearest to the true one at 3 s, so the one at 6 s stays free.
    video = one_class([0, 0, 0.9, 0, 0.8, 0, 0, 0])
    assert start_ap([video], ["A"], instances((3, 4), (6, 7)), [0.5, 5])["A"] == pytest.approx([0, 100 * 6 / 11])


def test_each_video_begins_in_background():
    videos = [one_class([0, 0.9], "u"), one_class([0.8, 0.8], "v")]
    truth = Segments.from_rows([("u", "A", 1, 2), ("v", "A", 0, 2), ("v", "A", 50, 60)])
    assert start_ap(videos, ["A"], truth, [0]) == {"A": [100]}


@pytest.mark.parametrize("seed", range(5))
def test_start_ap_equals_a_plain_loop(seed):
    videos, rows = random_case(seed)
    last_s = {one.video: one.clock.seconds(len(one.scores) - 1) for one in videos}
    found = start_ap(videos, CLASSES, Segments.from_rows(rows), [0.4])
    assert list(found) == ["A", "B"]
    for column, name in enumerate("AB"):
        true_starts = [(row[0], row[2]) for row in rows if row[1] == name and row[2] <= last_s[row[0]]]
        starts = []
        for one in videos:
            best = [None, *np.column_stack([one.scores, 1 - one.scores.sum(1)]).argmax(1)]
            steps = [step for step in range(len(one.scores)) if best[step + 1] == column != best[step]]
            starts += [(one.scores[step, column], one.video, one.clock.seconds(step)) for step in steps]
        taken, curve = set(), []
        for rank, (_, video, time) in enumerate(sorted(starts, reverse=True), 1):
            distance, nearest = min(((abs(t - time), (v, t)) for v, t in true_starts if v == video), default=(9, None))
            if distance <= 0.4:
                taken.add(nearest)
            curve.append((len(taken) / len(true_starts), len(taken) / rank))
        points = [max((p for recall, p in curve if recall >= tenths / 10), default=0) for tenths in range(11)]
        assert found[name] == pytest.approx([100 * fmean(points)])


@pytest.mark.parametrize("metric", [frame_ap, calibrated_ap, start_ap])
def test_unusable_step_scores_are_refused(metric):
    for videos, classes, cause in (
        ([one_class([np.nan])], ["A"], "finite"),
        ([one_class([1])], ["A", "B"], "shape"),
        ([one_class([1])], ["B"], "no column"),
        ([one_class([1])] * 2, ["A"], "once"),
    ):
        with pytest.raises(UserError, match=cause):
            metric(videos, classes, instances((0, 1)))
