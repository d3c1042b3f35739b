"""How often a fresh seed of a simulated detector lands within the interval that a leaderboard would give it.

`python tests/interval_simulation.py` prints the table in docs/comparing.md.
"""

import sys

import numpy as np
from comparison_simulation import VIDEOS, WORLDS, sample

from ontal_bench.metrics.significance import Sample, fresh_seed_margin

SEEDS = (1, 2, 3)


def coverage(world, trials):
    """In percent, for each of `SEEDS`. The fresh seed is tested on the same videos."""
    rng = np.random.default_rng(0)
    hits = []
    for _ in range(trials):
        skill_by_video = rng.normal(0, 0.5, len(VIDEOS)) + rng.normal(0, world.video_sd, len(VIDEOS))
        runs = sample(rng, skill_by_video, world.seed_sds[0], max(SEEDS) + 1)
        rows = [Sample(runs.scores[:seeds], runs.draws[:seeds]) for seeds in SEEDS]
        fresh = runs.scores[-1, 0]
        hits.append([abs(fresh - row.scores.mean()) <= fresh_seed_margin(row, len(VIDEOS)) for row in rows])
    return 100 * np.mean(hits, axis=0)


if __name__ == "__main__":
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    for name in ("mostly videos", "both", "mostly seeds"):
        print(name, coverage(WORLDS[name], trials).round(1), flush=True)
