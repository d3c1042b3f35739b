"""One method on one fold with one seed, in a folder of its own."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Any

import torch

from ontal_bench.datasets.dataset import Split
from ontal_bench.errors import UserError, some
from ontal_bench.experiments.fitting import training_set, untrained_model
from ontal_bench.experiments.weights import (
    WEIGHTS_FILE,
    Checkpoint,
    Provenance,
    differences,
    read_checkpoint,
    save_weights,
)
from ontal_bench.files.predictions import to_document
from ontal_bench.files.text import read_json
from ontal_bench.hardware import choose_dtype, describe_hardware
from ontal_bench.harness.detection import detect, refuse_too_long
from ontal_bench.harness.model import Model
from ontal_bench.methods.settings import MethodConfig
from ontal_bench.progress import note
from ontal_bench.registry.entries import Entry
from ontal_bench.results import scoring
from ontal_bench.results.protocols import load_protocol
from ontal_bench.storage import digest, exclusive, require_format, write_json
from ontal_bench.training import processes
from ontal_bench.training.loop import RESUME_FILE, train

FORMAT_VERSION = 1


def scorer_of(split: Split) -> scoring.Scorer:
    return scoring.Scorer(
        split.annotations.only([video.name for video in split.test]), load_protocol(split.dataset.protocol)
    )


@dataclass(frozen=True)
class Recipe:
    """What the jobs of one run share."""

    entry: Entry
    preset: str
    config: MethodConfig
    modified: bool
    max_videos: int | None
    device: torch.device
    precision: str
    checkpoint: Checkpoint | None

    @cached_property
    def weights_key(self) -> dict[str, Any]:
        """All that decides the weights, apart from the data and the seed."""
        key = {"method": self.entry.weights_of, "revision": self.entry.method.revision, "max_videos": self.max_videos}
        if processes.count() > 1:
            key["processes"] = processes.count()
        if (source_hash := self.entry.source_hash) is not None:
            key["source_code"] = source_hash
        source = {"checkpoint": self.checkpoint.content_hash()} if self.checkpoint else {"precision": self.precision}
        # Without defaults, so that a setting added later leaves the keys of earlier runs as they were.
        return key | source | self.config.model_dump(mode="json", exclude={"decoding"}, exclude_defaults=True)

    def default_folder(self, dataset: str) -> Path:
        return Path(f"{self.entry.weights_of}-{dataset}-{self.preset}-{digest(self.weights_key)[:6]}")


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    split: Split
    seed: int | None
    out: Path

    @property
    def folder(self) -> Path:
        part = self.split.name if self.split.fold is None else f"fold-{self.split.fold}"
        return self.out / part / ("checkpoint" if self.recipe.checkpoint else f"seed-{self.seed}")

    @property
    def weights_key(self) -> dict[str, Any]:
        return self.recipe.weights_key | {
            "dataset": self.split.dataset.name,
            "training_data": self.split.train_hash,
        }

    def refuse_conflict(self) -> None:
        """A folder belongs to the first weights trained in it. Nothing in it is reused or replaced otherwise."""
        if (path := self.folder / "config.json").exists():
            stored = require_format(read_json(path), FORMAT_VERSION, path)
            if changed := differences(stored.get("weights_key", {}), self.weights_key):
                raise UserError(f"{self.folder} holds a run that differs in {some(changed)}. Choose another --out.")
        elif strays := [name for name in (WEIGHTS_FILE, RESUME_FILE, "result.json") if (self.folder / name).exists()]:
            raise UserError(
                f"{self.folder} has {some(strays)} but no config.json to say of what. Choose another --out."
            )

    def __call__(self) -> dict[str, Any]:
        """Under torchrun, the other processes only help to train, and get the first one's result."""
        if processes.rank():
            if processes.from_each(None)[0]:
                self._train()
            return dict(processes.from_each(None)[0])
        with self._own_folder():
            folder, result = self._result_folder()
            is_finished = result is not None and (folder / "predictions.json").exists()
            has_weights = self.recipe.checkpoint is not None or (self.folder / WEIGHTS_FILE).exists()
            if processes.from_each(not is_finished and not has_weights)[0]:
                self._train()
            if result is not None and is_finished:
                note(f"Reusing {folder / 'result.json'}.")
            else:
                result = self._test(folder, *self._trained_model())
            return dict(processes.from_each(result | {"folder": str(folder)})[0])

    @contextmanager
    def _own_folder(self) -> Iterator[None]:
        with exclusive(self.folder):
            self.refuse_conflict()
            if not (path := self.folder / "config.json").exists():
                config = self.recipe.config.model_dump(mode="json")
                write_json(
                    path,
                    {"format_version": FORMAT_VERSION, "config": config, "weights_key": self.weights_key},
                )
            yield

    @property
    def result_key(self) -> str:
        """A hash of all that decides the result: config, data, seed, protocol and the method's revision."""
        recipe, protocol = self.recipe, load_protocol(self.split.dataset.protocol)
        decoding = recipe.config.decoding.model_dump(mode="json", exclude_defaults=True)
        testing = [recipe.entry.name, decoding, recipe.precision, self.split.test_hash, protocol.record()]
        return digest([self.weights_key, self.seed, *testing])

    def _result_folder(self) -> tuple[Path, dict[str, Any] | None]:
        """Other decoding settings, or other test data, reuse the weights and report into a subfolder."""
        for folder in (self.folder, self.folder / f"variant-{self.result_key[:8]}"):
            if not (path := folder / "result.json").exists():
                break
            if (stored := require_format(read_json(path), scoring.FORMAT_VERSION, path)).get("key") == self.result_key:
                return folder, stored
        return folder, None

    def _trained_model(self) -> tuple[Model, Provenance]:
        recipe, checkpoint = self.recipe, self.recipe.checkpoint
        if checkpoint is None:
            (self.folder / RESUME_FILE).unlink(missing_ok=True)
            checkpoint = replace(read_checkpoint(self.folder / WEIGHTS_FILE, None, {}), config=recipe.config)
        return checkpoint.build(recipe.device, choose_dtype(recipe.precision)), checkpoint.provenance

    def _train(self) -> None:
        recipe, split, seed = self.recipe, self.split, self.seed or 0
        note(f"Training {recipe.entry.name} ({recipe.preset}) on {recipe.device} in {self.folder}")
        if recipe.preset == "paper" and recipe.device.type == "cpu" and recipe.config.training.updates is None:
            note(
                "The paper preset is sized for a GPU and can take days or weeks on a CPU. --preset small takes minutes."
            )
        model = untrained_model(recipe.entry, recipe.config, split, seed).to(recipe.device)
        refuse_too_long(model, split.test)
        seconds = train(model.method, training_set(model, split), self.folder, seed, recipe.precision == "bf16")
        provenance = Provenance(
            method=recipe.entry.name,
            revision=recipe.entry.method.revision,
            preset=recipe.preset,
            modified=recipe.modified,
            config=recipe.config.model_dump(mode="json"),
            classes=list(model.classes),
            feature_width=split.feature_width,
            clip_steps=model.clip_steps,
            rate_hz=median(video.clock.rate_hz for video in split.train),
            backbone=split.backbone,
            dataset=split.dataset.name,
            synthetic=split.dataset.synthetic,
            fold=split.fold,
            seed=seed,
            training_videos=[video.name for video in split.train],
            training={
                "seconds": seconds,
                "precision": recipe.precision,
                "processes": processes.count(),
                "hardware": describe_hardware(recipe.device),
            },
        )
        if not processes.rank():
            save_weights(model, provenance, self.folder / WEIGHTS_FILE)

    def _test(self, folder: Path, model: Model, provenance: Provenance) -> dict[str, Any]:
        recipe, split, names = self.recipe, self.split, [video.name for video in self.split.test]
        started = time.monotonic()
        detections = detect(model, split.test)
        streaming = {"seconds": time.monotonic() - started, "precision": recipe.precision}
        scorer = scorer_of(split)
        scores = scorer.score(detections).result
        result = {
            "method": recipe.entry.name,
            "preset": recipe.preset,
            "dataset": split.dataset.name,
            "synthetic": split.dataset.synthetic,
            "split": split.name,
            "modified": recipe.modified or (split.name == "test" and not scores["protocol"]["standard_ground_truth"]),
            "fold": split.fold,
            "seed": self.seed,
            **scores,
            "key": self.result_key,
            "revision": provenance.revision,
            "config": recipe.config.model_dump(mode="json"),
            "max_videos": recipe.max_videos,
            "checkpoint_hash": recipe.weights_key.get("checkpoint"),
            "data": {
                "version": split.dataset.version,
                "train_hash": split.train_hash,
                "test_hash": split.test_hash,
            },
            "parameters": sum(parameter.numel() for parameter in model.parameters()),
            "training": provenance.training or None,
            "streaming": streaming | {"hardware": describe_hardware(recipe.device)},
        }
        write_json(folder / "predictions.json", to_document(detections, names), indent=None)
        write_json(folder / "annotations.json", scorer.annotations.to_document(), indent=None)
        write_json(folder / "result.json", result)  # last: it marks the job finished
        return result
