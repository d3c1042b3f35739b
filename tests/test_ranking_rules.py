"""What keeps a ranking honest: the budget, the tie rule, true emission times, and bounded work."""

import tracemalloc

import numpy as np
import pytest
from helpers import write_annotations, write_predictions

from ontal_bench import UserError, evaluate
from ontal_bench.files.segments import Detections, Segments
from ontal_bench.metrics import f1, pairs, ties
from ontal_bench.metrics.intervals import Intervals
from ontal_bench.metrics.matching import Matcher
from ontal_bench.metrics.precision import average_precisions
from ontal_bench.metrics.scores import score

TRUTH = [("v", "A", 0, 10), ("v", "A", 20, 30)]


def evaluate_rows(folder, detections, truth=TRUTH, bootstrap=0, **facts):
    annotations = write_annotations(folder / "a.json", truth, **facts)
    return evaluate(annotations, write_predictions(folder / "p.json", detections), bootstrap=bootstrap)


def test_padding_raises_map_but_not_the_budgeted_map(tmp_path):
    honest = [("v", "A", 0, 10, 0.9, 10), ("v", "A", 50, 60, 0.8, 60)]
    before = evaluate_rows(tmp_path, honest)
    after = evaluate_rows(tmp_path, [*honest, ("v", "A", 20, 30, 0.01, 30)], bootstrap=3)
    assert (before["map_within"]["5"], after["map_within"]["5"]) == pytest.approx((50, 250 / 3))
    assert after["budgeted_map"] == before["budgeted_map"] == 50
    assert after["budgeted_map_within"] == before["budgeted_map_within"] == {"1": 50, "2": 50, "5": 50}
    assert after["bootstrap"]["ranking_map"] == [50, 50] and after["protocol"]["version"] == 2


def test_repeats_are_dropped_before_they_use_up_the_budget(tmp_path):
    result = evaluate_rows(tmp_path, [("v", "A", 0, 10, 0.9, 10), ("v", "A", 0, 9, 0.8, 11), (*TRUTH[1], 0.1, 30)])
    assert (result["budgeted_map"], result["budgeted_map_within"]["5"]) == (50, 100)


def test_one_score_for_everything_does_not_get_round_the_budget(tmp_path):
    guesses = [("v", "A", start, start + 10, 1) for start in range(0, 1000, 10)]
    result = evaluate_rows(tmp_path, guesses, TRUTH[:1])
    assert result["budgeted_map"] == pytest.approx(1) and result["budgeted_map_within"] is None


def test_sampled_orders_come_within_the_promised_distance_of_all_orders(monkeypatch):
    rng = np.random.default_rng(0)
    truth = Segments.from_rows(("v", "A", start, start + 6) for start in (0, 3, 20, 40))
    starts = [1, 2, 19, 41, 0, 21, *rng.uniform(60, 90, 6)]
    scores = [1, 1, 1, 0, 0, 0, 1, 1, 1, 0, 0, 0]
    rows = [("v", "A", start, start + 6, score, 0) for start, score in zip(starts, scores, strict=True)]
    matcher = Matcher(truth, Detections.from_rows(rows).offline())
    exact = average_precisions(matcher, [0.5])
    monkeypatch.setattr(ties, "EXACT_CELLS", 0)
    sampled = average_precisions(matcher, [0.5])
    assert 0 < np.abs(np.subtract(sampled, exact)).max() < 0.05


@pytest.mark.parametrize(
    ("emitted_s", "facts", "cause"),
    [
        (-0.5, {}, "before the video starts"),
        (300, {"duration": 100}, "far past its end at 100 s"),
        (300, {"fps": 30, "frame": 3000}, "far past its end at 100 s"),
        (10_000, {}, "no duration"),
    ],
)
def test_impossible_emission_times_are_refused(tmp_path, emitted_s, facts, cause):
    with pytest.raises(UserError, match=cause):
        evaluate_rows(tmp_path, [(*TRUTH[0], 0.9, emitted_s)], **facts)


@pytest.mark.parametrize(
    ("detection", "facts"),
    [
        pytest.param((20, 500, 0.1, 25), {"duration": 30}, id="an end in the future"),
        pytest.param((20, 30, 0.1, 36), {"duration": 30}, id="features that outlast the video"),
        pytest.param((20, 30, 0.1, 31), {"duration": 5}, id="instances past the stated duration"),
        pytest.param((9000, 9010, 0.1, 9011), {}, id="a long video of unknown length"),
    ],
)
def test_possible_emission_times_are_scored(tmp_path, detection, facts):
    assert evaluate_rows(tmp_path, [(*TRUTH[0], 0.9, 10), ("v", "A", *detection)], **facts)["map_within"]["1"] >= 50


def long_and_short(count, instances, seed=0):
    """One video, whose detections have any length from a second to the whole of it."""
    rng = np.random.default_rng(seed)
    length_s = 10 * instances
    truth = Segments.from_rows(("v", "A", start, start + rng.uniform(2, 15)) for start in range(0, length_s, 10))
    starts = rng.uniform(0, length_s, count)
    ends = starts + length_s ** rng.random(count)
    return truth, Detections.from_columns(["v"] * count, ["A"] * count, starts, ends, rng.random(count), ends)


@pytest.mark.parametrize("min_iou", [0, 0.05, 0.3, 0.5, 1])
def test_pairs_of_long_detections_equal_comparing_all_with_all(min_iou):
    sides = [
        Intervals(np.arange(len(side)) % 2, side.start_s.round(), side.end_s.round())
        for side in long_and_short(3000, 600)
    ]
    instances, detections = sides
    iou = Intervals(*(column[:, None] for column in detections)).iou(instances)
    expected = (iou >= min_iou) & (iou > 0) & (detections.group[:, None] == instances.group)
    found = pairs.overlapping_pairs(detections, instances, min_iou)
    assert sorted(zip(found.detection, found.instance, strict=True)) == list(zip(*expected.nonzero(), strict=True))
    if not min_iou:
        assert pairs.overlap_counts(detections, instances).tolist() == expected.sum(axis=1).tolist()


def test_leaving_out_slight_overlaps_keeps_the_hungarian_hits(monkeypatch):
    truth, detections = long_and_short(1500, 300)
    exact = f1.hungarian_hits(truth, detections)
    monkeypatch.setattr(f1, "EXACT_PAIRS", 0)
    assert f1.hungarian_hits(truth, detections) == exact > 0


def test_long_detections_need_no_memory_for_each_instance_that_they_span():
    truth, detections = long_and_short(20_000, 4000)  # six million overlaps
    tracemalloc.start()
    score(Matcher(truth, detections), detections, [0.3], [5])
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 50e6


def test_a_ground_truth_of_thousands_of_copies_is_refused(tmp_path):
    with pytest.raises(UserError, match="overlap in over"):
        evaluate_rows(tmp_path, [(*TRUTH[0], 0.5)] * 3000, TRUTH[:1] * 3000)
