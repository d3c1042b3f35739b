"""What a kept result holds beside its scores, so that intervals and plots need neither annotations nor predictions."""

from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt, ValidationError

from ontal_bench.metrics.deadline_curve import budgeted_curve
from ontal_bench.metrics.reweighting import VideoDraws
from ontal_bench.record import Record
from ontal_bench.results.records import Result
from ontal_bench.results.scoring import Scored, Scorer

KEY = "evidence"  # in a result
DRAWS = 300  # they give a standard deviation to within 4%
DEADLINE_SHARES = (0, 0.1, 0.2, 0.3, 0.4, 0.6, 0.8, 1, 1.5, 2)  # of the ranking deadline


class Evidence(Record):
    videos: PositiveInt  # how many were resampled
    draws_hash: str  # results are paired if this is equal
    draws: Annotated[list[float], Field(min_length=2)]  # the ranking mAP on each bootstrap draw of the videos
    curve: list[tuple[float, float]]  # deadlines in seconds, each with its budgeted mAP; empty for offline results


def with_evidence(scored: Scored[Result], scorer: Scorer, fold: int | None) -> Result:
    """All results on one fold get the same draws, and each fold gets others."""
    result = scored.result
    videos = sorted(scorer.annotations.videos)
    video_draws = VideoDraws(videos, DRAWS, seed=fold or 0)
    deadline_s = scorer.protocol.ranking_deadline_s if result.is_online else None
    draws = video_draws.average_map(scored.matcher, result.tiou, deadline_s, budgeted=True)
    draws = np.nan_to_num(draws, nan=result.ranking_map)  # a draw without instances says nothing

    curve = []
    if deadline_s is not None:
        deadlines_s = (deadline_s * np.array(DEADLINE_SHARES)).round(9)
        scores = budgeted_curve(scored.matcher, result.tiou, deadlines_s)
        curve = np.column_stack([deadlines_s, scores.round(2)]).tolist()
    evidence = Evidence(videos=len(videos), draws_hash=video_draws.hash, draws=draws.round(2).tolist(), curve=curve)
    return result.updated(**{KEY: evidence.model_dump(mode="json")})


def evidence_of(result: Result) -> Evidence | None:
    """None for a result that was kept without it, or with a damaged one. `leaderboard --rescore` adds it."""
    try:
        return Evidence.model_validate((result.model_extra or {}).get(KEY))
    except ValidationError:
        return None
