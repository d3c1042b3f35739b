"""A pretrained image or video model as a feature extractor."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ontal_bench.datasets.dataset import BackboneRecord
from ontal_bench.errors import UserError, some
from ontal_bench.storage import digest
from ontal_bench.video import pretrained
from ontal_bench.video.decoding import Warn
from ontal_bench.video.fast_cpu import speed_up_resnet
from ontal_bench.video.frames import Clip, print_warning, sampled_clips
from ontal_bench.video.int8 import quantize_resnet
from ontal_bench.video.sources import Source

DEFAULT_FRAME_SIZE = 224
MAX_BLOCK_STEPS = 4096


class Encoder(nn.Module):
    """Normalised clips, (clips, frames, 3, size, size), to features, (clips, width).

    All that differs between architectures is here. A feature is the mean of the last layer over space and time.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.architecture = model.config.model_type
        # Of a model that pairs images with text, only the image tower is kept.
        tower = getattr(model, "vision_model", model)
        self.network = model if self.architecture == "xclip" else tower

        config = tower.config
        stated_frames = getattr(config, "num_frames", None) or getattr(config, "frames_per_clip", None)
        self.takes_video = stated_frames is not None
        self.clip_frames: int = stated_frames or 1
        self.frame_size = _frame_size(config)
        has_video_input = getattr(tower, "main_input_name", None) == "pixel_values_videos"
        self.input_name = "pixel_values_videos" if has_video_input else "pixel_values"

    def forward(self, clips: Tensor) -> Tensor:
        if self.architecture == "xclip":  # its image tower alone does not know the order of the frames
            return self.network.get_video_features(pixel_values=clips).pooler_output.float()

        inputs: dict[str, Any] = {self.input_name: clips if self.takes_video else clips[:, 0]}
        if self.architecture == "vjepa2":
            inputs["skip_predictor"] = True
        if self.architecture == "vit_mae":  # it shuffles its patches by this noise, even when it hides none
            patches = (self.frame_size // self.network.config.patch_size) ** 2
            inputs["noise"] = torch.arange(patches, device=clips.device).expand(len(clips), -1)

        hidden = self.network(**inputs).last_hidden_state  # (clips, width, rows, columns) or (clips, tokens, width)
        return hidden.float().mean((2, 3) if hidden.ndim == 4 else 1)


def _frame_size(config: Any) -> int:
    if config.model_type == "dinov2":  # it states 518, and interpolates its positions to any size
        return DEFAULT_FRAME_SIZE
    size = getattr(config, "crop_size", None) or getattr(config, "image_size", None) or DEFAULT_FRAME_SIZE
    return int(size[0] if isinstance(size, list | tuple) else size)


class Backbone:
    """Turns a video into features, from whole frames resized to a square."""

    def __init__(self, name: str, device: torch.device, precision: str, mean_and_std_only: bool = False) -> None:
        """`name` is a model on the Hugging Face hub, or a folder.

        `mean_and_std_only` ignores the processor's other settings, for models trained on release 0.1.0's features.
        """
        self.name = str(Path(name).resolve()) if Path(name).is_dir() else name
        self._is_int8 = precision == "int8"
        self._device = torch.device("cpu") if self._is_int8 else device  # its kernels are the CPU's
        self._dtype = torch.bfloat16 if precision == "bf16" else torch.float32
        try:
            self._load(precision, mean_and_std_only)
        except Exception as error:  # hundreds of architectures fail in their own ways
            cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
            raise UserError(
                f"Cannot use {self.name!r} as a backbone: {cause}. Choose an image or video model with safetensors "
                "weights, such as microsoft/resnet-50 or microsoft/xclip-base-patch32."
            ) from error

    def _load(self, precision: str, mean_and_std_only: bool) -> None:
        config = pretrained.read_config(self.name)
        preprocessing = pretrained.read_preprocessing(self.name)
        if mean_and_std_only:
            preprocessing = {key: preprocessing.get(key) for key in ("image_mean", "image_std")}
        normalisation = pretrained.normalisation(preprocessing)
        self._mean = torch.tensor(normalisation.mean, device=self._device)
        self._deviation = torch.tensor(normalisation.deviation, device=self._device)

        model, missing_weights = pretrained.load_model(self.name, config)
        self._encoder = Encoder(model)
        self.clip_frames = self._encoder.clip_frames
        self.first_layer_hash = pretrained.first_layer_hash(self._encoder)
        whole_hash = digest([pretrained.files_hash(self.name), asdict(normalisation)])
        self.record = BackboneRecord(self.name, f"{precision}:{whole_hash}")

        if self._is_int8:
            quantize_resnet(self._encoder.network)
        elif self._device.type == "cpu" and self._encoder.architecture == "resnet":
            speed_up_resnet(self._encoder, self._dtype)
        self._encoder.to(self._device, self._dtype)
        self._try_out(missing_weights)

    def _try_out(self, missing_weights: list[str]) -> None:
        """Refuse a model that cannot take frames, or whose features are random, before any video is read."""
        size = self._encoder.frame_size
        noise = np.random.default_rng(0).integers(256, size=(self.clip_frames, size, size, 3), dtype=np.uint8)
        clip = Clip(tuple(noise), steps=1)
        try:
            first = self._encode([clip])
        except (TypeError, AttributeError, ValueError) as error:
            raise ValueError(f"it does not turn frames alone into a hidden state ({error})") from error
        if not np.isfinite(first).all():
            cause = f"its files lack the weights {some(missing_weights, 3)}" if missing_weights else None
            raise ValueError(cause or "its features are not finite numbers")
        if first.ndim != 2 or len(first) != 1:
            raise ValueError(f"it gives features of shape {first.shape} for one clip")
        if not np.allclose(first, self._encode([clip]), rtol=1e-4, atol=1e-5):
            raise ValueError("it gives other features each time that it sees the same frames")

    def clips(self, source: Source, rate_hz: float, warn: Warn = print_warning) -> Iterator[Clip]:
        return sampled_clips(source, rate_hz, self._encoder.frame_size, self.clip_frames, warn)

    def encode(self, clips: Sequence[Clip]) -> NDArray[np.float32]:
        """One feature for each clip: (clips, width)."""
        features = self._encode(clips)
        if not np.isfinite(features).all():
            raise UserError(f"{self.name} gave features that are not finite numbers. Choose another --backbone.")
        return features

    @torch.inference_mode()
    def _encode(self, clips: Sequence[Clip]) -> NDArray[np.float32]:
        images = np.array([clip.images for clip in clips])  # (clips, frames, size, size, 3)
        pixels = (torch.from_numpy(images).to(self._device) - self._mean) / self._deviation
        pixels = pixels.to(self._dtype).permute(0, 1, 4, 2, 3)  # in memory, the colours stay last
        if self._is_int8:  # in a batch, how a frame is rounded would depend on later ones
            return torch.cat([self._encoder(clip) for clip in pixels.split(1)]).numpy()
        return self._encoder(pixels).cpu().numpy()

    def features(
        self, source: Source, rate_hz: float, batch_frames: int = 1, warn: Warn = print_warning
    ) -> Iterator[NDArray[np.float32]]:
        """Consecutive blocks of features, (steps, width). With `batch_frames` 1, each comes as soon as it can."""
        clips = self.clips(source, rate_hz, warn)
        batch_clips = max(1, batch_frames // self.clip_frames)
        while batch := list(islice(clips, batch_clips)):
            for clip, feature in zip(batch, self.encode(batch), strict=True):
                yield from repeated(feature, clip.steps)


def repeated(feature: NDArray[np.float32], steps: int) -> Iterator[NDArray[np.float32]]:
    """A feature, (width,), for some steps, in blocks: a still picture may last for hours."""
    for first in range(0, steps, MAX_BLOCK_STEPS):
        block_steps = min(MAX_BLOCK_STEPS, steps - first)
        yield np.broadcast_to(feature, (block_steps, len(feature)))
