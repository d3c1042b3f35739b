"""The training videos as a method sees them: features and instances, in steps."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ontal_bench.errors import UserError
from ontal_bench.methods.settings import DataSettings

Indices = NDArray[np.int64]
RESIDENT_BYTES_ON_CPU = 128 * 2**20


@dataclass(frozen=True)
class TrainingVideo:
    """One video. Step t covers the positions from t to t + 1."""

    num_steps: int
    rate_hz: float
    instances: NDArray[np.float64]  # (count, 3): start_step, end_step, label
    read: Callable[[Indices], NDArray[np.float32]]  # the features of some steps, (steps, width)
    # (count, 2): start_step and end_step of stretches that the annotators could not decide, as THUMOS14 marks them
    ambiguous: NDArray[np.float64] = field(default_factory=lambda: np.zeros((0, 2)))


class TrainingSet:
    """Serves windows of features. A set that is too large to hold is read from disk batch by batch.

    Batches are described by two integer arrays: `videos`, which index `self.videos`, and `steps` within them.

    Attributes:
        videos: The `TrainingVideo`s.
        lengths: Their numbers of steps, (videos,).
        num_steps: The sum of the lengths.
        instances: (videos, most instances in a video, [start_step, end_step, label]). Padding is NaN, which fails
            every comparison.
        device: Where the method is, and where every tensor from here is.
    """

    def __init__(
        self,
        videos: Sequence[TrainingVideo],
        feature_width: int,
        settings: DataSettings,
        prepare: Callable[[NDArray[np.float32]], Tensor],
        process: tuple[int, int] = (0, 1),
    ) -> None:
        """`prepare` standardises raw features and moves them to the device. `process` is a rank and a count."""
        self._process = process
        self._prepare = prepare
        self.videos = videos
        self.settings = settings
        self.augments = feature_width >= settings.min_augmented_width and bool(settings.blend or settings.offset_sigma)
        self.lengths = np.array([video.num_steps for video in videos])
        self.num_steps = int(self.lengths.sum())
        self._first_rows = self.lengths.cumsum() - self.lengths
        self._zero = torch.zeros_like(prepare(np.zeros((1, feature_width), np.float32)))
        self.device = self._zero.device

        most_instances = max(1, *(len(video.instances) for video in videos))
        self.instances = np.full((len(videos), most_instances, 3), np.nan)
        for padded, video in zip(self.instances, videos, strict=True):
            padded[: len(video.instances)] = video.instances

        on_gpu = self.device.type == "cuda"
        room_bytes = torch.cuda.mem_get_info(self.device)[0] // 3 if on_gpu else RESIDENT_BYTES_ON_CPU
        self._resident: Tensor | None = None
        if self.num_steps * self._zero.nbytes <= room_bytes:
            self._resident = self._zero.new_zeros(self.num_steps + 1, feature_width)  # the last row stays zero
            for video, first in zip(videos, self._first_rows, strict=True):
                self._resident[first : first + video.num_steps] = prepare(video.read(np.arange(video.num_steps)))

    def tensor(self, values: NDArray[np.generic]) -> Tensor:
        """Targets on the method's device, with real numbers as float32."""
        tensor = torch.as_tensor(values, dtype=torch.float32 if values.dtype.kind == "f" else None)
        # From pinned memory the copy is queued, so the next batch is prepared while the GPU works on this one.
        return tensor.pin_memory().to(self.device, non_blocking=True) if self._zero.is_cuda else tensor

    def own_share(self, batch: Indices) -> Indices:
        """The part of a batch that this process trains on: all of it, unless torchrun started several."""
        rank, count = self._process
        if len(batch) < count:
            raise UserError(f"{count} processes cannot share a batch of {len(batch)}. Start fewer.")
        return np.array_split(batch, count)[rank]

    def draw(self, count: int, rng: np.random.Generator, tail_steps: int = 0) -> tuple[Indices, Indices]:
        """`count` steps, drawn evenly from all videos and from `tail_steps` after each.

        Returns videos and steps, each (count,), or under torchrun this process's share of them.
        """
        rows = rng.integers(self.num_steps + tail_steps * len(self.videos), size=count)
        return self.locate(self.own_share(rows), tail_steps)

    def draw_clips(self, count: int, length: int, rng: np.random.Generator) -> tuple[Indices, Indices]:
        """Videos, (count,), and consecutive steps, (count, length). Only a shorter video is run past."""
        videos, middles = self.draw(count, rng)
        firsts = np.minimum(middles - length // 2, self.lengths[videos] - length).clip(0)
        return videos, firsts[:, None] + np.arange(length)

    def new_generator(self) -> np.random.Generator:
        """For randomness while a stage is set up. It is seeded from torch, which the training loop seeds."""
        return np.random.default_rng(int(torch.randint(2**62, ())))

    def locate(self, rows: Indices, tail_steps: int = 0) -> tuple[Indices, Indices]:
        """The inverse of `rows`: the video and the step of each row."""
        firsts = self._first_rows + tail_steps * np.arange(len(self.videos))
        videos = firsts.searchsorted(rows, side="right") - 1
        return videos, rows - firsts[videos]

    def inside(self, videos: Indices | int, steps: Indices) -> NDArray[np.bool_]:
        """Which steps lie within their video. `videos` broadcasts against `steps`."""
        return (steps >= 0) & (steps < self.lengths[videos])

    def rows(self, videos: Indices | int, steps: Indices) -> Indices:
        """Rows in a table of all steps of all videos, which has one last row for steps outside a video."""
        return np.where(self.inside(videos, steps), self._first_rows[videos] + steps, self.num_steps)

    def read(self, videos: Indices | int, steps: Indices) -> Tensor:
        """Features, (*steps.shape, width). Steps outside their video are zero. `videos` broadcasts."""
        if self._resident is not None:
            return torch.embedding(self._resident, self.tensor(self.rows(videos, steps)))
        inside = self.inside(videos, steps)
        videos = np.broadcast_to(videos, steps.shape)
        features = self._zero.new_zeros(*steps.shape, self._zero.shape[1])
        for video in np.unique(videos[inside]):
            chosen = inside & (videos == video)
            features[self.tensor(chosen)] = self._prepare(self.videos[video].read(steps[chosen]))
        return features

    def read_augmented(self, videos: Indices, steps: Indices, rng: np.random.Generator) -> Tensor:
        """Augmented windows, (batch, length, width), for `videos` (batch,) and `steps` (batch, length)."""
        features = self.read(videos[:, None], steps)
        if not self.augments:
            return features
        batch, _, width = features.shape
        inside = self.inside(videos[:, None], steps)[..., None]  # padding stays zero, as it is in a stream
        if self.settings.blend:
            self._blend_with_others(features, inside, rng)
        if self.settings.offset_sigma:
            offsets = rng.normal(0, self.settings.offset_sigma, (batch, 1, width))
            features.addcmul_(self.tensor(offsets), self.tensor(inside.astype(np.float32)))
        return features

    def _blend_with_others(self, features: Tensor, inside: NDArray[np.bool_], rng: np.random.Generator) -> None:
        """Mix a random other window into each one, in place, at a weight that changes every few steps."""
        batch, length, _ = features.shape
        other_videos, other_firsts = self.locate(rng.integers(self.num_steps, size=batch))
        other_steps = (other_firsts[:, None] + np.arange(length)) % self.lengths[other_videos, None]

        span_steps = self.settings.blend_steps
        span_of_step = (np.arange(length) + rng.integers(span_steps)) // span_steps
        draws = rng.random((batch, span_of_step[-1] + 1, 1))
        weights = self.settings.blend * draws[:, span_of_step] ** 2
        features.lerp_(self.read(other_videos[:, None], other_steps), self.tensor(weights * inside))

    def chunks(self, video: int, rng: np.random.Generator, chunk_steps: int = 256) -> Iterator[Tensor]:
        """A whole video in augmented chunks, (steps, width), for a stage that runs an earlier one over it."""
        for first in range(0, self.lengths[video], chunk_steps):
            steps = np.arange(first, min(first + chunk_steps, self.lengths[video]))
            yield self.read_augmented(np.array([video]), steps[None], rng)[0]
