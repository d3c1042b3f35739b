"""Trains the model of a job, and saves it with a record of what it has seen."""

from contextlib import closing
from typing import NamedTuple

from ontal_bench.datasets.dataset import Split
from ontal_bench.experiments.fitting import training_rates, training_set, untrained_model
from ontal_bench.experiments.folders import RunFolder
from ontal_bench.experiments.recipe import Recipe
from ontal_bench.experiments.transfer import fingerprints, start_from
from ontal_bench.experiments.watching import Watcher, Watching
from ontal_bench.experiments.weights import Provenance, save_weights
from ontal_bench.hardware import describe_hardware, training_precision
from ontal_bench.harness.detection import refuse_unfit_videos
from ontal_bench.harness.model import Model
from ontal_bench.harness.precision import warn_if_no_gain
from ontal_bench.methods.settings import MethodConfig
from ontal_bench.progress import note
from ontal_bench.registry.rules import Measures
from ontal_bench.training import processes
from ontal_bench.training.loop import train


class Training(NamedTuple):
    recipe: Recipe
    config: MethodConfig
    measures: Measures
    split: Split
    validation: Split | None
    seed: int


def train_and_save(training: Training, folder: RunFolder) -> None:
    recipe, config, _, split, validation, seed = training
    if recipe.preset.name == "paper" and recipe.device.type == "cpu" and config.training.updates is None:
        note("The paper preset is sized for a GPU and can take days or weeks on a CPU. --preset small takes minutes.")
    model = untrained_model(recipe.entry, config, split, seed)
    if recipe.start is not None:
        start_from(model, recipe.start)
    model.to(recipe.device)
    refuse_unfit_videos(model, split.test)
    warn_if_no_gain(model.method, training_precision(recipe.precision), recipe.device)

    is_first_process = processes.rank() == 0
    watching = recipe.watching if is_first_process else Watching()
    with closing(Watcher(watching, model, validation, folder.path)) as watcher:
        data = training_set(model, split)
        seconds = train(model.method, data, folder.path, seed, recipe.precision == "bf16", observer=watcher)
    if is_first_process:
        save_weights(model, _provenance(training, model, seconds), folder.weights)


def _provenance(training: Training, model: Model, seconds: float) -> Provenance:
    recipe, config, measures, split, validation, seed = training
    seen = split.train
    if recipe.watching.keep_best and validation is not None:
        seen = seen + validation.test  # they chose the weights
    names = [video.name for video in seen]
    marks = fingerprints(seen)
    if recipe.start is not None:
        earlier = recipe.start.provenance
        names = list(dict.fromkeys(earlier.training_videos + names))
        marks |= {f"{earlier.dataset}/{name}": mark for name, mark in earlier.fingerprints.items()}
    rates = training_rates(split)
    return Provenance(
        method=recipe.entry.name,
        revision=recipe.entry.method.revision,
        preset=recipe.preset.name,
        modified=recipe.modified,
        config=config.model_dump(mode="json"),
        classes=list(model.classes),
        feature_width=split.feature_width,
        feature_limit=model.feature_limit,
        clip_steps=model.clip_steps,
        rate_hz=rates.median_hz,
        rate_range_hz=(rates.slowest_hz, rates.fastest_hz),
        measures=measures,
        backbone=split.backbone,
        dataset=split.dataset.name,
        synthetic=split.dataset.synthetic,
        fold=split.fold,
        seed=seed,
        training_videos=names,
        fingerprints=marks,
        training={
            "seconds": seconds,
            "precision": training_precision(recipe.precision),
            "processes": processes.count(),
            "hardware": describe_hardware(recipe.device),
            "started_from": None if recipe.start is None else recipe.start.content_hash,
            "weights": "best on validation" if recipe.watching.keep_best else "last",
        },
    )
