"""One method on one fold with one seed: train it, stream the test videos, and score the log."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from ontal_bench.datasets.dataset import Split
from ontal_bench.errors import UserError
from ontal_bench.experiments.finished import ANNOTATIONS_FILE, CONFIG_FILE, PREDICTIONS_FILE, RESULT_FILE
from ontal_bench.experiments.fitting import measure, training_rates
from ontal_bench.experiments.folders import PROTOCOL_FILE, RunFolder
from ontal_bench.experiments.recipe import Recipe
from ontal_bench.experiments.scoring import protocol_of, scorer_of
from ontal_bench.experiments.trainer import Training, train_and_save
from ontal_bench.experiments.weights import Provenance, read_checkpoint
from ontal_bench.files.predictions import to_document
from ontal_bench.files.segments import Detections
from ontal_bench.hardware import choose_dtype, describe_hardware, explaining_lack_of_memory
from ontal_bench.harness.detection import model_outputs
from ontal_bench.harness.model import Model
from ontal_bench.harness.precision import int8_share, warn_if_no_gain
from ontal_bench.harness.replay_check import excerpts_with_emissions, replay_problem
from ontal_bench.methods.settings import MethodConfig
from ontal_bench.metrics.steps import StepMeans
from ontal_bench.progress import note
from ontal_bench.registry.rules import Measures
from ontal_bench.results.records import DataHashes, Hardware, Result, RunResult, StreamingRecord, TrainingRecord
from ontal_bench.storage import digest, exclusive, write_json
from ontal_bench.training import processes

REPLAY_CHECK_SHARE = 0.02  # of the time of training and streaming


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    split: Split
    seed: int | None
    out: Path
    validation: Split | None = None  # its `test` videos are scored during training

    @property
    def folder(self) -> RunFolder:
        part = self.split.name if self.split.fold is None else f"fold-{self.split.fold}"
        name = f"seed-{self.seed}" if self.recipe.checkpoint is None else "checkpoint"
        return RunFolder(self.out / part / name)

    @cached_property
    def measures(self) -> Measures:
        return measure(self.split, protocol_of(self.split).ranking_deadline_s)

    @cached_property
    def config(self) -> MethodConfig:
        """With every setting resolved."""
        return self.recipe.preset.fitted(self.measures)

    @cached_property
    def choices(self) -> dict[str, Any]:
        """The settings that the preset fitted to this data."""
        return self.recipe.preset.choices(self.measures)

    @cached_property
    def weights_key(self) -> dict[str, Any]:
        """All that decides the weights, apart from the seed."""
        ambiguous = self.split.annotations.ambiguous.in_videos(video.name for video in self.split.train)
        data = {
            "dataset": self.split.dataset.name,
            "training_data": digest([self.split.train_hash, sorted(ambiguous.rows())]),
        }
        if self.recipe.watching.keep_best and self.validation is not None:  # then decoding helps to choose the weights
            data["chosen_by"] = digest([self.validation.test_hash, self.config.decoding.model_dump(mode="json")])
        return self.config.model_dump(mode="json", exclude={"decoding"}) | self.recipe.weights_key | data

    @cached_property
    def result_key(self) -> str:
        """A hash of all that decides the result."""
        decoding = self.config.decoding.model_dump(mode="json")
        testing = [self.recipe.entry.name, decoding, self.recipe.precision, self.split.test_hash]
        return digest([self.weights_key, self.seed, *testing, vars(protocol_of(self.split))])

    def refuse_conflict(self) -> None:
        conflict = self.folder.conflict(self.weights_key)
        if conflict is not None:
            raise UserError(f"{conflict}. Choose another --out, or replace it with --force.")

    def carry_out(self, force: bool = False) -> RunResult:
        """The result: reused if it is there, unless `force` is set, and otherwise made from whatever is there."""
        if processes.rank():
            return self._help_to_train()
        with exclusive(self.folder.path), explaining_lack_of_memory():
            if force:
                result = self._finish_in(self._fresh_replacement())
                self.folder.take_replacement()
            else:
                self.refuse_conflict()
                result = self._finish_in(self.folder)
            result_folder = self.folder.result_folder(self.result_key)
            self.folder.mark_latest(result_folder)
        result = result.updated(folder=str(result_folder))
        processes.from_each(result.to_json())
        return result

    def _help_to_train(self) -> RunResult:
        """Under torchrun, the first process says where to train, if at all, and then shares its result."""
        training_folder = processes.from_each(None)[0]
        if training_folder is not None:
            self._train(training_folder)
        return RunResult.model_validate(processes.from_each(None)[0])

    def _fresh_replacement(self) -> RunFolder:
        """An interrupted `--force` of the same weights goes on. Any other starts anew."""
        replacement = self.folder.replacement
        if replacement.conflict(self.weights_key) is not None:
            replacement.clear()
        (replacement.path / RESULT_FILE).unlink(missing_ok=True)
        return replacement

    def _finish_in(self, folder: RunFolder) -> RunResult:
        folder.claim(self.config.model_dump(mode="json"), self.weights_key)
        if self.choices:
            note(_describe_choices(self.measures, self.choices))
        result = folder.finished_result(self.result_key)
        has_weights = self.recipe.checkpoint is not None or folder.weights.exists()
        must_train = result is None and not has_weights
        processes.from_each(folder if must_train else None)
        if must_train:
            self._train(folder)
        result_folder = folder.result_folder(self.result_key)
        if result is not None:
            note(f"Reusing {result_folder / RESULT_FILE}. --force runs it again.")
            return result
        return self._test(result_folder, *self._trained_model(folder))

    def _train(self, folder: RunFolder) -> None:
        recipe = self.recipe
        note(f"Training {recipe.entry.name} ({recipe.preset.name}) on {recipe.device} in {self.folder.path}")
        training = Training(recipe, self.config, self.measures, self.split, self.validation, self.seed or 0)
        train_and_save(training, folder)

    def _trained_model(self, folder: RunFolder) -> tuple[Model, Provenance]:
        checkpoint = self.recipe.checkpoint
        if checkpoint is None:
            folder.tidy()
            checkpoint = replace(read_checkpoint(folder.weights, None, {}), config=self.config)
        model = checkpoint.build(self.recipe.device, choose_dtype(self.recipe.precision))
        warn_if_no_gain(model.method, self.recipe.precision, self.recipe.device)
        is_own_dataset = checkpoint.provenance.dataset == self.split.dataset.name
        if checkpoint.provenance.rate_range_hz is None and model.training_rates is not None and is_own_dataset:
            # Weights of format version 1 record only the median rate. Their dataset has the rest.
            rates = training_rates(self.split)
            model.training_rates = replace(rates, median_hz=model.training_rates.median_hz)
        return model, checkpoint.provenance

    def _test(self, folder: Path, model: Model, provenance: Provenance) -> RunResult:
        started = time.monotonic()
        detections, step_scores = model_outputs(model, self.split.test)
        streaming_s = time.monotonic() - started
        self._refuse_false_replay(model, detections, streaming_s + provenance.training.get("seconds", 0))

        scorer = scorer_of(self.split)
        scores = scorer.score(detections).result
        if step_scores is None:
            scores = scores.updated(**dict.fromkeys(StepMeans.model_fields))
        else:
            step_means, warnings = scorer.score_steps(step_scores, model.classes)
            scores = scores.updated(**step_means.to_json()).with_warnings(*warnings)
        result = self._record(scores, model, provenance, streaming_s)
        annotations = scorer.annotations.to_document()
        for video in annotations["database"].values():
            video["subset"] = "test"  # whatever their names suggest, these are the videos that were scored
        write_json(folder / PREDICTIONS_FILE, to_document(detections, [v.name for v in self.split.test]), indent=None)
        write_json(folder / ANNOTATIONS_FILE, annotations, indent=None)
        self._write_stated_protocol(folder)
        write_json(folder / RESULT_FILE, result.to_json())  # last: it marks the job finished
        return result

    def _write_stated_protocol(self, folder: Path) -> None:
        """So that `eval` scores the folder's files as the run did."""
        dataset = self.split.dataset
        stated = {
            "tiou": dataset.tiou,
            "deadlines_s": dataset.deadlines_s,
            "ranking_deadline_s": dataset.ranking_deadline_s,
        }
        if any(stated.values()):
            write_json(folder / PROTOCOL_FILE, stated)

    def _refuse_false_replay(self, model: Model, detections: Detections, run_s: float) -> None:
        excerpts = excerpts_with_emissions(model, self.split.test, detections)
        problem = replay_problem(model, excerpts, budget_s=REPLAY_CHECK_SHARE * run_s)
        if problem is not None:
            raise UserError(
                f"{self.recipe.entry.name} gets no score, because {problem}. Fix or remove the `replay` of its "
                "stream; `ontal-bench audit` helps to find the cause. The weights are kept."
            )

    def _record(self, scores: Result, model: Model, provenance: Provenance, seconds: float) -> RunResult:
        recipe = self.recipe
        split = self.split
        has_other_truth = split.name == "test" and not scores.protocol.standard_ground_truth
        is_transferred = provenance.dataset not in (None, split.dataset.name)
        if is_transferred:
            scores = scores.with_warnings(f"These weights were trained on {provenance.dataset}, not on this dataset.")
        if recipe.watching.keep_best and split.name == "validation":
            scores = scores.with_warnings("These videos also chose the weights, so the scores are optimistic.")
        hardware = Hardware(**describe_hardware(recipe.device))
        streaming = StreamingRecord(seconds=seconds, precision=recipe.precision, hardware=hardware)
        if recipe.precision == "int8":
            streaming = streaming.updated(int8_share=int8_share(model.method))
        return RunResult(
            method=recipe.entry.name,
            preset=recipe.preset.name,
            dataset=split.dataset.name,
            trained_on=provenance.dataset,
            synthetic=split.dataset.synthetic,
            split=split.name,
            modified=recipe.modified or has_other_truth or is_transferred,
            fold=split.fold,
            seed=self.seed,
            **scores.to_json(),
            key=self.result_key,
            revision=provenance.revision,
            config=self.config.model_dump(mode="json"),
            fitted=self.choices,
            max_videos=recipe.max_videos,
            checkpoint_hash=recipe.weights_key.get("checkpoint"),
            data=DataHashes(version=split.dataset.version, train_hash=split.train_hash, test_hash=split.test_hash),
            parameters=sum(parameter.numel() for parameter in model.parameters()),
            training=TrainingRecord(**provenance.training) if provenance.training else None,
            streaming=streaming,
        )


def in_default_folder(jobs: Sequence[Job]) -> list[Job]:
    """Move the jobs of one run into a folder under their `out` that is named after their settings.

    If the data has changed since that name was used, a number is added to it.
    """
    name = jobs[0].recipe.folder_name(jobs[0].split.dataset.name)
    for number in count(1):
        out = jobs[0].out / (name if number == 1 else f"{name}-{number}")
        moved = [replace(job, out=out) for job in jobs]
        if not any(map(_meets_other_weights, moved)):
            break
    return moved


def _meets_other_weights(job: Job) -> bool:
    """In its own folder or in another seed's, so that the seeds of one folder can be averaged."""
    seeds = {job.folder.path, *(file.parent for file in job.folder.path.parent.glob(f"*/{CONFIG_FILE}"))}
    return any(RunFolder(path).conflict(job.weights_key) for path in seeds)


def _describe_choices(measures: Measures, choices: dict[str, Any]) -> str:
    settings = " ".join(f"{key}={str(value).lower().replace(' ', '')}" for key, value in choices.items())
    return (
        f"Fitted to the training set ({measures.rate_hz:.3g} steps a second, most instances "
        f"{measures.short_s:.3g} to {measures.long_s:.3g} s long): {settings}"
    )
