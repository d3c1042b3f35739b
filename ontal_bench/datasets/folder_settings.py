"""What a user's dataset folder says of itself: clock.json, protocol.json, and MS-TCN's lists of folds."""

import re
from pathlib import Path
from typing import Annotated, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ontal_bench.errors import UserError, some
from ontal_bench.files.text import read_json, read_text

USUAL_RANKING_DEADLINE_S = 5.0
BUNDLE = re.compile(r"test\.split([1-9]\d*)\.bundle")

Threshold = Annotated[float, Field(gt=0, le=1, strict=True)]
Deadline = Annotated[float, Field(ge=0, le=1e9, strict=True)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class Fold(_Strict):
    test: Annotated[list[str], Field(min_length=1)]
    train: Annotated[list[str], Field(min_length=1)] | None = None  # by default, every other video


class StatedProtocol(_Strict):
    folds: list[Fold] = []
    tiou: Annotated[list[Threshold], Field(min_length=1, max_length=100)] | None = None
    deadlines_s: Annotated[list[Deadline], Field(min_length=1, max_length=100)] | None = None
    ranking_deadline_s: Deadline | None = None
    label_column: str | None = None  # as `eval` takes them, for annotations with several labels or in frames
    fps: Annotated[float, Field(gt=0, strict=True)] | None = None
    background: list[str] = ["background", "SIL"]  # the labels in MS-TCN's layout that are no class

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.tiou is not None:
            self.tiou = sorted(set(self.tiou))
        deadlines_s = set(self.deadlines_s or ())
        if self.ranking_deadline_s is None and deadlines_s:
            has_usual = USUAL_RANKING_DEADLINE_S in deadlines_s
            self.ranking_deadline_s = USUAL_RANKING_DEADLINE_S if has_usual else max(deadlines_s)
        if self.ranking_deadline_s is not None:
            self.deadlines_s = sorted(deadlines_s | {self.ranking_deadline_s})
        return self


class StatedClock(_Strict):
    rate_hz: Annotated[float, Field(gt=0)]
    clip_steps: Annotated[float, Field(ge=1, le=1e9)] = 1
    backbone: dict[str, str] | None = None


Settings = TypeVar("Settings", bound=_Strict)


def read_protocol(folder: Path) -> StatedProtocol:
    example = '{"folds": [{"test": ["a", "b"]}, {"test": ["c"]}], "tiou": [0.3, 0.5], "deadlines_s": [1, 5]}'
    return _read(folder / "protocol.json", StatedProtocol, example) or StatedProtocol()


def read_clock(folder: Path) -> StatedClock | None:
    return _read(folder / "clock.json", StatedClock, '{"rate_hz": 7.5, "clip_steps": 4}; clip_steps is optional')


def is_ms_tcn(folder: Path) -> bool:
    return (folder / "groundTruth").is_dir() and not any(folder.glob("annotations.*"))


def read_folds(folder: Path) -> list[Fold]:
    """The folds of protocol.json, or else of MS-TCN's splits/ folder. Empty if the folder states none."""
    stated = read_protocol(folder).folds
    if stated or not is_ms_tcn(folder):
        return stated
    matches = [BUNDLE.fullmatch(path.name) for path in folder.glob("splits/*")]
    numbers = sorted(int(match[1]) for match in matches if match)
    if not numbers or numbers[-1] != len(numbers):
        raise UserError(
            f"{folder / 'splits'} must hold train.split<k>.bundle and test.split<k>.bundle for k = 1, 2 and so on, "
            f"but has test lists for {some(numbers) or 'no k'}."
        )
    return [Fold(train=_read_bundle(folder, "train", k), test=_read_bundle(folder, "test", k)) for k in numbers]


def _read_bundle(folder: Path, side: str, number: int) -> list[str]:
    """Each line is the name or the path of a video's file in groundTruth/."""
    path = folder / "splits" / f"{side}.split{number}.bundle"
    lines = [line.strip() for line in read_text(path).splitlines()]
    videos = [Path(line).name.removesuffix(".txt") for line in lines if line and not line.startswith("#")]
    if not videos:
        raise UserError(f"{path} names no video. Write one on each line.")
    return videos


def _read(path: Path, kind: type[Settings], example: str) -> Settings | None:
    if not path.exists():
        return None
    try:
        return kind.model_validate(read_json(path))
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        problem = f"{key}: {first['msg']}" if key else "not a JSON object"
        raise UserError(
            f"{path}, {problem}. Its keys are {', '.join(kind.model_fields)}, and it must be like {example}."
        ) from error
