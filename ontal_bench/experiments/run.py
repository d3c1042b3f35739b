"""`ontal-bench run`: check everything, then train, stream and score each fold and seed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ontal_bench.datasets.catalog import Definition, find_dataset
from ontal_bench.datasets.check import oddities
from ontal_bench.datasets.dataset import Split
from ontal_bench.datasets.files import MissingFiles
from ontal_bench.datasets.splits import folds_of, load_split
from ontal_bench.errors import UserError, some
from ontal_bench.experiments.job import Job, in_default_folder
from ontal_bench.experiments.recipe import Recipe
from ontal_bench.experiments.transfer import refuse_unfit_checkpoint, refuse_unfit_features, starting_preset
from ontal_bench.experiments.watching import Watching, set_validation_aside
from ontal_bench.experiments.weights import Checkpoint, read_checkpoint
from ontal_bench.files.text import read_json
from ontal_bench.hardware import check_precision, choose_device
from ontal_bench.progress import note
from ontal_bench.registry.entries import find_method
from ontal_bench.registry.presets import Preset
from ontal_bench.results.summary import summarize
from ontal_bench.storage import PathLike, flatten
from ontal_bench.training import processes

RUNS = Path("runs")


def run(
    method: str,
    dataset: PathLike,
    *,
    preset: str | None = None,
    fold: int | None = None,
    seeds: Sequence[int] = (),
    changes: Mapping[str, Any] | None = None,
    settings: PathLike | None = None,
    checkpoint: PathLike | None = None,
    init_from: PathLike | None = None,
    split: str = "test",
    max_videos: int | None = None,
    device: str = "auto",
    precision: str = "fp32",
    data_root: PathLike | None = None,
    out: PathLike | None = None,
    force: bool = False,
    validate_every: int | None = None,
    keep_best: bool = False,
    tensorboard: bool = False,
) -> dict[str, Any]:
    """Returns what `ontal-bench run --json` prints. The arguments are that command's options.

    `changes` is `--set`, such as {"decoding.nms_iou": 0.5}. Bad input raises `UserError`.
    """
    entry = find_method(method)
    definition = find_dataset(dataset)
    chosen_device = processes.join(choose_device(device))
    check_precision(precision, chosen_device)
    watching = Watching(validate_every, keep_best, tensorboard)
    watching.check(processes.count())
    if not all(0 <= seed < 2**63 for seed in seeds):
        raise UserError("--seed must not be negative, and must fit into 63 bits.")

    if checkpoint is not None and (init_from is not None or watching != Watching()):
        raise UserError("--checkpoint skips training. Leave out the options for training, or use --init-from.")
    changes = {**(read_settings(Path(settings)) if settings else {}), **(changes or {})}

    stored = None
    start = None
    job_seeds: list[int | None]
    if checkpoint is None:
        plain = entry.preset(preset or definition.default_preset, definition.name)
        chosen_preset = plain.changed(changes)
        if init_from is not None:
            start = read_checkpoint(Path(init_from), method, {})
            chosen_preset = starting_preset(plain, start, changes)
        modified = chosen_preset != plain or start is not None or keep_best
        job_seeds = list(dict.fromkeys(seeds or [0]))
    else:
        stored = read_checkpoint(Path(checkpoint), method, changes)
        fold = _fold_of_checkpoint(stored, definition, fold, preset, seeds)
        chosen_preset = Preset(method, stored.provenance.preset, stored.config)
        modified = stored.provenance.modified
        job_seeds = [stored.provenance.seed]
    recipe = Recipe(
        entry,
        chosen_preset,
        modified=modified or max_videos is not None,
        source_hash=processes.from_each(entry.source_hash())[0],
        precision=precision,
        device=chosen_device,
        max_videos=max_videos,
        checkpoint=stored,
        start=start,
        watching=watching,
    )

    root = None if data_root is None else Path(data_root)
    splits = _load_splits(definition, fold, split, root, max_videos)
    for warning in oddities(splits[0]):
        if warning not in splits[0].annotations.warnings:  # those come with the result
            note(f"Warning: {warning}")
    jobs = [job for one in splits for job in _jobs(recipe, one, job_seeds, Path(out or RUNS), root)]
    if not out:
        jobs = in_default_folder(jobs)
    if not force:
        for job in jobs:
            job.refuse_conflict()
    return summarize([job.carry_out(force) for job in jobs]).to_json()


def read_settings(path: Path) -> dict[str, Any]:
    """A JSON file of dotted keys, either alone or under `settings`, as `tune` writes them."""
    document = read_json(path)
    settings = document.get("settings", document) if isinstance(document, dict) else None
    if not isinstance(settings, dict):
        raise UserError(f'{path} must be like {{"settings": {{"decoding.nms_iou": 0.5}}}}.')
    return flatten(settings)


def _jobs(recipe: Recipe, split: Split, seeds: Sequence[int | None], out: Path, root: Path | None) -> list[Job]:
    if recipe.checkpoint is not None:
        refuse_unfit_checkpoint(recipe.checkpoint, split)
    validation = None
    if recipe.watching.validate_every is not None:
        whole = split
        split, validation = set_validation_aside(whole, root, recipe.max_videos)
        recipe = replace(recipe, modified=recipe.modified or split is not whole)
    if recipe.start is not None:
        refuse_unfit_features(recipe.start, split)
    return [Job(recipe, split, seed, out, validation) for seed in seeds]


def _load_splits(
    dataset: Definition, fold: int | None, split: str, root: Path | None, limit: int | None
) -> list[Split]:
    splits = []
    missing = {}
    for number in folds_of(dataset, fold):
        try:
            splits.append(load_split(dataset, number, split, root, limit))
        except MissingFiles as error:
            missing[number] = error
    if missing:
        advice = (
            f"\nFolds {some(missing)} are missing. Or run one that is here: --fold {splits[0].fold}." if splits else ""
        )
        raise MissingFiles(f"{next(iter(missing.values()))}{advice}")
    return splits


def _fold_of_checkpoint(
    checkpoint: Checkpoint, dataset: Definition, fold: int | None, preset: str | None, seeds: Sequence[int]
) -> int | None:
    path = checkpoint.path
    trained = checkpoint.provenance
    if preset not in (None, trained.preset) or (trained.seed is not None and set(seeds) - {trained.seed}):
        raise UserError(f"{path} is already trained, with preset {trained.preset}. Leave out --preset and --seed.")
    if trained.dataset not in (None, dataset.name):
        return fold
    if trained.fold is not None and fold not in (None, trained.fold):
        raise UserError(
            f"{path} was trained on fold {trained.fold}, so it has seen the test videos of fold {fold}. "
            f"Use --fold {trained.fold}."
        )
    return trained.fold or fold
