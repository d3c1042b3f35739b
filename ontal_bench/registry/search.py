"""What `tune` may change: ranges that all methods share, and each method's own `search.yaml`."""

from typing import Any, Self

from pydantic import Field, model_validator

from ontal_bench.errors import UserError, some
from ontal_bench.methods.settings import Settings
from ontal_bench.registry import configs, engine
from ontal_bench.registry.entries import SEARCH_FILE, Entry
from ontal_bench.registry.presets import for_dataset
from ontal_bench.storage import flatten

# In a search space, the key whose choices are groups of settings: a size of the model, with its number of updates.
SIZES = "sizes"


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
    "training.optimizer": Range(choices=["adamw", "muon"]),
}


def search_space(entry: Entry, dataset: str = "") -> dict[str, Range]:
    """By dotted key, or `SIZES`."""
    path = None if entry.preset_folder is None else entry.preset_folder / SEARCH_FILE
    if path is None or not path.exists():
        return dict(SHARED_RANGES)
    sections = for_dataset(engine.read_preset(path), dataset)
    sizes = sections.pop(SIZES, [])
    if not isinstance(sizes, list) or not all(isinstance(size, dict) for size in sizes):
        raise UserError(f"{path}: `{SIZES}` must be a list like [{{model.width: 96, training.updates: 4000}}].")
    sizes = [flatten(size) for size in sizes]

    own = {SIZES: Range(choices=sizes)} if sizes else {}
    for section, ranges in sections.items():
        if not isinstance(ranges, dict):
            raise UserError(f"{path}: `{section}` must be a section of the config, like `model: {{width: [64, 96]}}`.")
        for key, stated in ranges.items():
            values = {"choices": stated} if isinstance(stated, list) else stated
            own[f"{section}.{key}"] = configs.validated(Range, values, f"{path}, {section}.{key}")

    sized = {key for size in sizes for key in size}
    if sized & own.keys():
        raise UserError(f"{path} has {some(sorted(sized & own.keys()))} both under `{SIZES}` and alone. Keep one.")
    shared = (own.keys() | sized) & SHARED_RANGES.keys()
    if shared:
        raise UserError(f"{path}: all methods share the range of {some(sorted(shared))}. Leave it out.")
    continuous = [key for key, one in own.items() if key.startswith("decoding.") and not one.choices]
    if continuous:
        raise UserError(f"{path}: give {some(continuous)} as a list of choices.")
    return SHARED_RANGES | own


def as_settings(key: str, value: Any) -> dict[str, Any]:
    """What one value of a search space changes, by dotted key."""
    return dict(value) if key == SIZES else {key: value}
