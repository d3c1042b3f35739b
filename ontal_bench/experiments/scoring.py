"""The protocol and the scorer of a split."""

from ontal_bench.datasets.dataset import Split
from ontal_bench.results.protocols import Protocol, protocol_of_dataset
from ontal_bench.results.scoring import Scorer


def protocol_of(split: Split) -> Protocol:
    """The dataset's protocol, with the thresholds and deadlines that a user's folder states."""
    return protocol_of_dataset(split.dataset)


def scorer_of(split: Split) -> Scorer:
    return Scorer(split.annotations.only([video.name for video in split.test]), protocol_of(split))
