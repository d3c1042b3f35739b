"""The fast evaluator against worked cases, and against a brute-force one."""

import random
from itertools import groupby, permutations, product
from statistics import fmean

import numpy as np
import pytest
from helpers import write_annotations, write_predictions
from hypothesis import given
from hypothesis import strategies as st

from ontal_bench import UserError, evaluate
from ontal_bench.files.segments import Detections, Segments
from ontal_bench.metrics.bootstrap import weighted_maps
from ontal_bench.metrics.f1 import hungarian_hits
from ontal_bench.metrics.intervals import Intervals, order_by
from ontal_bench.metrics.matching import Matcher
from ontal_bench.metrics.precision import class_rankings
from ontal_bench.metrics.repeats import repeats_earlier
from ontal_bench.metrics.scores import score

A, MISS = ("v", "A", 0, 10), ("v", "A", 50, 60)
B = ("v", "B", 20, 30)
NAN = float("nan")
# The cases on which published evaluators disagree: truth, detections, our mAP at 0.5. docs/scoring.md lists them.
SMALL_CASES = {
    "duplicate ground truth": ([A, A], [(*A, 0.9)], 50),
    "tIoU exactly at threshold": ([A], [("v", "A", 0, 5, 0.9)], 100),
    "unknown predicted label": ([A], [(*A, 0.9), ("v", "Z", 0, 1, 0.1)], 100),
    "class without predictions": ([A, B], [(*A, 0.9)], 50),
    "no predictions at all": ([A], [], 0),
    "zero-length ground truth": ([A, ("v", "A", 20, 20)], [(*A, 0.9)], 50),
    "0.5 ms ground truth": ([A, ("v", "A", 20, 20.0005)], [(*A, 0.9)], 50),
    "zero-length prediction far from zero-length ground truth": ([("v", "A", 20, 20), A], [("v", "A", 50, 50, 0.9)], 0),
    "reversed prediction": ([A], [("v", "A", 10, 0, 0.9)], 0),
    "reversed prediction of equal length elsewhere": ([A], [("v", "A", 60, 50, 0.9)], 0),
    "NaN boundary": ([A], [("v", "A", NAN, NAN, 0.9)], None),
    "NaN score": ([A], [(*A, 0.9), (*MISS, NAN)], None),
    "prediction in video absent from ground truth": ([A], [("w", "A", 0, 10, 0.95), (*A, 0.9)], 50),
    "tie, hit listed first": ([A], [(*A, 0.9), (*MISS, 0.9)], 75),
    "tie, hit listed last": ([A], [(*MISS, 0.9), (*A, 0.9)], 75),
    "higher score overlaps less": ([A], [("v", "A", 0, 7, 0.9), (*A, 0.8)], 100),
    "interpolation (miss, hit, hit)": (
        [A, ("v", "A", 20, 30)],
        [(*MISS, 0.95), (*A, 0.9), ("v", "A", 20, 30, 0.8)],
        200 / 3,
    ),
    "class absent from split shifts ids": ([B], [(*MISS, 0.95), (*B, 0.9)], 100),
}


def evaluate_rows(folder, truth, detections, **options):
    return evaluate(
        write_annotations(folder / "a.json", truth), write_predictions(folder / "p.json", detections), **options
    )


@pytest.mark.parametrize("case", SMALL_CASES)
def test_small_cases_have_the_documented_answer(tmp_path, pytestconfig, case):
    truth, detections, expected = SMALL_CASES[case]
    if expected is None:
        with pytest.raises(UserError, match="finite"):
            evaluate_rows(tmp_path, truth, detections)
    else:
        assert evaluate_rows(tmp_path, truth, detections, tiou=[0.5])["average_map"] == pytest.approx(expected)
    answer = "refused" if expected is None else f"{expected:.3g}"
    assert f"| {case} | {answer} |" in (pytestconfig.rootpath / "docs" / "scoring.md").read_text()


def test_waiting_is_right_online_but_misses_the_deadlines(tmp_path):
    result = evaluate_rows(tmp_path, [A], [(*A, 0.9, 12)])
    assert result["average_map"] == 100
    assert result["map_within"] == {"1": 0, "2": 100, "5": 100}
    assert result["mean_delay_s"] == 2


def test_a_revised_answer_does_not_replace_the_first_word(tmp_path):
    result = evaluate_rows(tmp_path, [A], [("v", "A", 0, 16, 0.2, 10), ("v", "A", 0, 12, 0.9, 11)], tiou=[0.7])
    assert (result["average_map"], result["map_within"]["5"]) == (100, 0)


