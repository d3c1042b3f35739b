"""Why detections are wrong and instances are missed, at tIoU 0.5."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ontal_bench.metrics.intervals import Indices, Intervals, Mask
from ontal_bench.metrics.matching import Matcher
from ontal_bench.metrics.pairs import Pairs, overlapping_pairs

MATCH_IOU = 0.5
NEAR_IOU = 0.1
KINDS = ("correct", "duplicate", "class", "boundary", "background")
FATES = ("correct", "class", "boundary", "missed")
NO_CLASS = -1


class Diagnosis(NamedTuple):
    kinds: NDArray[np.str_]  # of `Matcher.detections`
    fates: NDArray[np.str_]  # of `Matcher.truth`


def diagnose(matcher: Matcher) -> Diagnosis:
    """Give each detection and each instance the first of these that applies.

    Correct; duplicate of a taken instance; right place but wrong class; right class with an IoU from 0.1; some other
    class with an IoU from 0.1; background, or for an instance, missed.
    """
    near = _pairs_of_any_class(matcher, NEAR_IOU)
    same_class = matcher.label[near.detection] == matcher.truth_label[near.instance]
    is_close = near.iou >= MATCH_IOU

    # From the last rule to the first, so that each overwrites those after it.
    kinds = np.full(len(matcher.detections), "background")
    fates = np.full(len(matcher.truth), "missed", dtype=kinds.dtype)
    for kind, applies in (("class", ~same_class), ("boundary", same_class), ("class", is_close & ~same_class)):
        kinds[near.detection[applies]] = kind
        fates[near.instance[applies]] = kind
    kinds[near.detection[is_close & same_class]] = "duplicate"
    hits = matcher.match(MATCH_IOU)
    kinds[hits.detection] = "correct"
    fates[hits.instance] = "correct"
    return Diagnosis(kinds, fates)


def predicted_classes(matcher: Matcher) -> Indices:
    """For each true instance, the class of the surest detection in its place, or `NO_CLASS`.

    A detection that is a hit on some other instance is passed over. Otherwise, two actions that happen at once would
    count as confused even when both were found.
    """
    close = _pairs_of_any_class(matcher, MATCH_IOU)
    is_hit = np.zeros(len(matcher.detections), bool)
    is_hit[matcher.match(MATCH_IOU).detection] = True
    same_class = matcher.label[close.detection] == matcher.truth_label[close.instance]
    counts = same_class | ~is_hit[close.detection]
    close = close.take(counts)

    # Of equal scores, the right class is first.
    best_first = np.lexsort((~same_class[counts], -matcher.detections.score[close.detection]))
    instances, first_pairs = np.unique(close.instance[best_first], return_index=True)
    classes = np.full(len(matcher.truth), NO_CLASS)
    classes[instances] = matcher.label[close.detection[best_first[first_pairs]]]
    return classes


def within_budget(matcher: Matcher) -> Mask:
    """Each class's surest detections, as many as it has true instances. Ties stay in the matcher's order."""
    first_of_class = matcher.label.searchsorted(matcher.label)
    place_in_class = np.arange(len(matcher.label)) - first_of_class
    budgets = np.bincount(matcher.truth_label, minlength=len(matcher.classes))
    return place_in_class < budgets[matcher.label]


def _pairs_of_any_class(matcher: Matcher, min_iou: float) -> Pairs:
    detections = Intervals(matcher.video, matcher.detections.start_s, matcher.detections.end_s)
    instances = Intervals(matcher.truth_video, matcher.truth.start_s, matcher.truth.end_s)
    return overlapping_pairs(detections, instances, min_iou)
