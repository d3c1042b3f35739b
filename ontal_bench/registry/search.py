"""What `tune` may change: ranges that all methods share, and each method's own `search.yaml`."""

from typing import Any, Self

from pydantic import Field, model_validator

from ontal_bench.errors import UserError, some
from ontal_bench.methods.settings import Settings
from ontal_bench.registry import configs, engine
from ontal_bench.registry.entries import SEARCH_FILE, Entry


class Range(Settings):
    """Either `choices`, or the real numbers from `low` to `high`."""

    choices: list[Any] = Field(default_factory=list)
    low: float = 0
    high: float = 0
    log: bool = False

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if bool(self.choices) == (self.low < self.high) or (self.log and self.low <= 0):
            raise ValueError("give either `choices`, or `low` below `high` (and above 0 with `log`)")
        return self


# No method gets more or less of these than another.
SHARED_RANGES = {
    "data.blend": Range(low=0, high=0.8),
    "data.offset_sigma": Range(low=0.05, high=1.6, log=True),
    "training.learning_rate": Range(low=5e-4, high=8e-3, log=True),
}


def search_space(entry: Entry) -> dict[str, Range]:
    """By dotted key."""
    path = None if entry.preset_folder is None else entry.preset_folder / SEARCH_FILE
    if path is None or not path.exists():
        return dict(SHARED_RANGES)
    own = {}
    for section, ranges in engine.read_preset(path).items():
        for key, stated in ranges.items():
            values = {"choices": stated} if isinstance(stated, list) else stated
            own[f"{section}.{key}"] = configs.validated(Range, values, f"{path}, {section}.{key}")
    shared = own.keys() & SHARED_RANGES.keys()
    if shared:
        raise UserError(f"{path}: all methods share the range of {some(sorted(shared))}. Leave it out.")
    continuous = [key for key, one in own.items() if key.startswith("decoding.") and not one.choices]
    if continuous:
        raise UserError(f"{path}: give {some(continuous)} as a list of choices.")
    return SHARED_RANGES | own
