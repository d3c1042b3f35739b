"""The protocol and the scorer of a split."""

from dataclasses import replace

from ontal_bench.datasets.dataset import Split
from ontal_bench.results.protocols import Protocol, load_protocol
from ontal_bench.results.scoring import Scorer


def protocol_of(split: Split) -> Protocol:
    """The dataset's protocol, with the thresholds and deadlines that a user's folder states."""
    dataset = split.dataset
    protocol = load_protocol(dataset.protocol)
    return replace(
        protocol,
        tiou=dataset.tiou or protocol.tiou,
        deadlines_s=dataset.deadlines_s or protocol.deadlines_s,
        ranking_deadline_s=protocol.ranking_deadline_s
        if dataset.ranking_deadline_s is None
        else dataset.ranking_deadline_s,
    )


def scorer_of(split: Split) -> Scorer:
    return Scorer(split.annotations.only([video.name for video in split.test]), protocol_of(split))
