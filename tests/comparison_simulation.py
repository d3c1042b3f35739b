"""Simulated detectors whose true difference is known, for checking the paired test from detections to p-value.

`python tests/comparison_simulation.py` prints the table in docs/comparing.md.
"""

import sys
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ontal_bench.files.segments import Detections, Segments
from ontal_bench.metrics.matching import Matcher
from ontal_bench.metrics.precision import average_precisions
from ontal_bench.metrics.reweighting import VideoDraws
from ontal_bench.metrics.significance import Sample, paired_test

VIDEOS = [f"v{index:02}" for index in range(20)]
INSTANCES_PER_VIDEO = 8
VIDEO = np.arange(len(VIDEOS)).repeat(INSTANCES_PER_VIDEO)
START_S = 10.0 * np.arange(len(VIDEO))
TRUTH = Segments.from_columns(np.array(VIDEOS)[VIDEO].tolist(), ["a", "b"] * (len(VIDEO) // 2), START_S, START_S + 5)
DRAWS = VideoDraws(VIDEOS, 200)


class World(NamedTuple):
    """Standard deviations of the log odds that a detection is right."""

    seed_sds: tuple[float, float]  # of each method
    video_sd: float  # of how well a video suits one method, whatever the seed


WORLDS = {
    "mostly seeds": World((0.5, 0.5), 0.0),
    "mostly videos": World((0.0, 0.0), 1.0),
    "both": World((0.25, 0.25), 0.7),
    "one unsteady method": World((0.6, 0.0), 0.0),
}


def sample(rng, skill_by_video, seed_sd, seeds):
    scores = []
    draws = []
    for _ in range(seeds):
        is_right = rng.random(len(VIDEO)) < expit(skill_by_video[VIDEO] + rng.normal(0, seed_sd))
        start_s = START_S + np.where(is_right, 0, 4)
        confidence = rng.normal(is_right, 1)
        matcher = Matcher(TRUTH, Detections(TRUTH.video, TRUTH.label, start_s, start_s + 5, confidence))
        scores.append([average_precisions(matcher, [0.5]).budgeted.mean()])
        draws.append(DRAWS.average_map(matcher, [0.5], None, budgeted=True))
    return Sample(np.array(scores), np.array(draws))


def experiment(rng, world, seeds, advantage):
    """Two methods on new videos. Skills are symmetric about even odds, so no advantage means equal hit rates."""
    difficulty = rng.normal(0, 0.5, len(VIDEOS))
    samples = []
    for seed_sd, shift in zip(world.seed_sds, (advantage / 2, -advantage / 2), strict=True):
        skill_by_video = shift + difficulty + rng.normal(0, world.video_sd, len(VIDEOS))
        samples.append(sample(rng, skill_by_video, seed_sd, seeds))
    return samples


def share_significant(world, seeds, advantage, trials):
    """In percent: by the paired test, and by one that sees only the videos' noise."""
    rng = np.random.default_rng(0)
    p_values = []
    for _ in range(trials):
        samples = experiment(rng, world, seeds, advantage)
        pooled = [Sample(one.scores.mean(axis=0)[None], one.draws.mean(axis=0)[None]) for one in samples]
        p_values.append([paired_test(*pair, len(VIDEOS)).p_value for pair in (samples, pooled)])
    return 100 * (np.array(p_values) < 0.05).mean(axis=0)


if __name__ == "__main__":
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    for name, world in WORLDS.items():
        for seeds in (1, 2, 3, 5):
            false, false_by_videos = share_significant(world, seeds, 0.0, trials)
            found, _ = share_significant(world, seeds, 1.0, trials // 4)
            print(f"{name}, {seeds} seeds: false {false:.1f}% ({false_by_videos:.1f}%), found {found:.0f}%", flush=True)
