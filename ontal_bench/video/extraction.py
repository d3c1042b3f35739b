"""`ontal-bench extract`: video files become a dataset folder's features."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray

from ontal_bench.errors import UserError, some, unknown
from ontal_bench.files.text import read_json
from ontal_bench.hardware import choose_device
from ontal_bench.progress import note, progress
from ontal_bench.storage import PathLike, atomic, exclusive, write_json
from ontal_bench.video import receipts
from ontal_bench.video.fast_cpu import has_fast_bf16
from ontal_bench.video.receipts import Receipt, Recipe
from ontal_bench.video.sources import file_source, video_files

if TYPE_CHECKING:
    from ontal_bench.video.backbone import Backbone

MIN_RATE_HZ = 0.001
MAX_RATE_HZ = 240
PRECISIONS = ("fp32", "bf16", "int8")
BATCH_FRAMES = {"cpu": 8, "cuda": 64}
OUTDATED_FOLDER = "outdated-features"
MIN_PYAV_VERSION = 18  # earlier ones crash on some formats, and get colours wrong


def extract(
    videos: Sequence[PathLike],
    out: PathLike,
    *,
    backbone: str = "microsoft/resnet-50",
    rate_hz: float = 4,
    device: str = "auto",
    precision: str = "fp32",
) -> dict[str, Any]:
    """Write `features/<video>.npy`, (steps, width), and `clock.json` into a dataset folder.

    `videos` are files or folders. The result names the videos that were `extracted`, those whose features were still
    right and were `reused`, and those that `failed`, each with its cause. It also lists the files that were `skipped`
    for not being videos, and `warnings`.
    """
    if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
        raise UserError(f"--rate must be from {MIN_RATE_HZ} to {MAX_RATE_HZ} features a second.")
    folder = Path(out)
    files, others = video_files([Path(video) for video in videos])
    skipped = [str(file) for file in others if not _is_output(file, folder)]
    chosen_device = choose_device(device)
    model = load_backbone(backbone, chosen_device, precision)
    recipe = Recipe(backbone_hash=model.record.weights_hash, rate_hz=rate_hz)

    extracted = []
    reused = []
    failed = {}
    warnings = [f"Skipped, for lack of a video's suffix: {some(skipped, 50)}."] if skipped else []
    if precision == "bf16" and chosen_device.type == "cpu" and not has_fast_bf16():
        note("Warning: this processor has no bf16 instructions, so --precision fp32 is probably faster.")
    if precision == "int8" and chosen_device.type != "cpu":
        note("Warning: --precision int8 runs on the CPU. With a GPU, --precision bf16 is probably faster.")
    with exclusive(folder), progress("Extracting", len(files)) as advance:
        _prepare_folder(folder, files, model, recipe)
        for file in files:
            target = folder / "features" / f"{file.stem}.npy"
            try:
                receipt = _reusable(target, file, recipe)
                if receipt is None:
                    receipt = _extract_video(file, target, model, recipe, BATCH_FRAMES[chosen_device.type])
                    extracted.append(file.stem)
                else:
                    reused.append(file.stem)
                warnings += receipt.warnings
            except UserError as error:
                failed[file.stem] = str(error)
            advance(1)
        with suppress(OSError):  # it stays if it holds something
            (folder / OUTDATED_FOLDER).rmdir()
    return {
        "folder": str(folder),
        "extracted": extracted,
        "reused": reused,
        "failed": failed,
        "skipped": skipped,
        "warnings": warnings,
    }


def load_backbone(
    name: str, device: torch.device, precision: str = "fp32", mean_and_std_only: bool = False
) -> "Backbone":
    """A `Backbone`, or a message that says what to install."""
    if precision not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS)
    try:
        import av

        from ontal_bench.video.backbone import Backbone
    except ImportError as error:
        raise UserError(f"Reading videos needs {error.name}. Install the extra: pip install '.[video]'.") from error
    if int(av.__version__.partition(".")[0]) < MIN_PYAV_VERSION:
        raise UserError(f"PyAV {av.__version__} misreads some videos. Upgrade: pip install 'av>={MIN_PYAV_VERSION}'.")
    return Backbone(name, device, precision, mean_and_std_only)


def _is_output(file: Path, folder: Path) -> bool:
    """The dataset folder may lie among the videos."""
    is_inside = file.resolve().is_relative_to(folder.resolve())
    return is_inside and (file.suffix == ".npy" or file.name == "clock.json")


def _prepare_folder(folder: Path, videos: Sequence[Path], model: "Backbone", recipe: Recipe) -> None:
    """Write `clock.json`, once it is sure that the folder will not mix features of two kinds."""
    existing = sorted(folder.glob("features/[!.]*.npy"))
    outdated = _outdated(folder, existing, model, recipe) if existing else []
    given_names = {video.stem for video in videos}
    left_behind = [features.stem for features in outdated if features.stem not in given_names]
    if left_behind:
        raise UserError(
            f"{folder} holds features that another release extracted by other rules, and the two must not mix. "
            f"Give the videos of {some(left_behind)} too, so that all are extracted again, or choose another --out."
        )
    for features in outdated:
        _set_aside(features)
    write_json(folder / "clock.json", {"rate_hz": recipe.rate_hz, "backbone": asdict(model.record)})


def _outdated(folder: Path, existing: list[Path], model: "Backbone", recipe: Recipe) -> list[Path]:
    """The features that this backbone made by other rules. Those of another backbone are refused."""
    clock_file = folder / "clock.json"
    clock = read_json(clock_file) if clock_file.exists() else None
    match clock:
        case {"rate_hz": recipe.rate_hz, "backbone": {"weights_hash": recipe.backbone_hash}}:
            found = {features: receipts.read_receipt(features) for features in existing}
            return [features for features, receipt in found.items() if receipt and receipt.recipe != recipe]
        case {"rate_hz": recipe.rate_hz, "backbone": {"weights_hash": model.first_layer_hash}}:
            return existing
    raise UserError(
        f"{folder} holds features from another backbone or rate. A backbone counts as another once its weights, "
        "config, preprocessing or --precision change. Choose another --out, or delete the folder's features."
    )


def _set_aside(features: Path) -> None:
    """Outdated features must not be trained on. They are kept until new ones replace them, which may fail."""
    destination = _outdated_path(features)
    destination.parent.mkdir(exist_ok=True)
    features.replace(destination)


def _outdated_path(features: Path) -> Path:
    return features.parent.with_name(OUTDATED_FOLDER) / features.name


def _reusable(target: Path, video: Path, recipe: Recipe) -> Receipt | None:
    try:
        video.open("rb").close()
    except OSError as error:
        raise UserError(f"Cannot read {video}: {error.strerror}.") from error
    return receipts.valid_receipt(target, video, recipe)


def _extract_video(video: Path, target: Path, model: "Backbone", recipe: Recipe, batch_frames: int) -> Receipt:
    if target.exists():
        _set_aside(target)
    status = receipts.file_status(video)
    warnings: list[str] = []
    blocks = list(model.features(file_source(video), recipe.rate_hz, batch_frames, warnings.append))
    video_hash = receipts.content_hash(video)
    if receipts.file_status(video) != status:
        raise UserError(f"{video} changed while it was read. Extract it again once it is complete.")

    _save_blocks(target, blocks)
    receipt = Receipt(
        recipe=recipe,
        video_hash=video_hash,
        video_status=status,
        features_hash=receipts.content_hash(target),
        warnings=warnings,
    )
    receipts.write_receipt(target, receipt)
    _outdated_path(target).unlink(missing_ok=True)
    return receipt


def _save_blocks(target: Path, blocks: list[NDArray[np.float32]]) -> None:
    """Write blocks of (steps, width) as one array, without a second copy of them in memory."""
    shape = (sum(len(block) for block in blocks), blocks[0].shape[1])
    header = {"descr": np.dtype(np.float32).str, "fortran_order": False, "shape": shape}
    with atomic(target) as scratch, scratch.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for block in blocks:
            file.write(block.tobytes())
