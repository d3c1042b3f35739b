"""The scores that can be compared: their keys, their names, and how to resample them."""

from dataclasses import dataclass

from ontal_bench.errors import UserError, some
from ontal_bench.files.segments import Detections, Floats
from ontal_bench.metrics.matching import Matcher
from ontal_bench.metrics.reweighting import VideoDraws
from ontal_bench.metrics.scores import deadline_key
from ontal_bench.results.records import KeptResult
from ontal_bench.storage import flatten

RANKING = "ranking_map"
NAMES = {
    "average_map": "mAP",
    "budgeted_map": "Budgeted mAP",
    "frame_map": "Per-frame mAP",
    "calibrated_map": "Calibrated mAP",
    "average_start_map": "Start mAP",
    "f1": "F1",
    "precision": "Precision",
    "recall": "Recall",
    "detections_per_instance": "Detections per instance",
    "mean_delay_s": "Mean delay (s)",
    "median_delay_s": "Median delay (s)",
    "p95_delay_s": "95th percentile of delay (s)",
}
NAMES_WITH_A_NUMBER = {
    "map": "mAP at tIoU {}",
    "start_map": "Start mAP within {} s",
    "map_within": "mAP within {} s",
    "budgeted_map_within": "Budgeted mAP within {} s",
}
COUNTED = ("f1", "precision", "recall", "detections_per_instance")
DELAY_PERCENTILES = {"mean_delay_s": None, "median_delay_s": 50, "p95_delay_s": 95}
NO_SCORES = {"config", "fitted", "protocol", "data", "counts", "fold", "seed", "revision", "format_version"}
NO_SCORES |= {"max_videos", "training", "streaming", "evidence", RANKING}


@dataclass(frozen=True)
class Measure:
    key: str  # as in `stored_scores`

    @classmethod
    def chosen(cls, key: str, result: KeptResult) -> "Measure":
        """`result` says what `ranking_map` stands for."""
        if key != RANKING:
            return cls(key.replace("@", "."))
        if not result.is_online:
            return cls("budgeted_map")
        return cls(f"budgeted_map_within.{deadline_key(result.protocol.ranking_deadline_s)}")

    @property
    def name(self) -> str:
        family, _, number = self.key.partition(".")
        if family in NAMES_WITH_A_NUMBER:
            return NAMES_WITH_A_NUMBER[family].format(number)
        return NAMES.get(self.key, self.key)

    def value(self, result: KeptResult, owner: object) -> float:
        """`owner` says in a message whose result it is."""
        scores = stored_scores(result)
        if self.key not in scores:
            raise UserError(f"{owner} has no score {self.key!r}. Choose --metric from: {some([RANKING, *scores], 60)}.")
        return scores[self.key]

    def draws(self, videos: VideoDraws, matcher: Matcher, detections: Detections, tious: list[float]) -> Floats | None:
        """The score on each draw. None for one that does not come from the stored predictions."""
        family, _, number = self.key.partition(".")
        if family in ("average_map", "budgeted_map"):
            return videos.average_map(matcher, tious, None, budgeted=family == "budgeted_map")
        if family in ("map_within", "budgeted_map_within"):
            return videos.average_map(matcher, tious, float(number), budgeted=family == "budgeted_map_within")
        if family == "map":
            return videos.average_map(matcher, [float(number)], None, budgeted=False)
        if family in COUNTED:
            return videos.counted_scores(matcher, detections)[family]
        if family in DELAY_PERCENTILES:
            return videos.delay_s(matcher, DELAY_PERCENTILES[family])
        return None


def stored_scores(result: KeptResult) -> dict[str, float]:
    """Every number of a result that says how good it is, under keys such as `f1`, `map.0.5` and `map_within.2`."""
    values = {key: value for key, value in result.to_json().items() if key not in NO_SCORES}
    values["map"] = {f"{tiou:g}": value for tiou, value in zip(result.tiou, result.map, strict=True)}
    return {key: float(value) for key, value in flatten(values).items() if type(value) in (int, float)}
