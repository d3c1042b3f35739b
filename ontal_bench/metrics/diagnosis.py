"""Why detections are wrong and instances are missed, at tIoU 0.5."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ontal_bench.metrics.intervals import Intervals
from ontal_bench.metrics.matching import Matcher
from ontal_bench.metrics.pairs import overlapping_pairs

MATCH_IOU = 0.5
NEAR_IOU = 0.1
KINDS = ("correct", "duplicate", "class", "boundary", "background")
FATES = ("correct", "class", "boundary", "missed")


class Diagnosis(NamedTuple):
    kinds: NDArray[np.str_]  # of `Matcher.detections`
    fates: NDArray[np.str_]  # of `Matcher.truth`


def diagnose(matcher: Matcher) -> Diagnosis:
    """Give each detection and each instance the first of these that applies.

    Correct; duplicate of a taken instance; right place but wrong class; right class with an IoU from 0.1; some other
    class with an IoU from 0.1; background, or for an instance, missed.
    """
    detections = Intervals(matcher.video, matcher.detections.start_s, matcher.detections.end_s)
    instances = Intervals(matcher.truth_video, matcher.truth.start_s, matcher.truth.end_s)
    near = overlapping_pairs(detections, instances, NEAR_IOU)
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
