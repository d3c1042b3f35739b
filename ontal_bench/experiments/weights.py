"""Trained models on disk: our safetensors files, and the checkpoints of a method's authors."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ontal_bench.datasets.dataset import BackboneRecord
from ontal_bench.errors import UserError, some
from ontal_bench.files.class_ids import THUMOS14_CLASSES
from ontal_bench.hardware import choose_device, choose_dtype
from ontal_bench.harness.model import Model
from ontal_bench.methods.interface import Task
from ontal_bench.methods.settings import MethodConfig, Settings
from ontal_bench.registry.entries import Entry, find_method, flatten
from ontal_bench.storage import PathLike, atomic, require_format

FORMAT_VERSION = 1
WEIGHTS_FILE = "weights.safetensors"


class Provenance(Settings):
    """What a set of weights is, and what it has seen."""

    format_version: int = FORMAT_VERSION
    method: str
    revision: int
    preset: str
    modified: bool
    config: dict[str, Any]
    classes: list[str]
    feature_width: int
    clip_steps: float = 1
    # The rest is unknown for a checkpoint of the method's authors.
    rate_hz: float | None = None  # the median of the training videos
    backbone: BackboneRecord | None = None
    dataset: str | None = None
    synthetic: bool = False
    fold: int | None = None
    seed: int | None = None
    training_videos: list[str] = []  # noqa: RUF012 (pydantic copies defaults)
    training: dict[str, Any] = {}  # noqa: RUF012 (time, precision and hardware)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    entry: Entry
    provenance: Provenance
    config: MethodConfig  # the stored one, with the user's changes
    state: dict[str, Tensor]

    def content_hash(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]

    def build(self, device: torch.device, dtype: torch.dtype) -> Model:
        task = Task(self.provenance.feature_width, len(self.provenance.classes))
        model = Model(self.entry.method(self.config, task), self.provenance.classes, self.provenance.clip_steps)
        model.rate_hz, model.backbone = self.provenance.rate_hz, self.provenance.backbone
        if bad := [name for name, tensor in self.state.items() if not tensor.isfinite().all()]:
            raise UserError(f"{self.path} is damaged: {some(bad, 2)} holds NaN or infinite weights.")
        try:
            model.load_state_dict(self.state)
        except RuntimeError as error:
            cause = " ".join(str(error).split()[6:])[:300]
            raise UserError(f"{self.path} does not fit {self.entry.name} with these settings: {cause}") from error
        return model.to(device).compute_in(dtype).eval()


def save_weights(model: Model, provenance: Provenance, path: Path) -> None:
    state = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in model.state_dict().items()}
    with atomic(path) as scratch:
        scratch.write_bytes(save(state, metadata={"ontal_bench": provenance.model_dump_json()}))


def read_checkpoint(path: Path, method: str | None, changes: Mapping[str, Any]) -> Checkpoint:
    """`path` is a weights file, or a run folder that holds just one."""
    if path.is_dir():
        if len(found := sorted(path.rglob(WEIGHTS_FILE))) != 1:
            raise UserError(f"{path} holds {len(found)} files named {WEIGHTS_FILE}. Name one. {some(found)}".strip())
        path = found[0]
    if not path.is_file():
        raise UserError(f"Checkpoint {path} does not exist.")
    return (_read_released if path.suffix in (".pth", ".pt", ".tar") else _read_own)(path, method, changes)


def _read_own(path: Path, method: str | None, changes: Mapping[str, Any]) -> Checkpoint:
    try:
        with safe_open(path, "pt") as file:
            record = json.loads((file.metadata() or {}).get("ontal_bench", "{}"))
            provenance = Provenance.model_validate(require_format(record, FORMAT_VERSION, path))
            state = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, ValidationError, json.JSONDecodeError) as error:
        raise UserError(f"{path} is not a complete {WEIGHTS_FILE} file: {str(error).splitlines()[0]}") from error
    trainer, entry = find_method(provenance.method), find_method(method or provenance.method)
    if entry.weights_of != trainer.weights_of:
        raise UserError(f"{path} holds weights of {trainer.name}, not {method}. Use --method {trainer.name}.")
    stored = entry.validate(provenance.config, source=str(path))
    if entry.name != trainer.name:
        decoding = entry.preset_config(provenance.preset, provenance.dataset or "").decoding
        stored = stored.model_copy(update={"decoding": decoding})
    config = entry.changed(stored, changes)
    if fixed := differences(stored.model_dump(exclude={"decoding"}), config.model_dump(exclude={"decoding"})):
        raise UserError(f"{path} is already trained, so only decoding settings can change, not {some(fixed)}.")
    provenance = provenance.model_copy(update={"modified": provenance.modified or config != stored})
    return Checkpoint(path, entry, provenance, config, state)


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
        task, model_settings, state = entry.method.import_released(stored)
    except UserError as error:
        raise UserError(f"Cannot load {path}: {error}.") from error
    paper = entry.preset_config("paper", "thumos14")
    config = entry.changed(paper, flatten({"model": model_settings}) | dict(changes))
    if task.num_classes != len(THUMOS14_CLASSES):
        raise UserError(f"{path} has {task.num_classes} classes. Released checkpoints are read for THUMOS14's 20 only.")
    provenance = Provenance(
        method=method,
        revision=entry.method.revision,
        preset="paper",
        modified=config != paper,
        config=config.model_dump(),
        classes=list(THUMOS14_CLASSES),
        feature_width=task.feature_width,
    )
    unscaled = {
        "feature_mean": torch.zeros(task.feature_width),
        "feature_scale": torch.ones(task.feature_width),
    }
    return Checkpoint(path, entry, provenance, config, unscaled | {f"method.{k}": v for k, v in state.items()})


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    old, new = flatten(old), flatten(new)
    return [f"{key} ({old.get(key)} -> {new.get(key)})" for key in old | new if old.get(key) != new.get(key)]


def load_model(
    checkpoint: PathLike,
    method: str | None = None,
    *,
    changes: Mapping[str, Any] | None = None,
    device: str = "auto",
    precision: str = "fp32",
) -> Model:
    """Load a weights file or a run folder, ready for `open_stream`. The authors' files need `method`."""
    chosen = choose_device(device), choose_dtype(precision)
    return read_checkpoint(Path(checkpoint), method, changes or {}).build(*chosen)
