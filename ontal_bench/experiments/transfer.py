"""Using weights on data other than their own: scoring them there, or starting a training from them."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ontal_bench.datasets.dataset import Split, Video
from ontal_bench.errors import UserError, some
from ontal_bench.experiments.fitting import new_model
from ontal_bench.experiments.weights import Checkpoint
from ontal_bench.harness.model import Model
from ontal_bench.registry.presets import Preset
from ontal_bench.storage import flatten

FINGERPRINT_STEPS = 8


def fingerprints(videos: list[Video]) -> dict[str, str]:
    """By name, a mark of each video's features that survives a new name. Features that never change get none."""
    marks = {}
    for video in videos:
        features = video.read(np.linspace(0, video.num_steps - 1, FINGERPRINT_STEPS).astype(np.int64))
        if (features != features[0]).any():
            with np.errstate(over="ignore"):
                content = features.astype(np.float16).tobytes()
            marks[video.name] = f"{video.num_steps}-{hashlib.sha256(content).hexdigest()[:16]}"
    return marks


def refuse_unfit_features(checkpoint: Checkpoint, split: Split) -> None:
    """Refuse a split whose test videos the weights have seen, or whose features are of another kind."""
    path = checkpoint.path
    trained = checkpoint.provenance
    if trained.dataset is None and split.name == "validation":
        raise UserError(f"{path} was trained on all training videos, the validation ones too. Leave out --split.")
    known_marks = set(trained.fingerprints.values())
    seen = set(trained.training_videos) & {video.name for video in split.test}
    seen |= {name for name, mark in fingerprints(split.test).items() if mark in known_marks}
    if seen:
        raise UserError(
            f"{path} was trained on {some(sorted(seen), 3)}, which this run would test on. Train on this split or, "
            "if these are other videos that only share a name, rename them."
        )
    if trained.feature_width != split.feature_width:
        raise UserError(
            f"{path} was trained on {trained.dataset or 'features'} of width {trained.feature_width}, but the "
            f"features of {split.dataset.name} have width {split.feature_width}."
        )
    if trained.backbone and split.backbone and trained.backbone.name != split.backbone.name:
        raise UserError(f"{path} takes features of {trained.backbone.name}, not of {split.backbone.name}.")


def refuse_unfit_checkpoint(checkpoint: Checkpoint, split: Split) -> None:
    """For weights that are scored as they are."""
    refuse_unfit_features(checkpoint, split)
    path = checkpoint.path
    trained = checkpoint.provenance
    unknown = sorted(set(split.annotations.classes) - set(trained.classes))
    if unknown:
        raise UserError(
            f"{path} does not know these classes of {split.dataset.name}: {some(unknown)}. "
            "--init-from trains it further with a new class head."
        )
    if trained.dataset == split.dataset.name:
        now = fingerprints([video for video in split.train if video.name in trained.fingerprints])
        if now and not any(trained.fingerprints[name] == mark for name, mark in now.items()):
            raise UserError(
                f"{path} was trained on other features of the videos of {trained.dataset}: they have been made again "
                "since, or were fitted on another split. Train on this split."
            )


def starting_preset(preset: Preset, start: Checkpoint, changes: Mapping[str, Any]) -> Preset:
    """The network keeps the shape that it has in `start`, whatever the preset would give on the new data."""
    shape = flatten({"model": start.config.model.model_dump()})
    shape["data.pool_deviation"] = start.config.data.pool_deviation
    return preset.changed(shape | dict(changes))


def start_from(model: Model, start: Checkpoint) -> None:
    """Copy the weights and the standardisation. With other classes, all that depends on the classes stays new."""
    own = model.state_dict()
    per_class = set() if list(model.classes) == start.provenance.classes else _depending_on_classes(model, start)
    taken = {name: tensor for name, tensor in start.state.items() if name not in per_class}
    wanted = own.keys() - per_class
    unfit = [name for name in wanted if name not in taken or taken[name].shape != own[name].shape]
    if unfit or taken.keys() - wanted:
        raise UserError(
            f"{start.path} does not fit this model, in {some(sorted({*unfit, *(taken.keys() - wanted)}), 3)}. "
            "Leave out the --set options that change its shape."
        )
    model.load_state_dict(own | taken)
    model.feature_limit = start.provenance.feature_limit


def _depending_on_classes(model: Model, start: Checkpoint) -> set[str]:
    """The tensors whose shape changes with the number of classes. This needs no word from the method."""
    with_one_more = new_model(start.entry, model.method.config, model.feature_width, [*model.classes, ""]).state_dict()
    return {name for name, tensor in model.state_dict().items() if tensor.shape != with_one_more[name].shape}