def test_a_late_detection_leaves_its_instance_to_a_timely_one(tmp_path):
    result = evaluate_rows(tmp_path, [A], [(*A, 0.9, 99), ("v", "A", 0, 6, 0.5, 9)], tiou=[0.5])
    assert result["map_within"]["5"] == 50


def test_offline_detections_have_no_online_scores(tmp_path):
    result = evaluate_rows(tmp_path, [A], [(*A, 0.9)])
    assert result["map_within"] is None and result["mean_delay_s"] is None


def test_f1_ignores_labels(tmp_path):
    result = evaluate_rows(tmp_path, [A, B], [("v", "Z", 0, 10, 0.9), (*MISS, 0.9), (*B, 0.1)])
    assert (result["f1"], result["recall"], result["detections_per_instance"]) == (80, 100, 1.5)


def test_paired_comparison_separates_a_better_detector(tmp_path):
    truth = [(f"v{index}", "A", 0, 10) for index in range(30)]
    worse = write_predictions(tmp_path / "worse.json", [(*row, 0.5, 11) for row in truth[:10]])
    result = evaluate_rows(tmp_path, truth, [(*row, 0.5, 11) for row in truth[:25]], compare=worse)
    low, high = result["bootstrap"]["average_map"]
    assert 60 < low < result["average_map"] < high <= 100
    for paired in (result["comparison"]["average_map"], result["comparison"]["ranking_map"]):
        assert paired["difference"] == pytest.approx(50)
        assert 0 < paired["interval"][0] < 50 < paired["interval"][1] and paired["p_value"] < 0.01
    same = evaluate(tmp_path / "a.json", worse, compare=worse)["comparison"]["average_map"]
    assert same == {"difference": 0, "interval": [0, 0], "p_value": 1}


def plain_iou(a, b):
    intersection = min(a[3], b[3]) - max(a[2], b[2])
    return intersection / ((a[3] - a[2]) + (b[3] - b[2]) - intersection) if intersection > 0 else 0


def walk_down(instances, ranking, tiou, deadline=None, ignored=()):
    """One class in one order: plain AP, budgeted AP, and the delays of the true positives."""
    free, outcomes, delays = list(instances), [], []
    for d in ranking:
        near = [t for t in free if t[0] == d[0] and plain_iou(d, t) >= tiou]
        near = [t for t in near if deadline is None or d[5] - t[3] <= deadline]
        if near:
            best = max(near, key=lambda t, d=d: (plain_iou(d, t), t))
            free.remove(best)
            delays.append(d[5] - best[3])
        if near or not any(stretch[0] == d[0] and plain_iou(d, stretch) for stretch in ignored):
            outcomes.append(bool(near))

    def area(outcomes):
        curve = [fmean(outcomes[: rank + 1]) for rank in range(len(outcomes))]
        return 100 * sum(max(curve[rank:]) for rank, hit in enumerate(outcomes) if hit) / len(instances)

    return area(outcomes), area(outcomes[: len(instances)]), delays


def by_class(truth, detections):
    for label in sorted({row[1] for row in truth}):
        ranking = sorted((d for d in detections if d[1] == label), key=lambda d: (-d[4], d[5], d[2], d[3]))
        yield [row for row in truth if row[1] == label], ranking


def brute_force(truth, detections, tiou, deadline=None, ignored=()):
    """Plain and budgeted mAP, as means over every order of the ties."""
    per_class = []
    for instances, ranking in by_class(truth, detections):
        if deadline is not None:
            log = sorted(ranking, key=lambda d: d[5])
            fresh = [d for i, d in enumerate(log) if not any(e[0] == d[0] and plain_iou(d, e) > 0.7 for e in log[:i])]
            ranking = sorted(fresh, key=lambda d: -d[4])
        orders = product(*(permutations(tie) for _, tie in groupby(ranking, key=lambda d: d[4])))
        areas = [walk_down(instances, sum(order, ()), tiou, deadline, ignored)[:2] for order in orders]
        per_class.append(np.mean(areas, axis=0))
    return np.mean(per_class, axis=0)


# Small grids make ties, duplicates, reversed segments and exact thresholds common.
times, videos, labels = st.integers(0, 12).map(float), st.sampled_from("uv"), st.sampled_from("AB")
truths = st.lists(
    st.tuples(videos, labels, times, times).map(lambda r: (*r[:2], *sorted(r[2:]))), min_size=1, max_size=8
)
detection_rows = st.tuples(videos, labels, times, times, st.integers(-2, 3).map(float), times)
few_tied = st.lists(detection_rows, max_size=6)
untied = st.lists(detection_rows, max_size=25).map(lambda rows: [(*r[:4], -i, r[5]) for i, r in enumerate(rows)])


