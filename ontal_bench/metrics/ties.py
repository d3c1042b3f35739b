"""The tie rule: a score is its mean over the orders in which detections of equal score could stand.

Few orders are all tried. Otherwise a sample is drawn, from a fixed seed, until the mean is known well enough. Each
order is one that distinct scores could have asked for, so ties never gain what scores could not.
"""

from collections.abc import Callable
from itertools import permutations

import numpy as np

from ontal_bench.files.segments import Floats
from ontal_bench.metrics.intervals import Indices

STANDARD_ERROR = 0.0125  # points of mAP: a quarter of the 0.05 that the docs promise
# Work is counted in cells, which are orders times contenders. The classes share these amounts.
EXACT_CELLS = 400_000
TRIAL_CELLS = 200_000
MAX_SAMPLE_CELLS = 16_000_000
BATCH_CELLS = 2**17  # held at once, unless one shuffle's rotations take more
MAX_SHUFFLE_CELLS = 2**20
MIN_SHUFFLES = 8
ALWAYS_ALLOWED_ORDERS = 256  # however many cells they take
ROTATIONS = (60, 24, 12, 6, 2, 1)  # numbers with many divisors, so that in small ties all take each place equally often

# From places (orders, contenders) to scores (orders, ...). Further axes end with one that is averaged later, such
# as the thresholds.
Measure = Callable[[Indices], Floats]


