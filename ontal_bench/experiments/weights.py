"""Trained models on disk: our safetensors files, and the checkpoints of a method's authors."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ontal_bench.datasets.catalog import find_dataset
from ontal_bench.datasets.dataset import BackboneRecord
from ontal_bench.errors import UserError, some
from ontal_bench.experiments.fitting import new_model
from ontal_bench.experiments.folders import WEIGHTS_FILE, locate_weights
from ontal_bench.files.class_ids import THUMOS14_CLASSES
from ontal_bench.hardware import check_precision, choose_device, choose_dtype
from ontal_bench.harness.model import Model
from ontal_bench.harness.precision import warn_if_no_gain
from ontal_bench.harness.wrapper import TrainingRates
from ontal_bench.methods.settings import MethodConfig
from ontal_bench.registry.configs import differences, validated
from ontal_bench.registry.entries import Entry, find_method
from ontal_bench.registry.rules import Measures
from ontal_bench.results.records import RunResult
from ontal_bench.results.store import read_run
from ontal_bench.storage import PathLike, atomic, flatten, require_format

FORMAT_VERSION = 2
RELEASED_SUFFIXES = (".pth", ".pt", ".tar")


class Provenance(BaseModel):
    """What a set of weights is, and what it has seen."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    format_version: int = FORMAT_VERSION
    method: str
    revision: int
    preset: str
    modified: bool
    config: dict[str, Any]
    classes: list[str]
    feature_width: int  # before pooling
    clip_steps: float = 1
    # The rest is unknown for a checkpoint of the method's authors.
    rate_hz: float | None = None  # the median of the training videos
    backbone: BackboneRecord | None = None
    dataset: str | None = None
    synthetic: bool = False
    fold: int | None = None
    seed: int | None = None
    training_videos: list[str] = Field(default_factory=list)
    training: dict[str, Any] = Field(default_factory=dict)  # time, precision and hardware
    # These are unknown in format version 1 too.
    feature_limit: float | None = None
    rate_range_hz: tuple[float, float] | None = None
    measures: Measures | None = None
    fingerprints: dict[str, str] = Field(default_factory=dict)  # of the training videos' features, by name

    @property
    def training_rates(self) -> TrainingRates | None:
        if self.rate_hz is None:
            return None
        slowest_hz, fastest_hz = self.rate_range_hz or (self.rate_hz, self.rate_hz)
        return TrainingRates(slowest_hz, self.rate_hz, fastest_hz)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    entry: Entry
    provenance: Provenance
    config: MethodConfig  # the stored one, with the user's changes
    state: dict[str, Tensor]

    @cached_property
    def content_hash(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]

    @torch.inference_mode(False)  # weights made in inference mode could not be used outside it
    def build(self, device: torch.device, dtype: torch.dtype) -> Model:
        known = self.provenance
        damaged = [name for name, tensor in self.state.items() if not tensor.isfinite().all()]
        if damaged:
            raise UserError(f"{self.path} is damaged: {some(damaged, 2)} holds NaN or infinite weights.")
        model = new_model(self.entry, self.config, known.feature_width, known.classes, known.clip_steps)
        model.feature_limit = known.feature_limit
        model.training_rates = known.training_rates
        model.backbone = known.backbone
        if self.path.suffix in RELEASED_SUFFIXES:
            model.published_rate_hz = find_dataset("thumos14").rate_hz
        try:
            model.load_state_dict(self.state)
        except RuntimeError as error:
            cause = " ".join(str(error).split()[6:])[:300]  # after torch's opening words
            raise UserError(f"{self.path} does not fit {self.entry.name} with these settings: {cause}") from error
        return model.to(device).compute_in(dtype).eval()


def load_model(
    checkpoint: PathLike,
    method: str | None = None,
    *,
    changes: Mapping[str, Any] | None = None,
    device: str = "auto",
    precision: str = "fp32",
) -> Model:
    """Load a weights file or a run's folder, ready for `open_stream`. The authors' files need `method`.

    A folder that `run` printed gives the decoding settings of its own result, and the folder above it those of the
    latest run. `changes` can change them, as in {"decoding.nms_iou": 0.5}.
    """
    chosen_device = choose_device(device)
    check_precision(precision, chosen_device)
    model = read_checkpoint(Path(checkpoint), method, changes or {}).build(chosen_device, choose_dtype(precision))
    warn_if_no_gain(model.method, precision, chosen_device)
    return model


