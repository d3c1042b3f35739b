"""Average precision, with and without the budget of as many detections as there are true instances."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ontal_bench.files.segments import Floats
from ontal_bench.metrics.intervals import Indices, Mask
from ontal_bench.metrics.matching import PAIR_BITS, PLACE_SHIFT, UNCLAIMED, Matcher, winning_claims
from ontal_bench.metrics.pairs import Pairs
from ontal_bench.metrics.ties import Ties

DEADLINE_SLACK_S = 1e-9  # times on a grid of steps often meet a deadline exactly, give or take rounding
MANY_CURVES = 256  # from here on, a loop over ranks is faster than NumPy's accumulate


class Precisions(NamedTuple):
    """AP in percent. Each is (thresholds, classes)."""

    plain: Floats
    budgeted: Floats


@dataclass(frozen=True)
class Ranking:
    """One class's detections by falling score, without those that were dropped as repeats."""

    video: Indices  # per detection
    instance_video: Indices  # per true instance
    ties: Ties  # it lists the contenders: the detections that may be hits
    excused: Mask  # per contender: if it is unmatched, it does not count
    pairs_by_tiou: list[Pairs]  # they number the contenders, and this class's instances


def class_rankings(matcher: Matcher, tious: Sequence[float], deadline_s: float | None) -> Iterator[Ranking]:
    """A ranking for each of `matcher.classes`."""
    pairs = matcher.pairs(min(tious))
    dropped = np.zeros(len(matcher.detections), bool)
    if deadline_s is not None:
        dropped = matcher.repeats
        in_time = matcher.delays_s(pairs) <= deadline_s + DEADLINE_SLACK_S
        pairs = pairs.take(in_time & ~dropped[pairs.detection])
    pairs_by_tiou = [_open_pairs(matcher, pairs.take(pairs.iou >= tiou)) for tiou in tious]
    is_contender = np.zeros(len(dropped), bool)
    for open_pairs in pairs_by_tiou:
        is_contender[open_pairs.detection] = True
    is_ranked = is_contender | ~(dropped | matcher.excused)

    labels = np.arange(len(matcher.classes) + 1)
    detection_bounds = matcher.label.searchsorted(labels)
    instance_bounds = matcher.truth_label.searchsorted(labels)
    for label in range(len(matcher.classes)):
        first_row, stop_row = detection_bounds[label : label + 2]
        first_instance, stop_instance = instance_bounds[label : label + 2]
        rows = first_row + np.flatnonzero(is_ranked[first_row:stop_row])
        contenders = np.flatnonzero(is_contender[rows])
        contender_rows = rows[contenders]

        own_pairs = []
        for open_pairs in pairs_by_tiou:
            own = open_pairs.take(slice(*open_pairs.detection.searchsorted([first_row, stop_row])))
            own_pairs.append(Pairs(contender_rows.searchsorted(own.detection), own.instance - first_instance, own.iou))
        yield Ranking(
            video=matcher.video[rows],
            instance_video=matcher.truth_video[first_instance:stop_instance],
            ties=Ties(matcher.detections.score[rows], contenders, seed=label),
            excused=matcher.excused[contender_rows],
            pairs_by_tiou=own_pairs,
        )


def _open_pairs(matcher: Matcher, pairs: Pairs) -> Pairs:
    """Without those that no order can match: an instance is gone once a detection that likes it best had its turn."""
    score = matcher.detections.score[pairs.detection]
    is_best = np.diff(pairs.detection, prepend=-1) != 0
    gone_below = np.full(len(matcher.truth), -np.inf)
    np.maximum.at(gone_below, pairs.instance[is_best], score[is_best])
    return pairs.take(score >= gone_below[pairs.instance])


def average_precisions(matcher: Matcher, tious: Sequence[float], deadline_s: float | None = None) -> Precisions:
    """The area under each class's precision envelope, as a mean over the orders of tied detections."""
    per_class = []
    for ranking in class_rankings(matcher, tious, deadline_s):
        per_class.append(ranking.ties.mean(partial(_areas, ranking), len(matcher.classes)))
    return Precisions(*np.stack(per_class, axis=-1))


def envelope_area(precision: Floats, hits: Floats | Mask) -> Floats:
    """Sum each hit's best precision from there on. Both are (ranks, curves), and precision is 0 where there is no hit.

    Either way adds from the last rank to the first. Unlike `sum`, that gives the same digits on every processor.
    """
    if precision.shape[1] < MANY_CURVES:
        envelope = np.maximum.accumulate(precision[::-1])
        return (envelope * hits[::-1]).cumsum(axis=0)[-1]
    best = np.zeros(precision.shape[1])
    area = np.zeros(precision.shape[1])
    for precision_at_rank, hits_at_rank in zip(precision[::-1], hits[::-1], strict=True):
        np.maximum(best, precision_at_rank, out=best)
        area += best * hits_at_rank
    return area


def _areas(ranking: Ranking, places: Indices) -> Floats:
    """From the contenders' places (orders, contenders) to plain and budgeted AP, (orders, 2, thresholds)."""
    instances = len(ranking.instance_video)
    areas = np.zeros((len(places), 2, len(ranking.pairs_by_tiou)))
    for index, pairs in enumerate(ranking.pairs_by_tiou):
        if not pairs.iou.size:
            continue
        claims = np.sort(winning_claims(pairs, places, instances))  # the hits by place, then the unclaimed
        most_hits = (claims.min(axis=0) != UNCLAIMED).sum()
        claims = np.ascontiguousarray(claims[:, :most_hits].T)  # (hits, orders)
        is_hit = claims != UNCLAIMED
        counted = (claims >> PLACE_SHIFT) + 1  # detections down to each hit
        if ranking.excused.any():
            counted -= _excused_misses_above(ranking, pairs, places, claims.T).T

        precision = np.arange(1.0, most_hits + 1)[:, None] / counted
        # Matching goes down the ranking, so cutting it at the budget changes nothing above the cut.
        in_budget = is_hit & (counted <= instances)
        areas[:, 0, index] = envelope_area(precision * is_hit, is_hit)
        areas[:, 1, index] = envelope_area(precision * in_budget, in_budget)
    return 100 * areas / instances


def _excused_misses_above(ranking: Ranking, pairs: Pairs, places: Indices, claims: Indices) -> Indices:
    """For each hit, how many excused contenders above it are unmatched. It means nothing where there is no hit."""
    # One sorted list serves all orders, each in a range of its own.
    order_offsets = np.arange(len(places))[:, None] << PLACE_SHIFT
    excused_places = np.sort((places[:, ranking.excused] + order_offsets).ravel())
    excused_so_far = excused_places.searchsorted((claims >> PLACE_SHIFT) + order_offsets, side="right")
    excused_so_far -= excused_places.searchsorted(order_offsets)
    is_excused_hit = ranking.excused[pairs.detection.take(claims & PAIR_BITS, mode="clip")]
    return excused_so_far - is_excused_hit.cumsum(axis=1)
