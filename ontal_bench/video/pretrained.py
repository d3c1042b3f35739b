"""Loading a Hugging Face model safely, and hashing all in it that decides its features."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.utils import cached_file

from ontal_bench.files.text import read_json
from ontal_bench.storage import digest
from ontal_bench.video.receipts import content_hash

WEIGHT_FILES = ("model.safetensors", "model-*-of-*.safetensors", "adapter_model.safetensors")
INERT_CONFIG_KEYS = {"transformers_version", "_name_or_path", "_commit_hash"}


@dataclass(frozen=True)
class Normalisation:
    """A model takes (pixel - mean) / deviation, where pixels run from 0 to 255. Both hold a value for each colour."""

    mean: list[float]
    deviation: list[float]


def read_preprocessing(name: str) -> dict[str, Any]:
    """The settings of a model's image or video processor."""
    with suppress(OSError):
        settings, _ = transformers.ImageProcessingMixin.get_image_processor_dict(name)
        return dict(settings)
    with suppress(OSError):
        return dict(read_json(Path(cached_file(name, "video_preprocessor_config.json"))))
    raise ValueError("it has no preprocessor_config.json, which says how to scale pixels")


def normalisation(preprocessing: dict[str, Any]) -> Normalisation:
    """A processor rescales, may subtract an offset of 1 (ViViT), and then normalises. This is all three in one."""
    mean = torch.zeros(3, dtype=torch.float64)
    deviation = torch.ones(3, dtype=torch.float64)
    if preprocessing.get("do_normalize", True):
        if preprocessing.get("image_mean") is None or preprocessing.get("image_std") is None:
            raise ValueError("its preprocessor_config.json lacks image_mean or image_std")
        mean += torch.tensor(preprocessing["image_mean"], dtype=torch.float64)
        deviation *= torch.tensor(preprocessing["image_std"], dtype=torch.float64)
    if preprocessing.get("do_rescale", True):
        if preprocessing.get("offset"):
            mean += 1
        factor = preprocessing.get("rescale_factor", 1 / 255)
        mean /= factor
        deviation /= factor
    return Normalisation(mean.tolist(), deviation.tolist())


def read_config(name: str) -> Any:
    transformers.logging.set_verbosity_error()  # such as that a classifier's head goes unused
    transformers.logging.disable_progress_bar()
    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    if config.model_type == "vit_mae":
        config.mask_ratio = 0.0  # it hides three patches in four, even outside training
    return config


def load_model(name: str, config: Any) -> tuple[Any, list[str]]:
    """The model, and the names of the weights that its files lack. Its code is never run, and pickles are refused.

    Those weights would be random. They are set to NaN, so that it shows if the features depend on one.
    """
    model, loading = transformers.AutoModel.from_pretrained(
        name,
        config=config,
        trust_remote_code=False,
        use_safetensors=True,
        dtype=torch.float32,
        output_loading_info=True,
    )
    missing = sorted(loading["missing_keys"])
    weights = model.state_dict()
    for key in missing:
        if key in weights and weights[key].is_floating_point():
            weights[key].fill_(torch.nan)
    return model.eval(), missing


def files_hash(name: str) -> str:
    """A hash of a loaded model's config and weights.

    It is taken from the files, because the keys and defaults in memory change with the version of transformers.
    """
    config_file = Path(cached_file(name, "config.json"))
    config = {key: value for key, value in read_json(config_file).items() if key not in INERT_CONFIG_KEYS}
    folder = config_file.parent
    weight_files = [file for pattern in WEIGHT_FILES for file in sorted(folder.glob(pattern))]
    if "transformers_weights" in config:  # it names a file of its own
        weight_files = sorted(folder.rglob("*.safetensors"))
    return digest([config, [content_hash(file) for file in weight_files]])


def first_layer_hash(network: torch.nn.Module) -> str | None:
    """What release 0.1.0 knew a backbone by. The datasets and weights that it stored carry this."""
    for weight in network.parameters():
        if weight.ndim == 4:
            return hashlib.sha256(weight.detach().numpy().tobytes()).hexdigest()[:16]
    return None
