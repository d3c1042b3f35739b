"""Why detections are wrong and instances are missed, at tIoU 0.5."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ontal_bench.metrics.intervals import Intervals, overlapping_pairs
from ontal_bench.metrics.matching import Matcher

MATCH_IOU, NEAR_IOU = 0.5, 0.1
KINDS = ("correct", "duplicate", "class", "boundary", "background")
FATES = ("correct", "class", "boundary", "missed")


class Diagnosis(NamedTuple):
    kinds: NDArray[np.str_]  # of `Matcher.detections`
    fates: NDArray[np.str_]  # of `Matcher.truth`


def diagnose(matcher: Matcher) -> Diagnosis:
    """The first that applies: correct; duplicate of a taken instance; right place but wrong class; right class
    with an IoU from 0.1; some other class with an IoU from 0.1; background, or for an instance, missed."""
    found, truth = matcher.detections, matcher.truth
    pairs = overlapping_pairs(
        Intervals(matcher.video, found.start_s, found.end_s), Intervals(matcher.truth_video, truth.start_s, truth.end_s)
    )
    same = matcher.label[pairs.first] == matcher.truth_label[pairs.second]
    [(instance, _)] = matcher.match([MATCH_IOU])
    kinds, fates = np.full(len(found), "background"), np.full(len(truth), "missed", dtype="U10")
    close, near = pairs.iou >= MATCH_IOU, pairs.iou >= NEAR_IOU
    for kind, applies in (
        ("class", near & ~same),
        ("boundary", near & same),
        ("class", close & ~same),
    ):  # weakest first
        kinds[pairs.first[applies]] = fates[pairs.second[applies]] = kind
    kinds[pairs.first[close & same]] = "duplicate"
    kinds[instance >= 0] = fates[instance[instance >= 0]] = "correct"
    return Diagnosis(kinds, fates)
