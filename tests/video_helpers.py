"""Generated clips, and the tiny backbone, for the tests of video."""

from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

av = pytest.importorskip("av")
transformers = pytest.importorskip("transformers")

CASES = Path(__file__).parent / "cases" / "videos"
TINY_BACKBONE = str(CASES / "tiny-backbone")
RED = (200, 30, 30)
BLUE = (30, 30, 200)
GREY = (90, 90, 90)


def write_clip(path, times_s, color_at, codec="mpeg4", codec_options=None, sound_s=0):
    """A 64 x 48 video with a frame at each time. `color_at` gives a colour or a whole picture."""
    path = Path(path)
    path.parent.mkdir(exist_ok=True)
    with av.open(path, "w") as container:
        picture = container.add_stream(codec, rate=10, width=64, height=48, options=codec_options)
        if path.suffix != ".avi":  # which has only a fixed rate
            picture.codec_context.time_base = Fraction(1, 1000)
        if sound_s:
            _add_silence(container, sound_s)
        for time_s in times_s:
            frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), color_at(time_s), np.uint8), format="rgb24")
            frame.pts = round(time_s * (10 if path.suffix == ".avi" else 1000))
            container.mux(picture.encode(frame))
        container.mux(picture.encode())
    return path


def _add_silence(container, seconds):
    sound = container.add_stream("mp2", rate=16000, layout="mono", bit_rate=8000)
    frame = av.AudioFrame.from_ndarray(np.zeros((1, 16000 * seconds), np.int16), format="s16", layout="mono")
    frame.sample_rate = 16000
    frame.pts = 0
    container.mux(sound.encode(frame))
    container.mux(sound.encode())


def red_then_blue(path, seconds=4, change_s=2, **settings):
    return write_clip(path, np.arange(10 * seconds) / 10, lambda s: RED if s < change_s else BLUE, **settings)


def features_of(name, folder="data"):
    return np.load(Path(folder) / "features" / f"{name}.npy")


def changes(features, threshold=0.05):
    """The steps whose feature differs from the one before."""
    return (np.flatnonzero(abs(np.diff(features, axis=0)).max(axis=1) > threshold) + 1).tolist()