def matcher_for(truth, detections, ignored=()):
    known = [d for d in detections if d[1] in {row[1] for row in truth}]
    return Matcher(Segments.from_rows(truth), Detections.from_rows(known), Segments.from_rows(ignored))


def fast(truth, detections, ignored=()):
    return score(matcher_for(truth, detections, ignored), Detections.from_rows(detections), [0.3, 0.5, 0.7], [0, 2])


def assert_equals_brute_force(truth, detections, ignored):
    scores = fast(truth, detections, ignored)
    plain, budgeted = np.transpose([brute_force(truth, detections, t, None, ignored) for t in scores.tiou])
    assert scores.map == pytest.approx(plain)
    assert scores.budgeted_map == pytest.approx(fmean(budgeted))
    for key in scores.map_within:
        expected = np.mean([brute_force(truth, detections, t, int(key), ignored) for t in scores.tiou], axis=0)
        assert [scores.map_within[key], scores.budgeted_map_within[key]] == pytest.approx(expected)
    delays = [delay for one in by_class(truth, detections) for delay in walk_down(*one, 0.5)[2]]
    assert scores.mean_delay_s == (pytest.approx(fmean(delays)) if delays else None)


@given(truths, few_tied | untied, st.just([]) | truths)
def test_scores_equal_brute_force(truth, detections, ignored):
    assert_equals_brute_force(truth, detections, ignored)


@pytest.mark.parametrize("seed", range(12))
def test_tied_detections_that_compete_for_instances_get_the_exact_mean(seed):
    rng = random.Random(seed)
    truth = [("v", "A", start, start + rng.randint(3, 6)) for start in rng.choices(range(6), k=3)]
    detections = [
        ("v", "A", start, start + rng.randint(2, 7), score, rng.randint(4, 12))
        for start, score in zip(rng.choices(range(7), k=7), [1, 1, 1, 1, 0, 0, 2], strict=True)
    ]
    assert_equals_brute_force(truth, detections, [("v", "A", 8, 9)] if seed % 2 else [])


@given(truths, st.lists(detection_rows, max_size=25), st.randoms())
def test_row_order_never_changes_a_score(truth, detections, rng):
    assert fast(truth, detections) == fast(rng.sample(truth, len(truth)), rng.sample(detections, len(detections)))


@given(truths, untied, st.integers(0, 3), st.booleans())
def test_a_video_weight_equals_repeating_the_video(truth, detections, copies, budgeted):
    def with_copies(rows):
        others = [row for row in rows if row[0] != "u"]
        return others + [(f"u{copy}", *row[1:]) for row in rows if row[0] == "u" for copy in range(copies)]

    matcher = matcher_for(truth, detections)
    weights = np.array([[copies if video == "u" else 1.0 for video in matcher.videos]])
    [weighted] = weighted_maps(list(class_rankings(matcher, [0.5], None)), weights, budgeted)
    areas = [walk_down(*one, 0.5)[budgeted] for one in by_class(with_copies(truth), with_copies(detections))]
    assert weighted == pytest.approx(fmean(areas) if areas else NAN, nan_ok=True)


@pytest.mark.parametrize("seed", range(30))
def test_hungarian_hits_equal_trying_every_assignment(seed):
    rng = random.Random(seed)
    truth, found = ([("v", "A", s := rng.uniform(0, 9), s + rng.uniform(1, 6)) for _ in range(n)] for n in (4, 5))
    best = max(permutations(found, 4), key=lambda chosen: sum(map(plain_iou, truth, chosen)))
    expected = sum(plain_iou(a, b) >= 0.5 for a, b in zip(truth, best, strict=True))
    many = [
        Segments.from_rows((f"v{copy}", *row[1:]) for copy in range(100) for row in side) for side in (truth, found)
    ]
    assert hungarian_hits(*many) == 100 * expected


@pytest.mark.parametrize("seed", range(5))
def test_repeats_in_a_crowd_equal_comparing_all_with_all(seed):
    rng = np.random.default_rng(seed)
    starts, groups, rank = rng.uniform(0, 30, 300), rng.integers(2, size=300), rng.permutation(300)
    ends = starts + rng.lognormal(1, 1, 300)
    rows = list(zip(groups, rank, starts, ends, strict=True))
    expected = [any(e[0] == d[0] and e[1] < d[1] and plain_iou(d, e) > 0.7 for e in rows) for d in rows]
    assert repeats_earlier(Intervals(groups, starts, ends), rank).tolist() == expected


def test_the_fast_order_equals_lexsort_for_large_groups_and_ties():
    rng = np.random.default_rng(0)
    group, value, last = 40_000 * rng.integers(5, size=500), rng.integers(50, size=500) / 2, rng.permutation(500)
    assert order_by(group, value, last).tolist() == np.lexsort((last, value, group)).tolist()
