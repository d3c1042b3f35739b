"""THUMOS14's frame captions as features: which words occur, projected on their principal components."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ontal_bench.datasets.cache import convert_once
from ontal_bench.datasets.contents import Contents, Features
from ontal_bench.datasets.dataset import Clock
from ontal_bench.datasets.files import DatasetFiles
from ontal_bench.datasets.layouts.common import release_annotations, train_and_test
from ontal_bench.errors import UserError
from ontal_bench.files.text import read_text
from ontal_bench.progress import note
from ontal_bench.storage import digest

RECIPE_VERSION = 1  # part of the data's identity: raise it when the features change
MIN_VIDEOS_PER_WORD = 5
WIDTH = 128
FRAMES_PER_STEP = 2
CLOCK = Clock(rate_hz=5)  # there are ten captions a second
CAPTION_LINE = re.compile(r"(\d{1,9})\.png -(.*)")
WORD = re.compile(r"[a-z]+")


def read(files: DatasetFiles, fold: int | None) -> Contents:
    annotations = release_annotations(files, fold, "captions/")
    train, test = train_and_test(annotations)
    return Contents(annotations, train, test, partial(_features, files, sorted(annotations.videos)), lambda *_: CLOCK)


def _features(files: DatasetFiles, videos: list[str], train: list[str]) -> Features:
    """Features of all `videos`. The vocabulary and the projection are fitted on `train` alone."""
    paths = files.require(*(f"captions/{video}.txt" for video in videos))
    sources = dict(zip(videos, paths, strict=True))
    text_hashes = {video: hashlib.sha256(path.read_bytes()).hexdigest() for video, path in sources.items()}
    fit_hash = digest([RECIPE_VERSION, WIDTH, [(video, text_hashes[video]) for video in train]])
    converted = convert_once(paths, lambda: _convert(sources, train), f"captions-{fit_hash}")
    return Features(
        files={video: (file,) for video, file in converted.items()},
        recipes={video: digest([fit_hash, text_hash]) for video, text_hash in text_hashes.items()},
    )


def read_captions(path: Path) -> list[str]:
    """One caption per frame, in the order of the frames' numbers. Some files list them in another order."""
    lines = read_text(path).strip().split("\n")
    by_frame = {}
    for number, line in enumerate(lines, 1):
        match = CAPTION_LINE.match(line)
        if match is None:
            raise UserError(f"{path}, line {number}: expected `0001.png - a caption`. Download the file again.")
        by_frame[int(match[1])] = match[2]
    frames = range(1, len(lines) + 1)
    if by_frame.keys() != set(frames):
        raise UserError(f"{path} must describe each of the frames 1 to {len(lines)} once. Download it again.")
    return [by_frame[frame] for frame in frames]


def _convert(sources: Mapping[str, Path], train: list[str]) -> Iterator[tuple[str, NDArray[np.float32]]]:
    note("Building features from the captions. This happens once.")
    # Most frames repeat a caption, so each distinct caption is one row, and a video is a list of rows.
    row_of_caption: dict[str, int] = {}
    frame_rows = {}
    for video, path in sources.items():
        rows = [row_of_caption.setdefault(caption, len(row_of_caption)) for caption in read_captions(path)]
        frame_rows[video] = np.array(rows)
    words = [set(WORD.findall(caption.lower())) for caption in row_of_caption]

    training_rows = [frame_rows[video] for video in train]
    vocabulary = _vocabulary(words, training_rows)
    if len(vocabulary) < WIDTH:
        raise UserError(
            f"The training captions in {sources[train[0]].parent} share {len(vocabulary)} words, but {WIDTH} are "
            "needed. Download them again."
        )
    bags = _bags_of_words(words, vocabulary)  # (captions, words)
    frames_per_caption = np.bincount(np.concatenate(training_rows), minlength=len(words))
    mean, components = _principal_components(bags, frames_per_caption)

    for video, video_rows in frame_rows.items():
        num_steps = len(video_rows) // FRAMES_PER_STEP
        frames = bags[video_rows[: num_steps * FRAMES_PER_STEP]] @ components - mean @ components
        yield video, frames.reshape(num_steps, FRAMES_PER_STEP, WIDTH).mean(axis=1).astype(np.float32)


def _vocabulary(words: list[set[str]], training_rows: list[NDArray[Any]]) -> list[str]:
    videos_per_word: Counter[str] = Counter()
    for rows in training_rows:
        videos_per_word.update(set().union(*(words[row] for row in np.unique(rows))))
    return sorted(word for word, count in videos_per_word.items() if count >= MIN_VIDEOS_PER_WORD)


def _bags_of_words(words: list[set[str]], vocabulary: list[str]) -> Any:
    """A sparse (captions, words) matrix of 0 and 1."""
    from scipy.sparse import csr_array

    column_of_word = {word: column for column, word in enumerate(vocabulary)}
    columns: list[int] = []
    row_starts = [0]
    for caption in words:
        columns += sorted(column_of_word[word] for word in caption if word in column_of_word)
        row_starts.append(len(columns))
    return csr_array((np.ones(len(columns)), columns, row_starts), shape=(len(words), len(vocabulary)))


def _principal_components(bags: Any, counts: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The mean (words,) and the first components (words, width) of rows that each occur `counts` times."""
    weighted = bags.multiply(counts[:, None])
    mean = weighted.sum(axis=0) / counts.sum()
    covariance = (bags.T @ weighted).toarray() / counts.sum() - np.outer(mean, mean)
    _, eigenvectors = np.linalg.eigh(covariance)  # by rising variance
    components = eigenvectors[:, ::-1][:, :WIDTH]

    # A solver may return either sign. Make each component's largest entry positive, and round first so that
    # the solver's last bits do not choose between two words that always occur together.
    largest = np.abs(components).round(9).argmax(axis=0)
    return mean, components * np.sign(components[largest, np.arange(WIDTH)])
