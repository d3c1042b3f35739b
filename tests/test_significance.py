"""The paired test, on scores whose true difference is known. comparison_simulation.py does the same with detections."""

import numpy as np
import pytest
from comparison_simulation import WORLDS, experiment
from scipy.stats import ttest_ind, ttest_rel

from ontal_bench.metrics.significance import Sample, paired_test

VIDEOS = 20
WEIGHTS = np.random.default_rng(0).multinomial(VIDEOS, np.full(VIDEOS, 1 / VIDEOS), 200) / VIDEOS


def sample(rng, seeds, seed_sd, video_sd, shift=0.0):
    """A score that is a mean over videos, with effects of the seed, of the video, and of the two together."""
    by_video = shift + rng.normal(0, seed_sd, (seeds, 1)) + rng.normal(0, video_sd, VIDEOS)
    by_video += rng.normal(0, 1, (seeds, VIDEOS))
    return Sample(by_video.mean(axis=1, keepdims=True), by_video @ WEIGHTS.T)


def share_significant(trials, seeds, seed_sds, video_sd, shift=0.0):
    rng = np.random.default_rng(1)
    significant = 0
    for _ in range(trials):
        ours = sample(rng, seeds, seed_sds[0], video_sd, shift)
        test = paired_test(ours, sample(rng, seeds, seed_sds[1], video_sd), VIDEOS)
        assert (test.p_value < 0.05) == (not test.interval[0] <= 0 <= test.interval[1])
        significant += test.p_value < 0.05
    return significant / trials


@pytest.mark.parametrize("seeds", [2, 3, 5])
@pytest.mark.parametrize(("seed_sds", "video_sd"), [((2, 2), 0), ((0, 0), 3), ((1, 1), 2), ((2, 0), 1)])
def test_equal_methods_are_rarely_called_different(seeds, seed_sds, video_sd):
    assert share_significant(400, seeds, seed_sds, video_sd) < 0.08


def test_a_difference_of_four_standard_errors_is_mostly_found():
    standard_error = np.sqrt(2 * (1 / 3 + 4 / VIDEOS + 1 / (3 * VIDEOS)))
    assert share_significant(200, 3, (1, 1), 2, shift=4 * standard_error) > 0.75


def test_a_much_better_detector_is_found():
    test = paired_test(*experiment(np.random.default_rng(0), WORLDS["both"], seeds=3, advantage=3), VIDEOS)
    assert test.value > 0 and test.p_value < 0.01


def test_without_draws_it_is_a_t_test():
    ours, base = np.array([3.0, 5, 9]), np.array([1.0, 2, 7])
    samples = Sample(ours[:, None], None), Sample(base[:, None], None)
    assert paired_test(*samples, VIDEOS).p_value == pytest.approx(ttest_ind(ours, base, equal_var=False).pvalue)
    assert paired_test(*samples, VIDEOS, same_weights=True).p_value == pytest.approx(ttest_rel(ours, base).pvalue)


def test_one_score_on_one_video_gives_no_p_value():
    test = paired_test(Sample(np.ones((1, 1)), np.ones((1, 9))), Sample(np.zeros((1, 1)), np.zeros((1, 9))), 1)
    assert (test.value, test.interval, test.p_value) == (1, None, None)