class Ties:
    """The ties in one class's ranking that matter: those that hold a contender, which is a possible hit."""

    def __init__(self, scores: Floats, contenders: Indices, seed: int) -> None:
        """`scores` fall. `contenders` are rising rows of them."""
        self.contenders = contenders
        self._detections = len(scores)
        self._seed = seed

        rising = -scores
        first = rising.searchsorted(rising[contenders])
        size = rising.searchsorted(rising[contenders], side="right") - first
        self._tied_columns = np.flatnonzero(size > 1)
        # Per tie: its first row, its number of detections, and its number of contenders.
        self._first, column, self._contenders_in = np.unique(first[size > 1], return_index=True, return_counts=True)
        self._size = size[self._tied_columns[column]]
        # Per member of a tie: which tie, and its row.
        self._tie = np.repeat(np.arange(len(self._size)), self._size)
        self._members_before = self._size.cumsum() - self._size
        self._rows = np.arange(len(self._tie)) + (self._first - self._members_before)[self._tie]

    def mean(self, measure: Measure, classes: int) -> Floats:
        """The mean of `measure` over orders. `classes` such means are averaged, which evens out their errors."""
        contenders = len(self.contenders)
        if not self._size.size:
            return measure(self.contenders[None])[0]
        if self._has_at_most(EXACT_CELLS // (classes * contenders)):
            return _mean(measure(self._every_order()))
        return self._sampled_mean(measure, classes)

    def some_orders(self, count: int) -> Indices:
        """The places of all detections, (orders, detections). Without ties there is just one order."""
        if not self._size.size:
            return np.arange(self._detections)[None]
        return self._shuffled(np.arange(self._detections), np.random.PCG64(self._seed), 1, count)

    def _has_at_most(self, orders: int) -> bool:
        """Only the contenders' places tell two orders apart."""
        count = 1
        for size, contenders in zip(self._size, self._contenders_in, strict=True):
            for taken in range(contenders):
                count *= int(size) - taken
                if count > orders:
                    return False
        return True

    def _every_order(self) -> Indices:
        per_tie = []
        for first, size, contenders in zip(self._first, self._size, self._contenders_in, strict=True):
            per_tie.append(np.array(list(permutations(range(first, first + size), int(contenders)))))
        choices = np.indices([len(options) for options in per_tie]).reshape(len(per_tie), -1)  # (ties, orders)
        places = np.tile(self.contenders, (choices.shape[1], 1))
        chosen = [options[choice] for options, choice in zip(per_tie, choices, strict=True)]
        places[:, self._tied_columns] = np.hstack(chosen)
        return places

    def _sampled_mean(self, measure: Measure, classes: int) -> Floats:
        """A small trial settles most rankings. For the others it tells how many orders to plan for."""
        cells_per_order = classes * len(self.contenders)
        generator = np.random.PCG64(self._seed)
        orders = max(MIN_SHUFFLES, TRIAL_CELLS // cells_per_order)
        rotations = self._rotations_for(orders)
        estimates = self._sample(measure, generator, orders // rotations, rotations)
        shortfall = _shortfall(estimates, classes)
        if shortfall <= 1:
            return _mean(estimates)

        max_orders = max(ALWAYS_ALLOWED_ORDERS, MAX_SAMPLE_CELLS // cells_per_order)
        rotations = self._rotations_for(min(max_orders, int(orders * shortfall)))
        max_shuffles = max_orders // rotations
        estimates = self._sample(measure, generator, max(MIN_SHUFFLES, orders // rotations), rotations)
        while len(estimates) < max_shuffles and _shortfall(estimates, classes) > 1:
            more = self._sample(measure, generator, len(estimates) // 2, rotations)
            estimates = np.concatenate([estimates, more])
        return _mean(estimates)

    def _rotations_for(self, orders: int) -> int:
        """As many as fit in memory and leave enough shuffles to judge the error by."""
        most = max(1, min(orders // MIN_SHUFFLES, MAX_SHUFFLE_CELLS // len(self.contenders)))
        return next(count for count in ROTATIONS if count <= most)

    def _sample(self, measure: Measure, generator: np.random.PCG64, shuffles: int, rotations: int) -> Floats:
        """Independent estimates of the mean, (shuffles, ...)."""
        batch = max(1, BATCH_CELLS // max(rotations * len(self.contenders), len(self._rows)))
        estimates = []
        for done in range(0, shuffles, batch):
            count = min(batch, shuffles - done)
            values = measure(self._shuffled(self.contenders, generator, count, rotations))
            estimates.append(_mean(values.reshape(rotations, count, *values.shape[1:])))
        return np.concatenate(estimates)

    def _shuffled(self, rows: Indices, generator: np.random.PCG64, shuffles: int, rotations: int) -> Indices:
        """The places of `rows` in random orders, (rotations * shuffles, rows).

        Each shuffle is also rotated within its ties in even steps. A detection then stands early as often as late,
        which takes far fewer orders than chance would need.
        """
        # Raw bits and a stable sort give the same shuffles with every NumPy and on every processor.
        noise = (generator.random_raw((shuffles, len(self._rows))) >> np.uint64(32)).astype(np.int64)
        shuffled_members = ((self._tie << 32) | noise).argsort(kind="stable")

        member = self._rows.searchsorted(rows)
        is_tied = self._rows.take(member, mode="clip") == rows
        member = member[is_tied]
        tie = self._tie[member]
        size = self._size[tie]
        place_in_tie = shuffled_members[:, member] - self._members_before[tie]  # (shuffles, tied rows)
        turn = np.arange(rotations)[:, None, None] * size // rotations
        rotated = (place_in_tie + turn) % size  # (rotations, shuffles, tied rows)

        places = np.tile(rows, (rotations * shuffles, 1))
        places[:, is_tied] = self._first[tie] + rotated.reshape(len(places), -1)
        return places


def _shortfall(estimates: Floats, classes: int) -> float:
    """How many times as many estimates would bring the error of a mean over `classes` to `STANDARD_ERROR`."""
    if estimates.ndim > 1:
        estimates = _mean(np.moveaxis(estimates, -1, 0))
    deviations = estimates - _mean(estimates)
    variance_of_mean = float(_mean(deviations * deviations).max()) / (len(estimates) - 1)
    return variance_of_mean / (classes * STANDARD_ERROR**2)


def _mean(values: Floats) -> Floats:
    """Over the first axis. It is exact for equal values, and cumsum adds in the same order on every processor."""
    return values[0] + (values - values[0]).cumsum(axis=0)[-1] / len(values)
