"""Intersection over union (IoU) of time intervals, for the evaluator, the losses and NMS alike."""

from typing import Any

NUMBER = (int, float)


def signed_iou(a_start: Any, a_end: Any, b_start: Any, b_end: Any, min_union: float = 0) -> Any:
    """The usual IoU where intervals overlap, and minus their gap over their enclosing span where they lie apart.

    The bounds are plain numbers, NumPy arrays or torch tensors, which broadcast; where they are mixed, `a` is the
    array. The union counts as at least `min_union`. The order of operations is ActivityNet's, so that a value on a
    threshold falls the same way.
    """
    intersection = _smaller(a_end, b_end) - _larger(a_start, b_start)
    union = (a_end - a_start) + (b_end - b_start) - intersection
    return intersection / _larger(union, min_union)


def _smaller(a: Any, b: Any) -> Any:
    return min(a, b) if isinstance(a, NUMBER) else a.clip(max=b)


def _larger(a: Any, b: Any) -> Any:
    return max(a, b) if isinstance(a, NUMBER) else a.clip(min=b)
