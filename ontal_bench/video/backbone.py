"""A pretrained image model as a feature extractor."""

import hashlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from ontal_bench.datasets.dataset import BackboneRecord
from ontal_bench.errors import UserError
from ontal_bench.video.frames import sampled_frames

FRAME_SIZE = 224


class Backbone:
    """The mean over space of a model's last layer, on whole frames resized to a square."""

    def __init__(self, name: str, device: torch.device) -> None:
        """`name` is a model on the Hugging Face hub, or a folder. Its code is never run, and pickles are refused."""
        name = str(Path(name).resolve()) if Path(name).is_dir() else name
        transformers.logging.set_verbosity_error()  # such as that a classifier's head goes unused
        transformers.logging.disable_progress_bar()
        try:
            model = transformers.AutoModel.from_pretrained(
                name, trust_remote_code=False, use_safetensors=True, dtype=torch.float32
            )
            preprocessing, _ = transformers.ImageProcessingMixin.get_image_processor_dict(name)
            mean, deviation = (torch.tensor(preprocessing[key]).view(-1, 1, 1) for key in ("image_mean", "image_std"))
        except (OSError, ValueError, KeyError, ImportError) as error:
            raise UserError(
                f"Cannot load {name!r} as an image backbone, such as microsoft/resnet-50: "
                f"{str(error).strip().splitlines()[0]}"
            ) from error
        self._model, self._device = getattr(model, "vision_model", model).eval().to(device), device
        self._mean, self._deviation = 255 * mean.to(device), 255 * deviation.to(device)
        is_fixed = getattr(self._model.config, "model_type", "") != "dinov2"  # it interpolates its positions
        self._size = getattr(self._model.config, "image_size", FRAME_SIZE) if is_fixed else FRAME_SIZE
        first_weight = next(weight for weight in self._model.parameters() if weight.ndim == 4)
        self.record = BackboneRecord(
            name, hashlib.sha256(first_weight.detach().cpu().numpy().tobytes()).hexdigest()[:16]
        )

    @torch.inference_mode()
    def features(self, video: Path, rate_hz: float, batch_frames: int = 1) -> Iterator[NDArray[np.float32]]:
        """Consecutive blocks of features, (steps, width). With `batch_frames` 1, each comes as soon as it can."""
        frames = sampled_frames(video, rate_hz, self._size)
        while batch := list(islice(frames, batch_frames)):
            images, repeats = zip(*batch, strict=True)
            pixels = torch.from_numpy(np.stack(images)).to(self._device).permute(0, 3, 1, 2)  # channels stay last
            hidden = self._model(pixel_values=(pixels - self._mean) / self._deviation).last_hidden_state
            yield np.repeat(hidden.mean((2, 3) if hidden.ndim == 4 else 1).cpu().numpy(), repeats, axis=0)
