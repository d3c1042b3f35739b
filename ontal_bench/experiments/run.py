"""`ontal-bench run`: check everything, then train, stream and score each fold and seed."""

from collections.abc import Mapping, Sequence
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
from ontal_bench.experiments.weights import Checkpoint, read_checkpoint
from ontal_bench.hardware import choose_device, choose_dtype
from ontal_bench.progress import note
from ontal_bench.registry.entries import find_method
from ontal_bench.registry.presets import Preset
from ontal_bench.results.summary import summarize
from ontal_bench.storage import PathLike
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
    checkpoint: PathLike | None = None,
    split: str = "test",
    max_videos: int | None = None,
    device: str = "auto",
    precision: str = "fp32",
    data_root: PathLike | None = None,
    out: PathLike | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Returns what `ontal-bench run --json` prints. The arguments are that command's options.

    `changes` is `--set`, such as {"decoding.nms_iou": 0.5}. Bad input raises `UserError`.
    """
    entry = find_method(method)
    definition = find_dataset(dataset)
    chosen_device = processes.join(choose_device(device))
    choose_dtype(precision)
    if not all(0 <= seed < 2**63 for seed in seeds):
        raise UserError("--seed must not be negative, and must fit into 63 bits.")

    job_seeds: list[int | None]
    if checkpoint is None:
        stored = None
        plain = entry.preset(preset or definition.default_preset, definition.name)
        chosen_preset = plain.changed(changes or {})
        modified = chosen_preset != plain
        job_seeds = list(dict.fromkeys(seeds or [0]))
    else:
        stored = read_checkpoint(Path(checkpoint), method, changes or {})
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
    )

    splits = _load_splits(definition, fold, split, None if data_root is None else Path(data_root), max_videos)
    if stored is not None:
        _refuse_unfit_checkpoint(stored, splits[0])
    if definition.folder is not None:
        for warning in oddities(splits[0]):
            note(f"Warning: {warning}")
    jobs = [Job(recipe, one, seed, Path(out or RUNS)) for one in splits for seed in job_seeds]
    if not out:
        jobs = in_default_folder(jobs)
    if not force:
        for job in jobs:
            job.refuse_conflict()
    return summarize([job.carry_out(force) for job in jobs])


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
        raise UserError(
            f"{path} was trained on {trained.dataset}, not {dataset.name}. To try it elsewhere, use `stream`."
        )
    if trained.fold is not None and fold not in (None, trained.fold):
        raise UserError(
            f"{path} was trained on fold {trained.fold}, so it has seen the test videos of fold {fold}. "
            f"Use --fold {trained.fold}."
        )
    return trained.fold or fold


def _refuse_unfit_checkpoint(checkpoint: Checkpoint, split: Split) -> None:
    path = checkpoint.path
    trained = checkpoint.provenance
    if trained.dataset is None and split.name == "validation":
        raise UserError(f"{path} was trained on all training videos, the validation ones too. Leave out --split.")
    seen = sorted(set(trained.training_videos) & {video.name for video in split.test})
    if seen:
        raise UserError(f"{path} was trained on {some(seen, 3)}, which this run would test on. Train on this split.")
    if trained.feature_width != split.feature_width:
        raise UserError(
            f"{path} takes features of width {trained.feature_width}, but those of {split.dataset.name} "
            f"have {split.feature_width}."
        )
    unseen = sorted(set(split.annotations.classes) - set(trained.classes))
    if unseen:
        raise UserError(f"{path} does not know these classes of {split.dataset.name}: {some(unseen)}.")
