"""How a `small` preset fits itself to a dataset: a few measures of the training set, and rules that read them.

docs/presets.md explains the rules. A tick is what a method takes for a step: the features after pooling.
"""

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from ontal_bench.methods.settings import Settings

TICKS_IN_SHORT_INSTANCE = 4
TICKS_IN_TYPICAL_INSTANCE = 16
MAX_TICKS_IN_TYPICAL_INSTANCE = 64
TICKS_IN_DEADLINE = 15
MIN_TICKS_IN_DEADLINE = 4
MAX_SIGNAL_WIDTH = 100  # narrower features are taken for measurements, and wider ones for a network's embeddings


class Measures(Settings):
    """What the rules know of a training set."""

    rate_hz: float  # the median of its videos
    feature_width: int
    classes: int
    instances: int
    short_s: float  # the 10th percentile of its instances' lengths
    typical_s: float  # their median
    long_s: float  # their 90th percentile
    deadline_s: float  # that results are ranked by

    def pool_steps(self) -> int:
        """Ticks are as long as they can be while instances and the deadline still span enough of them."""
        tick_s = min(self.short_s / TICKS_IN_SHORT_INSTANCE, self.typical_s / TICKS_IN_TYPICAL_INSTANCE)
        # Where instances are very long, seeing their starts is worth a larger share of the deadline.
        for_long_instances_s = min(
            self.typical_s / MAX_TICKS_IN_TYPICAL_INSTANCE, self.deadline_s / MIN_TICKS_IN_DEADLINE
        )
        longest_tick_s = max(self.deadline_s / TICKS_IN_DEADLINE, for_long_instances_s)
        return max(1, round(min(tick_s, longest_tick_s) * self.rate_hz))

    def pool_deviation(self, pool_steps: int) -> bool:
        """A mean erases how much a raw signal shakes, which is often what tells its classes apart."""
        return pool_steps > 1 and self.feature_width <= MAX_SIGNAL_WIDTH


# Where there is no data, as in `speed`, rules read these measures, which are about those of THUMOS14.
USUAL_MEASURES = Measures(
    rate_hz=5, feature_width=128, classes=20, instances=3000, short_s=1, typical_s=3, long_s=8, deadline_s=5
)


class Rule(Settings):
    """A setting as the smallest of some multiples of measures. Times are counted in ticks."""

    short: PositiveFloat | None = None
    typical: PositiveFloat | None = None
    long: PositiveFloat | None = None
    deadline: PositiveFloat | None = None
    seconds: PositiveFloat | None = None
    instances: PositiveFloat | None = None
    over_root_classes: PositiveFloat | None = None
    at_least: NonNegativeFloat = 0
    at_most: PositiveFloat
    multiple_of: PositiveInt | PositiveFloat = 1
    # For a list: the rule for its smallest value, and how many there are. They are spaced by a constant factor.
    down_to: "Rule | None" = None
    count: PositiveInt = 1

    def value(self, measures: Measures, pool_steps: int) -> float | list[int]:
        multiples = round(self._amount(measures, pool_steps) / self.multiple_of)
        largest = round(multiples * self.multiple_of, 9)
        if self.down_to is None:
            return largest
        smallest = min(self.down_to._amount(measures, pool_steps), largest)
        series = np.geomspace(max(1, smallest), max(1, largest), self.count)
        return sorted({round(number) for number in series.tolist()})

    def _amount(self, measures: Measures, pool_steps: int) -> float:
        ticks_per_s = measures.rate_hz / pool_steps
        products = [
            (self.short, measures.short_s * ticks_per_s),
            (self.typical, measures.typical_s * ticks_per_s),
            (self.long, measures.long_s * ticks_per_s),
            (self.deadline, measures.deadline_s * ticks_per_s),
            (self.seconds, ticks_per_s),
            (self.instances, measures.instances),
            (self.over_root_classes, measures.classes**-0.5),
        ]
        amounts = [factor * measure for factor, measure in products if factor is not None]
        return max(self.at_least, min([*amounts, self.at_most]))
