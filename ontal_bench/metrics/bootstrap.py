"""Average mAP on resampled videos."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from ontal_bench.files.segments import Floats
from ontal_bench.metrics.intervals import Indices, ranks
from ontal_bench.metrics.matching import PLACE_SHIFT, UNCLAIMED, Matcher, winning_claims
from ontal_bench.metrics.pairs import Pairs
from ontal_bench.metrics.precision import Ranking, class_rankings, envelope_area

RESAMPLING_CELLS = 4_000_000  # resamples times instances or videos that are held at once
TIE_ORDERS = 4  # each draw is a mean over this many orders of tied detections


def resampled_maps(
    matcher: Matcher,
    tious: Sequence[float],
    deadline_s: float | None,
    budgeted: bool,
    videos: Sequence[str],
    resamples: int,
    seed: int,
) -> tuple[float, Floats]:
    """Average mAP with every video once, and of each bootstrap draw from `videos`.

    Equal videos and seed give equal draws. Detections in other videos are false in every draw. A draw without
    instances is NaN.
    """
    rankings = list(class_rankings(matcher, tious, deadline_s))
    column_of = {video: index for index, video in enumerate(videos)}
    columns = [column_of.get(video, len(videos)) for video in matcher.videos]
    batch = max(1, RESAMPLING_CELLS // max(len(matcher.truth), len(matcher.videos), len(videos)))
    generator = np.random.default_rng(seed)
    chances = np.full(len(videos), 1 / len(videos))

    draws = []
    for done in range(0, resamples, batch):
        counts = generator.multinomial(len(videos), chances, min(batch, resamples - done))
        weights = np.column_stack([counts, np.ones(len(counts))])  # the last column is for all other videos
        draws.append(weighted_maps(rankings, weights[:, columns], budgeted))
    [whole] = weighted_maps(rankings, np.ones((1, len(columns))), budgeted)
    return float(whole), np.concatenate(draws)


def weighted_maps(rankings: Sequence[Ranking], video_weights: Floats, budgeted: bool) -> Floats:
    """Average mAP for each row of `video_weights` (draws, videos), which says how often each video counts."""
    weights = np.ascontiguousarray(video_weights.T)  # (videos, draws)
    total = np.zeros(len(video_weights))
    classes_present = np.zeros(len(video_weights))
    for ranking in rankings:
        instances = weights[ranking.instance_video].sum(axis=0)
        budget = instances if budgeted else np.full(len(instances), np.inf)
        orders = ranking.ties.some_orders(TIE_ORDERS)
        area = np.zeros(len(video_weights))
        for places in orders:
            for pairs in ranking.pairs_by_tiou:
                area += _weighted_area(ranking, pairs, places, weights, budget)
        total += 100 * area / (len(orders) * len(ranking.pairs_by_tiou) * instances.clip(min=1))
        classes_present += instances > 0
    return total / np.where(classes_present > 0, classes_present, np.nan)


def _weighted_area(ranking: Ranking, pairs: Pairs, places: Indices, weights: Floats, budget: Floats) -> Floats:
    """The copies of a detection stand next to each other, and the budget may cut between them."""
    if not pairs.iou.size:
        return np.zeros(len(budget))
    contender_places = places[ranking.ties.contenders]
    [claims] = winning_claims(pairs, contender_places[None], len(ranking.instance_video))
    hit_places = np.sort(claims[claims != UNCLAIMED] >> PLACE_SHIFT)
    video_at = ranking.video[ranks(places)]

    is_counted = np.ones(len(places), bool)
    is_counted[contender_places[ranking.excused]] = False
    is_counted[hit_places] = True
    counted_places = np.flatnonzero(is_counted[: hit_places[-1] + 1])
    # (hits, videos): the detections from after one hit down to the next. Whole numbers, so sums are exact.
    cells = (hit_places.searchsorted(counted_places), video_at[counted_places])
    between_hits = csr_array((np.ones(len(counted_places)), cells), shape=(len(hit_places), len(weights)))

    counted = (between_hits @ weights).cumsum(axis=0)  # (hits, draws)
    over_budget = (counted - budget).clip(min=0)
    hits = (weights[video_at[hit_places]] - over_budget).clip(min=0)
    precision = hits.cumsum(axis=0) / (counted - over_budget).clip(min=1)
    return envelope_area(precision * (hits > 0), hits)
