"""The generated sections of a `small` preset: for each dataset, the settings that `tune --adopt` found."""

from pathlib import Path
from typing import Any

import yaml
from pydantic import NonNegativeInt, PositiveInt

from ontal_bench.errors import UserError
from ontal_bench.methods.settings import Settings
from ontal_bench.registry import configs
from ontal_bench.storage import atomic

TUNED_PRESET = "small"  # `paper` stays as it was published
FOLDER_NAME = "tuned"  # beside the presets
# A dataset with the videos and features of another takes that one's sections, written or generated.
TAKES_SETTINGS_OF = {"multithumos-captions": "thumos14-captions"}
NEVER_TUNED = ("hapt",)  # it shows what a user gets out of the box
HEADER = "# Written by `ontal-bench tune --adopt`, with the table of its trials. Do not edit it; tune again.\n"


class Tuned(Settings):
    """The winner of one search."""

    method: str
    dataset: str
    tuned_on: str
    seed: NonNegativeInt
    trials: PositiveInt
    trial: NonNegativeInt  # the winner's number
    settings: dict[str, Any]  # by dotted key


def section_path(preset_folder: Path, method: str, dataset: str) -> Path:
    """Methods may share a folder of presets, so the name has the method too."""
    return preset_folder / FOLDER_NAME / f"{method}.{TAKES_SETTINGS_OF.get(dataset, dataset)}.yaml"


def read_section(path: Path) -> Tuned:
    try:
        values = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML. Delete it, and run `tune --adopt` again.") from error
    return configs.validated(Tuned, values, str(path))


def write_section(path: Path, tuned: Tuned) -> None:
    with atomic(path) as scratch:
        scratch.write_text(HEADER + yaml.safe_dump(tuned.model_dump(mode="json"), sort_keys=False), encoding="utf-8")