def save_weights(model: Model, provenance: Provenance, path: Path) -> None:
    save_state(model, path, metadata={"ontal_bench": provenance.model_dump_json()})


def save_state(model: Model, path: Path, metadata: dict[str, str] | None = None) -> None:
    state = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in model.state_dict().items()}
    with atomic(path) as scratch:
        scratch.write_bytes(save(state, metadata=metadata))


def read_checkpoint(path: Path, method: str | None, changes: Mapping[str, Any]) -> Checkpoint:
    """`path` is a weights file, or a folder that `locate_weights` understands."""
    weights, result = locate_weights(path)
    if not weights.is_file():
        raise UserError(f"Checkpoint {weights} does not exist.")
    if weights.suffix in RELEASED_SUFFIXES:
        return _read_released(weights, method, changes)
    provenance, state = _read_safetensors(weights)
    if result is not None:
        provenance = _as_tested(provenance, read_run(result))

    trainer = find_method(provenance.method)
    entry = find_method(method or provenance.method)
    if entry.weights_of != trainer.weights_of:
        raise UserError(f"{weights} holds weights of {trainer.name}, not {method}. Use --method {trainer.name}.")
    stored = validated(entry.method.Config, provenance.config, source=str(weights))
    if entry.name != trainer.name:
        stored = stored.model_copy(update={"decoding": _own_decoding(entry, provenance, stored)})
    config = entry.changed(stored, changes)
    fixed = differences(stored.model_dump(exclude={"decoding"}), config.model_dump(exclude={"decoding"}))
    if fixed:
        raise UserError(f"{weights} is already trained, so only decoding settings can change, not {some(fixed)}.")
    provenance = provenance.model_copy(update={"modified": provenance.modified or config != stored})
    return Checkpoint(weights, entry, provenance, config, state)


def _read_safetensors(path: Path) -> tuple[Provenance, dict[str, Tensor]]:
    try:
        with safe_open(path, "pt") as file:
            record = json.loads((file.metadata() or {}).get("ontal_bench", "{}"))
            provenance = Provenance.model_validate(require_format(record, FORMAT_VERSION, path))
            names = file.keys()
            return provenance, {name: file.get_tensor(name) for name in names}
    except (SafetensorError, ValidationError, json.JSONDecodeError) as error:
        raise UserError(f"{path} is not a complete {WEIGHTS_FILE} file: {str(error).splitlines()[0]}") from error


def _as_tested(provenance: Provenance, result: RunResult) -> Provenance:
    """With the method's name and the decoding settings of one of the weights' results."""
    config = provenance.config | {"decoding": result.config["decoding"]}
    return provenance.model_copy(update={"method": result.method, "modified": result.modified, "config": config})


def _own_decoding(entry: Entry, provenance: Provenance, stored: MethodConfig) -> Any:
    """For a method that shares the weights of another, and decodes them in its own way."""
    preset = entry.preset(provenance.preset, provenance.dataset or "")
    if provenance.measures is None:
        return preset.config.decoding
    return preset.changed({"data.pool_steps": stored.data.pool_steps}).fitted(provenance.measures).decoding


def _read_released(path: Path, method: str | None, changes: Mapping[str, Any]) -> Checkpoint:
    if method is None:
        raise UserError(f"{path} does not say which method it belongs to. Name the method.")
    entry = find_method(method)
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except Exception as error:  # torch raises many types for a damaged file
        raise UserError(
            f"{path} is not a complete torch checkpoint of plain tensors. One that needs to run code is never "
            "loaded; if it was cut short, download it again."
        ) from error
    try:
        task, model_settings, method_state = entry.method.import_released(stored)
    except UserError as error:
        raise UserError(f"Cannot load {path}: {error}.") from error
    if task.num_classes != len(THUMOS14_CLASSES):
        raise UserError(f"{path} has {task.num_classes} classes. Released checkpoints are read for THUMOS14's 20 only.")

    paper = entry.preset_config("paper", "thumos14")
    config = entry.changed(paper, flatten({"model": model_settings}) | dict(changes))
    provenance = Provenance(
        method=method,
        revision=entry.method.revision,
        preset="paper",
        modified=config != paper,
        config=config.model_dump(),
        classes=list(THUMOS14_CLASSES),
        feature_width=task.feature_width,
    )
    state = {f"method.{name}": tensor for name, tensor in method_state.items()}
    state["feature_mean"] = torch.zeros(task.feature_width)
    state["feature_scale"] = torch.ones(task.feature_width)
    return Checkpoint(path, entry, provenance, config, state)
