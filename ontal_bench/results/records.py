"""What a result holds. docs/scoring.md explains the keys.

A key that was added after the first release has a default, so that older records open. The format version rises only
when a key goes or changes its meaning; a change in how scores are computed raises the protocol's version.
"""

from typing import Any, Self

from pydantic import Field, model_validator

from ontal_bench.metrics.scores import Means, Scores, deadline_key
from ontal_bench.metrics.steps import StepMeans
from ontal_bench.record import Record

FORMAT_VERSION = 1


class ProtocolRecord(Record):
    """The rules that a result was scored under. Its tIoU thresholds lie beside its scores."""

    name: str
    version: int
    ranking_deadline_s: int | float
    deadlines_s: list[float] | None = None  # only where a dataset folder has replaced the protocol's own
    ambiguous_ignored: bool
    standard_ground_truth: bool


class Counts(Record):
    instances: int
    videos: int
    detections: int
    in_excluded_videos: int
    reversed: int
    empty: int
    unknown_videos: dict[str, int]  # detections by name
    unknown_labels: dict[str, int]


class Ranked(Means):
    """Scores with their protocol, which says what they are ranked by."""

    format_version: int
    tiou: list[float]
    protocol: ProtocolRecord
    warnings: list[str]

    @model_validator(mode="after")
    def _require_whole_scores(self) -> Self:
        if len(self.map) != len(self.tiou):
            raise ValueError("map must have a value for each tiou")
        if self.is_online:
            for scores in (self.map_within, self._ranked_by_deadline):
                if deadline_key(self.protocol.ranking_deadline_s) not in (scores or {}):
                    raise ValueError("the score within the ranking deadline is missing")
        return self

    @property
    def ranking_map(self) -> float:
        """Budgeted mAP, within the ranking deadline if the detections are online.

        Version 1 of the protocols ranked without the budget, so values of two versions must not be compared.
        """
        if self.is_online:
            return self._ranked_by_deadline[deadline_key(self.protocol.ranking_deadline_s)]
        return self.average_map if self.budgeted_map is None else self.budgeted_map

    @property
    def _ranked_by_deadline(self) -> dict[str, float]:
        return (self.budgeted_map_within if self.has_budget else self.map_within) or {}


class Result(Ranked, Scores):
    """One set of detections, scored."""

    ontal_bench_version: str
    annotations_hash: str
    counts: Counts

    def with_warnings(self, *warnings: str) -> Self:
        """A copy that has these too, each once."""
        return self.updated(warnings=list(dict.fromkeys([*self.warnings, *warnings])))


class Bootstrap(Record):
    """95% intervals, as their two ends. None where no resample had an instance."""

    resamples: int
    seed: int
    average_map: list[float] | None
    ranking_map: list[float] | None


class PairedTest(Record):
    difference: float
    interval: list[float] | None
    p_value: float


class Comparison(Record):
    other: "Evaluation"
    average_map: PairedTest
    ranking_map: PairedTest | None = None  # an online and an offline file are ranked by different scores


class Evaluation(Result):
    """The result of `eval`."""

    subset: str | None
    class_ids: str | None
    bootstrap: Bootstrap | None = None
    comparison: Comparison | None = None


class StepEvaluation(StepMeans):
    """The result of `eval` for step scores without detections."""

    format_version: int
    ontal_bench_version: str
    protocol: ProtocolRecord
    annotations_hash: str
    subset: str | None
    warnings: list[str]


class Subject(Record):
    """What was scored, and on which data."""

    method: str
    preset: str | None
    dataset: str
    synthetic: bool
    split: str
    modified: bool


class Hardware(Record):
    cpu: str
    threads: int
    gpu: str | None
    torch: str
    python: str


class Effort(Record):
    """How long training or streaming took, and on what."""

    seconds: float
    precision: str
    hardware: Hardware


class TrainingRecord(Effort):
    processes: int = 1
    started_from: str | None = None  # the hash of the weights
    weights: str = "last"


class StreamingRecord(Effort):
    int8_share: float | None = None  # of the parameters, which `--precision int8` rounded


class DataHashes(Record):
    version: int
    train_hash: str
    test_hash: str


class RunResult(Result, Subject):
    """One method on one fold with one seed."""

    preset: str
    trained_on: str | None = None
    fold: int | None
    seed: int | None  # unknown for a checkpoint of the method's authors
    key: str  # a hash of all that decides the result
    revision: int
    config: dict[str, Any]
    fitted: dict[str, Any] = Field(default_factory=dict)  # the settings that the preset chose for this data
    max_videos: int | None
    checkpoint_hash: str | None
    data: DataHashes
    parameters: int
    training: TrainingRecord | None
    streaming: StreamingRecord
    folder: str | None = None  # not stored, since a folder may be moved

    # Only in a leaderboards folder.
    config_hash: str | None = None
    gflop_per_step: float | None = None
    other_protocols: dict[str, Result] = Field(default_factory=dict)  # the same predictions' scores, by protocol

    def under(self, protocol: str | None) -> "RunResult | None":
        """With the scores of another protocol, if it has them. None stands for the dataset's own."""
        if protocol is None:
            return self
        if protocol not in self.other_protocols:
            return None
        return self.updated(**self.other_protocols[protocol].to_json(), **dict.fromkeys(StepMeans.model_fields))

    @model_validator(mode="after")
    def _require_decoding(self) -> Self:
        if not isinstance(self.config.get("decoding"), dict):
            raise ValueError("config has no decoding settings")
        return self


class Submission(Result, Subject):
    """Someone else's predictions, scored here."""

    fold: int | None
    source: str | None


KeptResult = RunResult | Submission
